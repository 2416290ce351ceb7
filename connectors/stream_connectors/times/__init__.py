"""Times in every form, as nanoseconds since the epoch."""
