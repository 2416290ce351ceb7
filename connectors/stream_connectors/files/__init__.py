"""Files and tables into batches of ticks, and back."""
