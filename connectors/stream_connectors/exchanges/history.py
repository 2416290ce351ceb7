"""Pages through one market's past trades or candles."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import ccxt

from stream_connectors.exchanges import venues
from stream_connectors.exchanges.dialects import is_binance
from stream_connectors.exchanges.feeds import trade_order
from stream_connectors.exchanges.venues import Exchange
from stream_connectors.ticks import NO_ID
from stream_connectors.validation import taker_side, trade_id

log = logging.getLogger(__name__)

ATTEMPTS = 8  # a request that keeps failing is made this many times

_ASKS = 3  # a page that brings nothing new is asked for this many times before it is believed
_HOUR_MS = 3_600_000  # Binance answers for only an hour from the time that is asked for
_BINANCE_PAGE = 1000
_SHORTEST_PAGE = 100  # candles


class Row(NamedTuple):
    """A trade, or a candle dated at its close."""

    ms: int
    price: float
    size: float | None
    side: int = 0
    id: int = NO_ID
    open: float | None = None
    high: float | None = None
    low: float | None = None
    buy_size: float | None = None


class Page(NamedTuple):
    rows: list[Row]
    reached_ms: int  # every row before this has been given


async def present_ms(exchange: Exchange) -> int:
    """The earlier of our time and the exchange's, so that a fast clock finishes no candle too soon."""
    now = time.time_ns() // 1_000_000
    with contextlib.suppress(ccxt.BaseError):  # not every exchange tells its time
        return min(now, int(await exchange.fetch_time() or now))
    return now


class Pager:
    def __init__(self, exchange: Exchange, symbol: str, candles: str | None) -> None:
        self._exchange, self._symbol, self._candles = exchange, symbol, candles
        self.length_ms = venues.candle_ms(exchange, candles) if candles else 0

    async def pages(self, start_ms: int, until_ms: int, known: Sequence[Row] = ()) -> AsyncIterator[Page]:
        """Rows from `start_ms` to `until_ms`, each once. `known` are those at `start_ms` that we have.

        A page can end in the middle of a millisecond, so the next one starts at that millisecond again.
        """
        cursor, at_cursor = start_ms, list(known)
        last_id = known[-1].id if known else None
        while cursor <= until_ms:
            for ask in range(_ASKS):
                page = await self._by_id(last_id) if ask and last_id is not None else []
                page = page or await self._by_time(cursor)
                if rows := _without([row for row in page if row.ms >= cursor], at_cursor):
                    break
            if rows:
                at_cursor = [row for row in at_cursor + rows if row.ms == rows[-1].ms]
                cursor, last_id = rows[-1].ms, rows[-1].id
            else:
                cursor, at_cursor = cursor + self._step(len(at_cursor)), []
            yield Page([row for row in rows if row.ms <= until_ms and row.price], min(cursor, until_ms))

    def _step(self, at_cursor: int) -> int:
        """How far it is safe to go on from a time that brings nothing new."""
        if at_cursor >= _SHORTEST_PAGE and not is_binance(self._exchange.id):
            log.warning(
                "%s: one millisecond filled a page, so some of its trades may be missing", self._symbol
            )
        return 1 if at_cursor else (_SHORTEST_PAGE - 1) * self.length_ms or _HOUR_MS

    async def _by_time(self, since_ms: int) -> list[Row]:
        exchange, length = self._exchange, self.length_ms
        limit = _BINANCE_PAGE if is_binance(exchange.id) else None
        if not self._candles:
            return await self._trades(since_ms, limit)
        request = partial(exchange.fetch_ohlcv, self._symbol, self._candles, since_ms - length, limit)
        candles = await venues.patiently(exchange, request, ATTEMPTS)
        by_close = {candle[0] + length: candle[1:7] for candle in candles}
        return [
            Row(ms, close, volume, 0, NO_ID, open, high, low, *(bought if is_binance(exchange.id) else ()))
            for ms, (open, high, low, close, volume, *bought) in sorted(by_close.items())
        ]

    async def _by_id(self, last_id: int) -> list[Row]:
        """Binance numbers its trades in a row, which leads past a quiet hour or a crowded millisecond."""
        if self._candles or not is_binance(self._exchange.id):
            return []
        rows = await self._trades(None, _BINANCE_PAGE, fromId=last_id + 1)
        return rows if rows and rows[0].id == last_id + 1 else []

    async def _trades(self, since_ms: int | None, limit: int | None, **params: Any) -> list[Row]:
        request = partial(self._exchange.fetch_trades, self._symbol, since_ms, limit, params)
        return [
            Row(t["timestamp"], t["price"], t["amount"], taker_side(t["side"]), trade_id(t["id"]))
            for t in sorted(await venues.patiently(self._exchange, request, ATTEMPTS), key=trade_order)
            if t["timestamp"]
        ]


def _without(rows: list[Row], known: list[Row]) -> list[Row]:
    """Trades without an id can be equal, so each known row cancels only one. A candle goes by its time."""

    def key(row: Row) -> Any:
        return row.ms if row.open is not None else row

    left, new = Counter(map(key, known)), []
    for row in rows:
        if left[key(row)]:
            left[key(row)] -= 1
        else:
            new.append(row)
    return new
