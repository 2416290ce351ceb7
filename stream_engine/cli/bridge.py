"""`bridge`: an exchange's live data onto a broker."""

import contextlib
import logging
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_engine.cli.broker_options import AccessOptions, BrokerUrl
from stream_engine.cli.option_groups import with_option_groups

log = logging.getLogger(__name__)

ExchangeName = Annotated[str, Argument(metavar="EXCHANGE", help="As ccxt names it, like binance or okx.")]
MarketSymbols = Annotated[
    list[str],
    Argument(metavar="SYMBOL...", help="As ccxt writes them: BTC/USDT, or BTC/USDT:USDT for a swap."),
]
ExchangeSettings = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Its [exchange.NAME] table goes to ccxt.")
]
Depth = Annotated[
    int | None, Option(min=0, max=10, help="Levels of the exchange's book; 1 by default, 0 for trades alone.")
]
Candles = Annotated[str | None, Option(metavar="1m", help="The exchange's closed candles instead of trades.")]


@with_option_groups
def bridge(
    exchange: ExchangeName,
    symbols: MarketSymbols,
    broker: BrokerUrl = None,
    depth: Depth = None,
    candles: Candles = None,
    ticks_topic: Annotated[str | None, Option(help="ticks/EXCHANGE by default. May hold {symbol}.")] = None,
    config: ExchangeSettings = None,
    *,
    access: AccessOptions,
) -> None:
    """Publish an exchange's public trades and book, or its candles, as ticks.

    \b
    Examples:
      stream-engine bridge binance BTC/USDT ETH/USDT --broker mqtt://127.0.0.1:1883
      stream-engine bridge okx BTC/USDT:USDT --depth 5
      stream-engine bridge kraken BTC/EUR --candles 1m
    """
    import asyncio

    from stream_connectors.exchanges import require_ccxt
    from stream_connectors.mqtt.topics import check_topic, topic_level

    topic = f"ticks/{topic_level(exchange)}" if ticks_topic is None else ticks_topic
    check_topic(topic, "the ticks topic")
    target = access.endpoint(broker)
    require_ccxt()

    from stream_connectors.exchanges.bridge import Bridge
    from stream_connectors.exchanges.publisher import Publisher
    from stream_engine.config.loading import load_table

    publisher, markets = Publisher(target, topic), {exchange: without_venue(exchange, symbols)}
    job = Bridge(markets, publisher, load_table(config, "exchange"), depth, candles)

    async def until_signalled() -> None:
        running = asyncio.create_task(job.run())
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop_signal, running.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await running

    asyncio.run(until_signalled())
    lost = publisher.dropped + publisher.backlog
    log.info("stopped after %s ticks, %s dropped", f"{publisher.published:,}", f"{lost:,}")


def without_venue(exchange: str, symbols: list[str]) -> list[str]:
    """A symbol may be given as the engine knows it, with the exchange in front."""
    return [symbol.removeprefix(f"{exchange}:") for symbol in symbols]
