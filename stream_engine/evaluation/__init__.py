"""How good the signals have been."""
