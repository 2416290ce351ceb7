"""`run --exchange`: a bridge inside the engine's process."""

import asyncio
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stream_connectors.errors import InputError, quoted
from stream_connectors.exchanges import require_ccxt
from stream_connectors.mqtt.topics import topic_level
from stream_engine.config.loading import load_table

if TYPE_CHECKING:
    from stream_connectors.exchanges.bridge import Bridge
    from stream_engine.cluster.driver import Driver
    from stream_engine.service.mqtt.live import Service
    from stream_engine.service.settings import ServiceConfig

_LAST_TICKS_SECONDS = 1.0  # the longest that a stopping engine waits for the bridge


def bridge_for(
    symbols: Sequence[str],
    settings: "ServiceConfig",
    config: Path | None,
    depth: int | None,
    candles: str | None,
    sharded: bool,
) -> "Bridge":
    """A bridge that publishes those symbols where an engine with these settings listens."""
    markets: dict[str, list[str]] = {}
    for symbol in symbols:
        name, _, market = symbol.partition(":")
        if not market or "/" in name:
            raise InputError(f"--exchange {quoted(symbol)} needs an exchange and a market: binance:BTC/USDT")
        if settings.symbols and symbol not in settings.symbols:
            raise InputError(f"{quoted(symbol)} would be read but not learned; add it to --symbols")
        markets.setdefault(name, []).append(market)
    require_ccxt()

    from stream_connectors.exchanges.bridge import Bridge
    from stream_connectors.exchanges.publisher import Publisher

    level = "{symbol}" if sharded else topic_level(",".join(markets))
    publisher = Publisher(settings.endpoint(), re.sub("[+#]", level, settings.ticks_topic))
    return Bridge(markets, publisher, load_table(config, "exchange"), depth, candles)


class Bridged:
    """Has `run` and `stop`, like the service that it feeds.

    The bridge has a thread of its own, so that a tick's time of arrival does not wait for the engine's work.
    """

    def __init__(self, service: "Service | Driver", bridge: "Bridge") -> None:
        self._service, self._bridge = service, bridge
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        grace = _LAST_TICKS_SECONDS if self._service.ready.is_set() else 0
        asyncio.get_running_loop().call_later(grace, self._service.stop)

    async def run(self) -> None:
        serving = asyncio.create_task(self._service.run())
        serving.add_done_callback(lambda _: self._stopping.set())
        ready = asyncio.create_task(self._service.ready.wait())
        try:
            # A tick that is published before the engine has subscribed would be lost.
            await asyncio.wait([serving, ready], return_when=asyncio.FIRST_COMPLETED)
            if not self._stopping.is_set():
                await asyncio.to_thread(asyncio.run, self._bridge_until_stopped())
        finally:
            ready.cancel()
            self._stopping.set()
            self._service.stop()
            await serving

    async def _bridge_until_stopped(self) -> None:
        bridging = asyncio.create_task(self._bridge.run())
        bridging.add_done_callback(lambda _: self._stopping.set())
        await asyncio.to_thread(self._stopping.wait)
        bridging.cancel()
        await asyncio.wait([bridging])
        if not bridging.cancelled():
            bridging.result()
