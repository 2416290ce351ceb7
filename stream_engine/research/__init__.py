"""Experiments on recorded data."""
