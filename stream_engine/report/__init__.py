"""One HTML page about a replay, or about a live engine's record."""
