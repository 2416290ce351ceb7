"""Window matching: what followed the past market windows that look like the present one."""
