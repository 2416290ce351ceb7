"""Streams exchanges' public trades, books or candles to a broker."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import ccxt
import tenacity

from stream_connectors.errors import InputError
from stream_connectors.exchanges import tap, venues
from stream_connectors.exchanges.clock import VenueClock
from stream_connectors.exchanges.feeds import Candles, Market, Quotes, Trades
from stream_connectors.exchanges.publisher import Publisher
from stream_connectors.exchanges.venues import Exchange

log = logging.getLogger(__name__)

Feed = Trades | Quotes | Candles
Watch = Callable[[], Awaitable[Any]]

_NOT_PUBLIC = (ccxt.NotSupported, ccxt.AuthenticationError, ccxt.ArgumentsRequired)
_STEADY_SECONDS = 30  # a stream that lasted this long starts the back-off again
_FLUSH_SECONDS = 1.0


class Bridge:
    """`markets` lists each exchange's symbols, and `tables` has the settings of any exchanges."""

    def __init__(
        self,
        markets: Mapping[str, Sequence[str]],
        publisher: Publisher,
        tables: Mapping[str, Any],
        depth: int | None = None,
        candles: str | None = None,
    ) -> None:
        if candles and depth:
            raise InputError("--candles replaces trades and the book; leave out --depth")
        self.publisher = publisher
        self._depth, self._candles = 1 if depth is None else depth, candles
        self._symbols = {name: list(dict.fromkeys(symbols)) for name, symbols in markets.items()}
        self._exchanges = [
            tap.tapped(venues.exchange_class(name), venues.settings_of(name, tables)) for name in markets
        ]
        for exchange in self._exchanges:
            if not exchange.has.get("watchOHLCV" if candles else "watchTrades"):
                raise InputError(f"ccxt streams no {'candles' if candles else 'trades'} from {exchange.id}")
            if candles:
                venues.candle_ms(exchange, candles)

    async def run(self) -> None:
        """Runs until it is cancelled, or raises `InputError` for what only a person can mend."""
        publishing = asyncio.create_task(self.publisher.run())
        reading = asyncio.create_task(_together([self._read(exchange) for exchange in self._exchanges]))
        try:
            done, _ = await asyncio.wait([publishing, reading], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            reading.cancel()
            deadline = time.monotonic() + _FLUSH_SECONDS
            while self.publisher.backlog and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            publishing.cancel()
            await asyncio.gather(reading, publishing, return_exceptions=True)

    async def _read(self, exchange: Exchange) -> None:
        async with exchange:
            await venues.patiently(exchange, exchange.load_markets)
            symbols, clock = self._symbols[exchange.id], VenueClock()
            venues.check_symbols(exchange, symbols)
            log.info("reading %s from %s", ", ".join(symbols), exchange.id)
            markets = [Market(s, venues.tick_symbol(exchange, s), clock, self.publisher.add) for s in symbols]
            await _together([job for market in markets for job in self._jobs(exchange, market)])

    def _jobs(self, exchange: Exchange, market: Market) -> Iterator[Coroutine[Any, Any, None]]:
        if self._candles:
            feed = Candles(market, venues.candle_ms(exchange, self._candles))
            yield _require(market, feed, partial(exchange.watch_ohlcv, market.symbol, self._candles))
            return
        yield _require(market, Trades(market), partial(exchange.watch_trades, market.symbol))
        if self._depth:
            yield _follow_quotes(exchange, market, self._depth)


async def _require(market: Market, feed: Feed, watch: Watch) -> None:
    try:
        await _follow(market, feed, watch)
    except _NOT_PUBLIC as error:
        raise InputError(f"{market.name} has no public {feed.what}: {venues.describe(error)}") from None


async def _follow_quotes(exchange: Exchange, market: Market, depth: int) -> None:
    """Follows the best stream of quotes that the exchange gives without a key."""
    watches = {
        "watchBidsAsks": partial(exchange.watch_bids_asks, [market.symbol]),
        "watchOrderBook": partial(exchange.watch_order_book, market.symbol),
        "watchTicker": partial(exchange.watch_ticker, market.symbol),
    }
    feed = Quotes(market, depth)
    for method in sorted(watches, key=lambda method: depth > 1 and method != "watchOrderBook"):
        if exchange.has.get(method):
            with contextlib.suppress(*_NOT_PUBLIC):
                await _follow(market, feed, watches[method])
        if method == "watchOrderBook":
            log.warning("%s: the book is not public; taking the best bid and ask, if those are", market.name)


async def _follow(market: Market, feed: Feed, watch: Watch) -> None:
    """Subscribes again after each failure, unless the stream is not to be had at all."""
    tap.listener.set(feed.take)
    began = 0.0

    async def attempt() -> None:
        nonlocal began
        began, task = time.monotonic(), asyncio.current_task()
        try:
            while True:
                feed.take(await watch())  # returns only for updates that the tap did not take
        except asyncio.CancelledError:
            if task and task.cancelling():
                raise
            raise ccxt.NetworkError("ccxt closed the connection") from None

    def wait(attempts: tenacity.RetryCallState) -> float:
        if time.monotonic() - began > _STEADY_SECONDS:
            attempts.attempt_number = 1
        return venues.backoff(attempts)

    def interrupt(attempts: tenacity.RetryCallState) -> None:
        assert attempts.outcome
        fault = venues.describe(attempts.outcome.exception())
        log.warning("%s: lost the %s: %s; subscribing again", market.name, feed.what, fault)
        feed.interrupt()

    passing = tenacity.retry_if_exception_type() & tenacity.retry_if_not_exception_type(_NOT_PUBLIC)
    await tenacity.AsyncRetrying(retry=passing, wait=wait, before_sleep=interrupt)(attempt)


async def _together(jobs: Sequence[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except* InputError as errors:
        raise errors.exceptions[0] from None
