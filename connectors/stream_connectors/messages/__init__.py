"""JSON messages into ticks."""
