"""Scaling out on Ray. Only `driver` and `executor` need the `ray` extra."""
