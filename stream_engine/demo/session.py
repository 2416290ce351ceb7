"""Runs the demo's parts, which talk to one another only through the broker."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.embedded import embedded_broker
from stream_connectors.mqtt.feeding import Feeder
from stream_connectors.ticks import TickBatch
from stream_engine.config import Config
from stream_engine.service.mqtt.live import Service
from stream_engine.service.settings import ServiceConfig
from stream_engine.view.board import Board
from stream_engine.view.screen import FRAME_SECONDS, show
from stream_engine.view.stopping import until_stopped


def run_demo(
    ticks: Iterable[TickBatch],
    feeder: Feeder,
    config: Config,
    seconds: float | None,
    console: Console,
    introduce: Callable[[ServiceConfig], None],
) -> dict[str, Any]:
    """Gives the scorecard. The seconds count from when the engine is compiled and online."""
    with tempfile.TemporaryDirectory(prefix="stream-engine-") as state, embedded_broker() as url:
        settings = ServiceConfig(broker=url, mqtt_version="3.1.1", state=state, name="demo")
        service = Service(settings, config)
        introduce(settings)
        asyncio.run(_play(service, ticks, feeder, seconds, console))
        return service.engine.scorecard()


async def _play(
    service: Service, ticks: Iterable[TickBatch], feeder: Feeder, seconds: float | None, console: Console
) -> None:
    board, counters = Board(service.settings.endpoint()), service.core.counters
    running = asyncio.create_task(service.run())

    async def feed_all() -> None:
        async with mqtt.connect(board.broker) as connection:
            await feeder.send(connection, ticks)
        while counters.ticks + counters.rejected < feeder.confirmed:  # noqa: ASYNC110
            await asyncio.sleep(FRAME_SECONDS)

    async def feed() -> None:
        await service.ready.wait()
        await board.listening.wait()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(feed_all(), seconds)

    async def engine() -> None:
        await asyncio.shield(running)

    try:
        await until_stopped([engine(), feed(), board.listen(), show(board, console)], None)
    finally:
        service.stop()
        await running
