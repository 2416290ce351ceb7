"""Speaking MQTT."""
