"""Ticks in, bytes out: files, payloads and MQTT. Knows nothing of the engine."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_connectors.files.frames import read_ticks

__all__ = ["read_ticks"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` need not wait for pandas.
    if name == "read_ticks":
        from stream_connectors.files.frames import read_ticks

        return read_ticks
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
