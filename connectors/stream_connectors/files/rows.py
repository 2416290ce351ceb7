"""A block of a table's rows into ticks.

Plain values are let through a column at a time. Any other goes to the rules for a single tick.
"""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from stream_connectors import ticks, validation
from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import Array, as_rows, as_text, distinct_texts, to_arrow, to_numpy
from stream_connectors.files.number_columns import UNREADABLE, read_numbers
from stream_connectors.files.spreadsheets import unescape_cell
from stream_connectors.files.tables import plain
from stream_connectors.files.values import checked_numbers, read_book_side, read_ids
from stream_connectors.meaning import words
from stream_connectors.meaning.columns import Layout
from stream_connectors.meaning.markets import in_market
from stream_connectors.meaning.names import TRADING_DAY_NAMES, spelling
from stream_connectors.ticks import (
    CANDLE_NUMBERS,
    DEPTH_FIELDS,
    LEVEL_PARTS,
    NO_ID,
    NUMBERS,
    PRICES,
    TickBatch,
)
from stream_connectors.times.columns import to_utc
from stream_connectors.times.timing import Timing
from stream_connectors.times.values import DAY, HOUR, future_fault

FAULTS_SHOWN = 10

_NIGHT_SESSION = (
    "a night session is dated by its trading day, which need not be its calendar day; "
    "add a column with the calendar date if need be, and name it as the date with --columns"
)


class Block(NamedTuple):
    """The ticks of some lines or rows, and what became of the rest."""

    batch: TickBatch
    length: int  # in lines or rows
    faults: Sequence[tuple[int, str]] = ()  # the first few, by position in the block
    skipped: int = 0
    ignored: int = 0


def read_rows(columns: Mapping[int, Any], layout: Layout, symbol: str, escaped: bool = False) -> Block:
    """`symbol` is for rows that name none. With `escaped`, symbols may be guarded against spreadsheets."""
    return _Rows(columns, layout).block(layout.symbol or symbol, escaped)


