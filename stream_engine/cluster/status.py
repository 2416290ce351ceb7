"""The shards' statuses as that of one engine."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any, get_args

import msgspec

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.reconnecting import Reconnector
from stream_engine.service.counters import Counters
from stream_engine.service.health.monitor import MOST_QUIET_SYMBOLS, OFFLINE, Health
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)

_BEAT_SECONDS = 0.5
# The engine has the worst trouble of any shard. If none has one, it has the health of its best shard.
_LAST = ("ok", "warming_up", "waiting")
_TELLING_FIRST = (*(health for health in get_args(Health) if health not in _LAST), *_LAST)
_SUMMED = ("symbols", "tick_rate", "unconfirmed", *Counters.__annotations__)


def combined(statuses: Sequence[dict[str, Any] | None]) -> dict[str, Any]:
    """None stands for a shard that is not running."""
    running = [status for status in statuses if status]
    online = sum(status["state"] == "online" for status in running)
    healths = {status["health"] if status else "disconnected" for status in statuses}
    quiet = [name for status in running for name in status["quiet_symbols"] or ()]

    def worst(name: str) -> float | None:
        return max((status[name] for status in running if status[name] is not None), default=None)

    return {
        "state": "online" if online == len(statuses) else "offline",
        "health": min(healths, key=_TELLING_FIRST.index),
        "shards": len(statuses),
        "shards_online": online,
        "quiet_symbols": quiet[:MOST_QUIET_SYMBOLS],
        "session_seconds": worst("session_seconds"),
        "lag_seconds": worst("lag_seconds"),
        "silent_seconds": worst("silent_seconds"),
    } | {name: round(sum(status[name] for status in running), 1) for name in _SUMMED}


async def announce(
    settings: ServiceConfig, ticks_topic: str, status: Callable[[], dict[str, Any]], stopping: asyncio.Event
) -> None:
    """Keeps the engine's status topic up to date until it is told to stop."""
    broker = settings.endpoint()
    offline = Publication(settings.engine_topic("status"), OFFLINE, retain=True)
    reconnector, said = Reconnector(broker, stopping), "offline"

    async def connect() -> None:
        nonlocal said
        async with mqtt.connect(broker, will=offline) as connection:
            reconnector.let_in()
            while not stopping.is_set():
                now = status()
                message = offline._replace(payload=msgspec.json.encode(now))
                await connection.confirm(await connection.publish([message]))
                if said != (said := now["state"]):
                    log.info("%s at %s: %d shards, ticks from %s", said, broker, now["shards"], ticks_topic)
                await asyncio.sleep(_BEAT_SECONDS)
            await connection.confirm(await connection.publish([offline]))

    await reconnector.keep_running(connect)
