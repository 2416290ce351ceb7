"""A broker, a feed, the engine and the live view in one process."""
