"""The actor: the ordinary service, for some of the symbols."""

import asyncio
import logging
import os
import threading
from collections.abc import Mapping
from typing import Any

from stream_engine.cluster.event_loop import run_on_plain_loop
from stream_engine.cluster.layout import ShardConfig
from stream_engine.config import Config
from stream_engine.service.mqtt.live import Service

_STOP_CHECK_SECONDS = 0.1


class Shard:
    """`run` keeps one of the actor's threads, and the other methods are called on another."""

    def __init__(self) -> None:
        self._service: Service | None = None
        self._stopping = threading.Event()

    def run(self, settings: ShardConfig, config: Config, fields: Mapping[str, Any] | None) -> None:
        logging.basicConfig(format=f"shard {settings.number}: %(message)s", level=logging.WARNING, force=True)
        self._service = service = Service(settings, config, fields)
        run_on_plain_loop(_serve(service, self._stopping))

    def status(self) -> dict[str, Any] | None:
        """None until the state is open."""
        return None if self._service is None else self._service.monitor.status() | {"pid": os.getpid()}

    def stop(self) -> None:
        self._stopping.set()


async def _serve(service: Service, stopping: threading.Event) -> None:
    """Not a method: one coroutine method would make Ray run the whole actor on a loop of its own."""
    running = asyncio.create_task(service.run())
    while not (stopping.is_set() or running.done()):
        await asyncio.wait([running], timeout=_STOP_CHECK_SECONDS)
    service.stop()
    await running
