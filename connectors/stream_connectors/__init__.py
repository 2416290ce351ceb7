"""Ticks in, bytes out: files, payloads and MQTT. Knows nothing of the engine."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_connectors.files.frames import read_ticks
    from stream_connectors.mqtt.calls import Calls

__all__ = ["Calls", "read_ticks"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` need not wait for pandas.
    if name == "read_ticks":
        from stream_connectors.files.frames import read_ticks

        return read_ticks
    if name == "Calls":
        from stream_connectors.mqtt.calls import Calls

        return Calls
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