class _Rows:
    def __init__(self, columns: Mapping[int, Any], layout: Layout) -> None:
        self._columns, self._layout, self._roles = columns, layout, layout.roles
        self._count = count = len(next(iter(columns.values())))
        self._fields: dict[str, Array] = {}  # those of a TICK that some row has
        self._faults: list[tuple[Array, Callable[[int], str]]] = []
        self._idle = np.zeros(count, bool)  # rows that are in order, but no ticks
        self._useful = np.zeros(count, bool)  # rows with a price, a bid, an ask or a feature

    def block(self, symbol: str, escaped: bool) -> Block:
        fields, count = self._fields, self._count
        at_close = self._fill_times()
        fields |= self._filled({field: field for field in NUMBERS})
        for role in self._roles.keys() & words.SIDE_READERS:
            fields["side"] = self._each_row(role, words.SIDE_READERS[role], 0, np.int16)
        if "id" in self._roles and (ids := self._columns[self._roles["id"]]).null_count < count:
            fields["id"] = read_ids(plain(ids))
        symbols, rows = self._fill_symbols(symbol, escaped), as_rows(fields, ticks.NO_TICK, count)
        batch = TickBatch(symbols, rows, self._candles(at_close), self._depth(rows))
        if features := {place: f"feature {place}" for place in self._layout.features_found}:
            blank = np.full(self._layout.features, np.nan)
            batch = batch._replace(features=as_rows(self._filled(features), blank, count))
        self._refuse_sessions_over_midnight(rows["symbol"])
        self._apply_kinds(rows)
        self._fault(~self._useful, lambda _: validation.NO_PRICE)
        if not self._faults and not self._idle.any():
            return Block(batch, count)
        bad = np.logical_or.reduce([self._idle, *(bad for bad, _ in self._faults)])
        skipped = self._without_empty(np.flatnonzero(bad & ~self._idle))
        shown = [
            (row, next(describe(row) for bad, describe in self._faults if bad[row]))
            for row in skipped[:FAULTS_SHOWN].tolist()
        ]
        batch = batch.take(~bad)
        used = (
            np.bincount(batch.rows["symbol"], minlength=len(batch.symbols)) > 0
        )  # a bad row brings no symbol
        batch.rows["symbol"] = (used.cumsum() - 1).take(batch.rows["symbol"])
        batch = batch._replace(symbols=list(itertools.compress(batch.symbols, used)))
        return Block(batch, count, shown, len(skipped), int(self._idle.sum()))

    def _fault(self, bad: Array, describe: Callable[[int], str]) -> None:
        if bad.any():
            self._faults.append((bad, describe))

    def _cell(self, column: int, row: int) -> str:
        return str(as_text(plain(self._columns[column][row : row + 1]))[0].as_py())

    def _each_distinct(self, role: str, read: Callable[[str], Any], unread: Any) -> tuple[list[Any], Array]:
        """Reads each distinct value once, and gives each row's place among the results."""
        texts, codes = distinct_texts(self._columns[self._roles[role]])
        results, errors = [], {}
        for code, text in enumerate(texts):
            try:
                results.append(read(text))
            except InputError as error:
                results.append(unread)
                errors[code] = str(error)
        if errors:
            self._fault(np.isin(codes, list(errors)), lambda row: errors[int(codes[row])])
        return results, codes

    def _each_row(self, role: str, read: Callable[[str], Any], unread: Any, kind: Any) -> Array:
        results, codes = self._each_distinct(role, read, unread)
        values = np.array(results, kind)
        return values.repeat(len(codes), 0) if len(values) == 1 else values.take(codes, 0)

    def _instants(self, timing: Timing) -> tuple[Array, Array, Array | None]:
        times = timing.read({column: plain(self._columns[column]) for column in timing.forms})
        if timing is self._layout.timing:
            self._wall = times.nanoseconds
        if "trading_day" in self._roles:
            self._refuse_night_session(times.nanoseconds % DAY // HOUR, times.good, next(iter(timing.forms)))
        instants, shifts = to_utc(times, timing.zone)
        return instants, times.good, shifts

    def _fill_times(self) -> Array | bool:
        """Also says which rows are dated at a candle's close."""
        timing, closing, now = self._layout.timing, self._layout.closing, time.time_ns()
        if timing is None:
            return False
        instants, good, shifts = self._instants(timing)
        at_close: Array | bool = False
        if closing:
            closes, at_close, late_shifts = self._instants(closing)
            instants, good = np.where(at_close, closes, instants), good | at_close
            shifts = np.where(at_close, *(0 if it is None else it for it in (late_shifts, shifts)))
            self._idle |= at_close & (closes > now)
        if (millis := self._numbers("millis")) is not None:
            instants = instants + np.nan_to_num(millis * 1e6, posinf=0, neginf=0).astype(np.int64) * (
                instants % 10**9 == 0
            )

        def written(row: int) -> str:
            return quoted(" ".join(self._cell(column, row) for column in timing.forms))

        self._fault(~good, lambda row: f"ts {written(row)} is not a date and time")
        self._fault(instants > now + DAY, lambda row: future_fault(int(instants[row])))
        self._fields["ts"] = instants
        if shifts is not None:
            self._fault(
                shifts < 0,
                lambda row: f"ts {written(row)} does not exist in {timing.zone}: the clocks went forward",
            )
            self._fields["kind"] = shifts  # the mark that `RepeatedHour` looks for
        return at_close

    def _refuse_night_session(self, hours: Array, good: Array, dates: int) -> None:
        """China's futures exchanges count a night session to the next trading day, which may be days away."""
        days, trading_days = (as_text(plain(self._columns[it])) for it in (dates, self._roles["trading_day"]))
        at_night = (hours >= 20) | ((hours < 4) & (dates == self._roles["trading_day"]))
        if (at_night & good & to_numpy(pc.equal(days, trading_days), bool)).any():
            raise InputError(_NIGHT_SESSION)

    def _refuse_sessions_over_midnight(self, symbols: Array) -> None:
        """Under one trading day the clock goes from evening to morning, and sorting would swap the two."""
        day, *clock = self._layout.timing.forms if self._layout.timing else (0,)
        if clock and spelling(self._layout.names[day]) in TRADING_DAY_NAMES:
            days, hours = np.divmod(self._wall // HOUR, 24)
            same = (np.diff(days) == 0) & (np.diff(symbols) == 0) & (days[1:] > 0)
            if (same & (hours[:-1] >= 20) & (hours[1:] < 10)).any():
                raise InputError(_NIGHT_SESSION)

    def _numbers(self, role: str) -> Array | None:
        """None for a field that has no column, or an empty one."""
        if (place := self._roles.get(role)) is None or self._columns[place].null_count == self._count:
            return None
        feature, name = role.startswith("feature "), self._layout.names[place]
        values = read_numbers(plain(self._columns[place]), self._layout.decimals[place], truths=feature)
        if role == "size" and self._layout.signed_sizes:
            self._fields["side"] = ticks.BUY * (values > 0) + ticks.SELL * (values < 0)
            values = np.abs(values)
        if np.isnan(values[:1]).all() and np.isnan(values).all():
            return None
        if (checked := checked_numbers(values, role, self._layout.names)) is not values:
            field = name if feature else role
            self._fault(
                checked == UNREADABLE,
                lambda row: validation.number_fault(field, self._cell(place, row), feature),
            )
        if feature or role in PRICES:
            self._useful |= np.isfinite(checked)
        return checked

    def _filled(self, roles: Mapping[Any, str]) -> dict[Any, Array]:
        """The numbers of the roles that have any, under the same keys."""
        return {key: values for key, role in roles.items() if (values := self._numbers(role)) is not None}

    def _candles(self, at_close: Array | bool) -> Array | None:
        if not self._roles.keys() >= {"open", "high", "low", "price"}:
            return None
        parts = self._filled({field: field for field in CANDLE_NUMBERS})
        closes, parts["at_close"] = self._fields.get("price"), np.broadcast_to(at_close, self._count)
        if closes is None:
            return None
        candles = as_rows(parts, ticks.NO_CANDLE, self._count)
        ends = (closes, *map(parts.get, ("open", "high", "low")))
        if all(values is not None and values.min() > 0 for values in ends):
            return candles
        given = np.fmax(np.fmax(candles["open"], candles["high"]), candles["low"]) + closes > 0
        if not given.any():
            return None
        # Only our own layout has ticks among its candles.
        given |= (closes > 0) & (self._layout.names[self._roles["price"]] != "price")
        filled = validation.fill_candle(candles["open"], candles["high"], candles["low"], closes)
        candles["open"], candles["high"], candles["low"] = filled
        candles[~given] = ticks.NO_CANDLE
        return candles

    def _depth(self, rows: Array) -> Array | None:
        places = {place: field for place, field in enumerate(DEPTH_FIELDS) if field in self._roles}
        whole_sides = [name for name in ("bids", "asks") if name in self._roles]
        if not places and not whole_sides:
            return None
        levels = ticks.LEVELS - 1 if whole_sides else max(places) // 4 + 1
        depth = as_rows(self._filled(places), np.full(4 * levels, np.nan), self._count)
        depth = depth.reshape(self._count, levels, 4)
        for name in whole_sides:
            book = self._each_row(name, partial(read_book_side, name), read_book_side(name, ""), float)
            book, start = book.reshape(-1, ticks.LEVELS, 2), ticks.BID if name == "bids" else ticks.ASK
            given = book[:, 0, 0] > 0
            for place, field in enumerate(LEVEL_PARTS[start : start + 2]):
                rows[field][given] = book[given, 0, place]
            depth[given, :, start : start + 2] = book[given, 1:]
            self._useful |= given
        while levels and not any((prices > 0).any() for prices in depth[:, levels - 1, ::2].T):
            levels -= 1
        return np.ascontiguousarray(depth[:, :levels]) if levels else None

    def _fill_symbols(self, default: str, escaped: bool) -> list[str]:
        names, codes = [default], np.zeros(self._count, np.int32)
        if "symbol" in self._roles:
            spell = (
                (lambda text: validation.symbol_name(unescape_cell(text)))
                if escaped
                else validation.symbol_name
            )
            names, codes = self._each_distinct("symbol", spell, "")
        parts = [(name or default, "") for name in names]
        for role in (role for role in self._roles if role.startswith("market ")):
            read = partial(words.market_word, name=self._layout.names[self._roles[role]])
            markets, within = self._each_distinct(role, read, "")
            pairs = np.arange(len(parts))
            if len(markets) > 1:
                encoded = to_arrow(codes.astype(np.int64) * len(markets) + within).dictionary_encode()
                pairs, codes = to_numpy(encoded.dictionary, np.int64), to_numpy(encoded.indices, np.int32)
            split = (divmod(pair, len(markets)) for pair in pairs.tolist() if markets)
            parts = [(parts[old][0], f"{parts[old][1]}-{markets[new]}".strip("-")) for old, new in split]
        places: dict[str, int] = {}
        indices = [places.setdefault(in_market(*part), len(places)) for part in parts]
        if len(places) > 1:
            self._fields["symbol"] = codes if len(places) == len(parts) else np.array(indices).take(codes)
        return list(places) or [default]

    def _apply_kinds(self, rows: Array) -> None:
        """Moves the prices of quotes to their fields, and leaves a trade's fields to trades."""
        for role in self._roles.keys() & words.VOID_READERS:
            self._idle |= self._each_row(role, words.VOID_READERS[role], False, bool)
        for role in self._roles.keys() & words.KINDS:
            kinds = self._each_row(role, partial(words.kind_of, role), words.TRADE, np.int8)
            for kind, field in ((words.BID, "bid"), (words.ASK, "ask")):
                quotes = (kinds == kind) & (rows["price"] > 0)
                rows[field][quotes], rows[f"{field}_size"][quotes] = (
                    rows["price"][quotes],
                    rows["size"][quotes],
                )
            for field, absent in (("price", np.nan), ("size", np.nan), ("side", 0), ("id", NO_ID)):
                rows[field][kinds != words.TRADE] = absent
            self._idle |= (kinds >= words.QUOTE) & np.isnan(rows["bid"]) & np.isnan(rows["ask"])

    def _without_empty(self, rows: Array) -> Array:
        """An empty row is not a bad one."""
        filled = np.zeros(len(rows), bool)
        for cells in (plain(column.take(to_arrow(rows))) for column in self._columns.values()):
            filled |= ~np.isnan(read_numbers(cells)) if cells.null_count < len(cells) else False
        return rows[filled]
