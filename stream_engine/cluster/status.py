"""The shards' statuses as that of one engine."""

from collections.abc import Sequence
from typing import Any

from stream_engine.service.intake import Counters

# A trouble of any shard is the engine's; of the rest, the engine has its best shard's.
_TELLING_FIRST = ("disk_full", "disconnected", "behind", "quiet", "ok", "warming_up", "waiting")
_SUMMED = ("symbols", "tick_rate", "unconfirmed", *Counters.__annotations__)


def combined(statuses: Sequence[dict[str, Any] | None]) -> dict[str, Any]:
    """None stands for a shard that is not running."""
    running = [status for status in statuses if status]
    online = sum(status["state"] == "online" for status in running)
    healths = {status["health"] if status else "disconnected" for status in statuses}

    def worst(name: str) -> float | None:
        return max((status[name] for status in running if status[name] is not None), default=None)

    return {
        "state": "online" if online == len(statuses) else "offline",
        "health": min(healths, key=_TELLING_FIRST.index),
        "shards": len(statuses),
        "shards_online": online,
        "lag_seconds": worst("lag_seconds"),
        "silent_seconds": worst("silent_seconds"),
    } | {name: round(sum(status[name] for status in running), 1) for name in _SUMMED}
