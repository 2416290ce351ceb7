"""An exchange's history into a tick file."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import ccxt.async_support

from stream_connectors.errors import InputError
from stream_connectors.exchanges import venues
from stream_connectors.exchanges.dialects import keep_buy_size
from stream_connectors.exchanges.history import ATTEMPTS, Pager, present_ms
from stream_connectors.exchanges.spool import Spool
from stream_connectors.files.writing import write_ticks

log = logging.getLogger(__name__)

Progress = Callable[[float, str], None]  # takes the share that is done, and a few words

_FORMATS = (".csv", ".jsonl", ".parquet")


def spool_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


class Download:
    """`tables` has the settings of any exchanges. Without `candles`, it fetches trades."""

    def __init__(
        self, name: str, symbols: Sequence[str], since_ms: int, candles: str | None, tables: Mapping[str, Any]
    ) -> None:
        self._exchange = venues.exchange_class(name, ccxt.async_support)(venues.settings_of(name, tables))
        self._symbols = {symbol: venues.tick_symbol(self._exchange, symbol) for symbol in symbols}
        self._since_ms, self._candles, self._what = since_ms, candles, "candles" if candles else "trades"
        if not self._exchange.has.get("fetchOHLCV" if candles else "fetchTrades"):
            raise InputError(f"ccxt cannot fetch past {self._what} from {name}")
        self._length_ms = venues.candle_ms(self._exchange, candles) if candles else 0
        keep_buy_size(self._exchange)

    def write(self, out: Path, progress: Progress) -> None:
        """`out` appears only when it is whole."""
        if out.suffix.lower() not in _FORMATS:
            raise InputError(f"cannot write {out}: end its name in .csv, .jsonl or .parquet")
        if not out.parent.is_dir():
            raise InputError(f"cannot write {out}: there is no folder {out.parent}; make it first")
        try:
            asyncio.run(self._write(out, progress))
        except sqlite3.Error as error:
            raise InputError(
                f"cannot keep the download in {spool_path(out)}: {error}; "
                "check that the disk has room, and that no other download is using that file"
            ) from None

    async def _write(self, out: Path, progress: Progress) -> None:
        async with self._exchange as exchange:
            await venues.patiently(exchange, exchange.load_markets, ATTEMPTS)
            venues.check_symbols(exchange, self._symbols)
            until_ms = await present_ms(exchange)
            with contextlib.closing(Spool(spool_path(out), self._candles)) as spool:
                await self._fetch(spool, until_ms, progress)
                counts = [self._account(spool, name, until_ms) for name in self._symbols.values()]
                if any(counts):
                    progress(0, f"writing {out}")
                    write_ticks(spool.batches(list(self._symbols.values()), self._since_ms), out)
        spool_path(out).unlink()
        if not any(counts):
            raise InputError(f"{exchange.id} gave no {self._what} since {_date(self._since_ms)}")
        log.info("Wrote %s %s to %s.", f"{sum(counts):,}", self._what, out)

    async def _fetch(self, spool: Spool, until_ms: int, progress: Progress) -> None:
        span = max(until_ms - self._since_ms, 1)
        for place, (symbol, name) in enumerate(self._symbols.items()):
            start_ms, known = spool.resume(name, self._since_ms)
            if start_ms > self._since_ms:
                log.info("%s: going on from %s", name, _date(start_ms))
            async for page in Pager(self._exchange, symbol, self._candles).pages(start_ms, until_ms, known):
                spool.add(name, page)
                done = (place + (page.reached_ms - self._since_ms) / span) / len(self._symbols)
                progress(done, f"{name} up to {_date(page.reached_ms)}")

    def _account(self, spool: Spool, name: str, until_ms: int) -> int:
        """Says what a symbol got, and where that is less than was asked for."""
        count, first_ms, last_ms = spool.extent(name, self._since_ms)
        if not count:
            log.warning("%s: the exchange gave no %s in that time", name, self._what)
            return 0
        log.info("%s: %s %s from %s to %s", name, f"{count:,}", self._what, _date(first_ms), _date(last_ms))
        # Trades come unevenly, so a short wait for the first one is no sign of missing history.
        if first_ms - self._since_ms > (self._length_ms or (until_ms - self._since_ms) / 50):
            log.warning(
                "%s: the exchange gave less history than was asked for: nothing between %s and %s%s",
                *(name, _date(self._since_ms), _date(first_ms)),
                "" if self._candles else "; its --candles may reach further back",
            )
        return count


def _date(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
