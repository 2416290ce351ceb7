"""One HTML page about a replay."""
