"""Reproduces the published results, one module for each method."""
