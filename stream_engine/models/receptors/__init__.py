"""The receptors."""
