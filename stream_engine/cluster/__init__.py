"""Scaling out on Ray. Only `connecting` and `layout` can be imported without the `ray` extra."""
