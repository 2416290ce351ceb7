"""Turns market ticks into trend forecasts."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_engine.config import Config as Config
    from stream_engine.engine.core import Engine as Engine
    from stream_engine.models.neighbours.similar import select_similar as select_similar
    from stream_engine.records.signals import Signal as Signal
    from stream_engine.research.study import study as study

# Loaded on first use, so that the command's --help does not wait for numba.
_HOMES = {
    "Config": "config",
    "Engine": "engine.core",
    "Signal": "records.signals",
    "study": "research.study",
    "select_similar": "models.neighbours.similar",
}
__all__ = ["Config", "Engine", "Signal", "select_similar", "study"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
