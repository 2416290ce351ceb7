"""Typed settings, and how they are read from TOML, flags and keywords."""

from stream_engine.config.engine import Config
from stream_engine.config.loading import load_config

__all__ = ["Config", "load_config"]
