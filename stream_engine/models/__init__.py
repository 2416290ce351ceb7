"""The three online models."""
