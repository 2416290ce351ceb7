"""The nearest-neighbour-clustering network."""
