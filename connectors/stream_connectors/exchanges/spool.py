"""What a download has fetched so far, kept beside its output so that it can go on after any stop."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_connectors.exchanges.history import Page, Row
from stream_connectors.ticks import CANDLE, TickBatch, blank_ticks

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS series (
        number INTEGER PRIMARY KEY, symbol TEXT, candles TEXT, start_ms INTEGER, reached_ms INTEGER);
    CREATE TABLE IF NOT EXISTS rows (
        series INTEGER, ms INTEGER, price REAL, size REAL, side INTEGER, id INTEGER,
        open REAL, high REAL, low REAL, buy_size REAL);
    CREATE INDEX IF NOT EXISTS by_time ON rows (ms, series);
"""
_COLUMNS = ", ".join(Row._fields)
_STORED = np.dtype(
    [(name, "i8" if name in ("series", "ms", "side", "id") else "f8") for name in ("series", *Row._fields)]
)
_ROWS_AT_ONCE = 65_536


class Spool:
    """A series is one symbol's trades, or its candles of one length."""

    def __init__(self, path: Path, candles: str | None) -> None:
        self._candles = candles or ""
        self._series: dict[str, int] = {}
        self._db = sqlite3.connect(path, timeout=0)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def resume(self, symbol: str, since_ms: int) -> tuple[int, list[Row]]:
        """The time to go on from, and the rows at that time which are here already."""
        with self._db as db:
            found = db.execute(
                "SELECT number, reached_ms FROM series WHERE symbol = ? AND candles = ?"
                " AND ? BETWEEN start_ms AND reached_ms ORDER BY reached_ms DESC",
                (symbol, self._candles, since_ms),
            ).fetchone()
            found = found or db.execute(
                "INSERT INTO series VALUES (NULL, ?, ?, ?, ?) RETURNING number, reached_ms",
                (symbol, self._candles, since_ms, since_ms),
            ).fetchone()  # fmt: skip
        self._series[symbol], reached_ms = found
        known = db.execute(f"SELECT {_COLUMNS} FROM rows WHERE series = ? AND ms = ? ORDER BY rowid", found)
        return reached_ms, [Row(*row) for row in known]

    def add(self, symbol: str, page: Page) -> None:
        """A page and the place that it reached are stored together or not at all."""
        series = self._series[symbol]
        with self._db as db:
            db.executemany(f"INSERT INTO rows VALUES ({series}{', ?' * len(Row._fields)})", page.rows)
            db.execute("UPDATE series SET reached_ms = ? WHERE number = ?", (page.reached_ms, series))

    def extent(self, symbol: str, since_ms: int) -> tuple[int, int, int]:
        """How many rows the symbol has, and the times of its first and last."""
        query = "SELECT count(*), min(ms), max(ms) FROM rows WHERE series = ? AND ms >= ?"
        count, first_ms, last_ms = self._db.execute(query, (self._series[symbol], since_ms)).fetchone()
        return count, first_ms, last_ms

    def batches(self, symbols: Sequence[str], since_ms: int) -> Iterator[TickBatch]:
        """The symbols' rows, merged by time."""
        places = " ".join(f"WHEN {self._series[symbol]} THEN {place}" for place, symbol in enumerate(symbols))
        found = self._db.execute(
            f"SELECT CASE series {places} END AS place, {_COLUMNS} FROM rows"
            " WHERE ms >= ? AND place IS NOT NULL ORDER BY ms, series, rowid",
            (since_ms,),
        )
        while len(stored := np.array(found.fetchmany(_ROWS_AT_ONCE), _STORED)):
            rows, candles = blank_ticks(len(stored)), None
            rows["ts"], rows["symbol"] = stored["ms"] * 1_000_000, stored["series"]
            for field in ("price", "size", "side", "id"):
                rows[field] = stored[field]
            if self._candles:
                candles = np.ones(len(stored), CANDLE)  # this sets `at_close`
                for field in ("open", "high", "low", "buy_size"):
                    candles[field] = stored[field]
            yield TickBatch(symbols, rows, candles)
