"""Ticks in, bytes out: files, payloads and MQTT. Knows nothing of the engine."""
