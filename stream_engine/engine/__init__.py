"""The engine, and how its state is kept."""
