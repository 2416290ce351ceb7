"""Scaling out on Ray. Only `connecting`, `layout` and `status` can be imported without the `ray` extra."""
