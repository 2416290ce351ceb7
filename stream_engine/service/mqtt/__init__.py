"""The service's connection to a broker."""
