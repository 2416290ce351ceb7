"""The live view of running engines, made only from what they publish."""
