"""GRASC-F: an alphabet of recurring shapes, and what followed the windows that held them."""
