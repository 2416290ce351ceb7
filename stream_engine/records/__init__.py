"""Steps, lessons and signals."""
