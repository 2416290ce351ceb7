"""A block of a table's rows into ticks: the column form of `ticks.pack_tick`."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import Array, as_text, distinct_texts, present, to_arrow, to_numpy
from stream_connectors.files.number_columns import read_numbers
from stream_connectors.files.spreadsheets import unescape_cell
from stream_connectors.files.tables import plain
from stream_connectors.meaning.columns import Layout
from stream_connectors.meaning.events import BOOK, EVENT_READERS, TRADE, apply_events
from stream_connectors.ticks import (
    BUY,
    NO_ID,
    NO_PRICE,
    NUMBERS,
    PRICES,
    SELL,
    SIDE_READERS,
    TickBatch,
    blank_ticks,
    number_fault,
    symbol_name,
    trade_id,
)
from stream_connectors.times.columns import to_utc
from stream_connectors.times.timing import Timing
from stream_connectors.times.values import DAY, future_fault

FAULTS_SHOWN = 10

_NAN_BITS = np.array(np.nan).view(np.int64)


class Block(NamedTuple):
    """The ticks of some lines or rows, and what became of the rest."""

    batch: TickBatch
    length: int  # in lines or rows
    faults: Sequence[tuple[int, str]] = ()  # the first few, by position in the block
    skipped: int = 0
    ignored: int = 0


class _Faults:
    def __init__(self) -> None:
        self.checks: list[tuple[Array, Callable[[int], str]]] = []

    def add(self, bad: Array, describe: Callable[[int], str]) -> None:
        if bad.any():
            self.checks.append((bad, describe))

    def first(self, row: int) -> str:
        return next(describe(row) for bad, describe in self.checks if bad[row])


def read_rows(columns: Mapping[int, Any], layout: Layout, symbol: str, escaped: bool = False) -> Block:
    """`symbol` is for rows that name none. With `escaped`, symbols may be guarded against spreadsheets."""
    count = len(next(iter(columns.values())))
    rows, faults = blank_ticks(count), _Faults()
    if layout.timing:
        _fill_times(
            rows, {column: plain(columns[column]) for column in layout.timing.forms}, layout.timing, faults
        )
    priced = _fill_numbers(rows, columns, layout, faults)
    symbols = [layout.symbol or symbol]
    for role, column in layout.roles.items():
        if role in SIDE_READERS:
            sides, codes = _each_distinct(columns[column], SIDE_READERS[role], 0, faults)
            rows["side"] = sides[0] if len(sides) == 1 else np.array(sides, np.int16).take(codes)
        elif role == "id":
            rows["id"] = _ids(plain(columns[column]))
        elif role == "symbol":
            spell = (lambda text: symbol_name(unescape_cell(text))) if escaped else symbol_name
            names, codes = _each_distinct(columns[column], spell, "", faults)
            places: dict[str, int] = {}
            indices = [places.setdefault(name or symbols[0], len(places)) for name in names]
            if len(places) > 1:
                rows["symbol"] = np.array(indices, np.int32).take(codes)
            symbols = list(places) or symbols
    idle = np.zeros(count, bool)  # changes to the book that come with no quote
    for role in layout.roles.keys() & EVENT_READERS:
        distinct, codes = _each_distinct(columns[layout.roles[role]], EVENT_READERS[role], TRADE, faults)
        kinds = np.array(distinct, np.int8).take(codes)
        apply_events(rows, kinds)
        idle = (kinds == BOOK) & np.isnan(rows["bid"]) & np.isnan(rows["ask"])
    faults.add(~priced, lambda _: NO_PRICE)
    if not faults.checks and not idle.any():
        return Block(TickBatch(symbols, rows), count)
    bad = np.logical_or.reduce([idle, *(bad for bad, _ in faults.checks)])
    skipped = _without_empty(np.flatnonzero(bad & ~idle), columns)
    shown = [(row, faults.first(row)) for row in skipped[:FAULTS_SHOWN].tolist()]
    rows = rows.compress(~bad)
    used = np.bincount(rows["symbol"], minlength=len(symbols)) > 0  # a bad row brings no symbol
    rows["symbol"] = (used.cumsum() - 1).take(rows["symbol"])
    batch = TickBatch(list(itertools.compress(symbols, used)), rows)
    return Block(batch, count, shown, len(skipped), int(idle.sum()))


def _cell(column: pa.Array, row: int) -> str:
    text: str = as_text(plain(column[row : row + 1]))[0].as_py()
    return text


def _fill_times(rows: Array, columns: Mapping[int, pa.Array], timing: Timing, faults: _Faults) -> None:
    times = timing.read(columns)
    instants, shifts = to_utc(times, timing.zone)

    def written(row: int) -> str:
        return quoted(" ".join(_cell(column, row) for column in columns.values()))

    faults.add(~times.good, lambda row: f"ts {written(row)} is not a date and time")
    faults.add(instants > time.time_ns() + DAY, lambda row: future_fault(int(instants[row])))
    rows["ts"] = instants
    if shifts is not None:
        faults.add(
            shifts < 0,
            lambda row: f"ts {written(row)} does not exist in {timing.zone}: the clocks went forward",
        )
        rows["kind"] = shifts  # the mark that `RepeatedHour` looks for


def _fill_numbers(rows: Array, columns: Mapping[int, Any], layout: Layout, faults: _Faults) -> Array:
    """Also says which rows have a price, a bid or an ask."""
    priced = np.zeros(len(rows), bool)
    for field in NUMBERS:
        if field not in layout.roles or columns[layout.roles[field]].null_count == len(rows):
            continue
        column = plain(columns[layout.roles[field]])
        values = read_numbers(column, layout.decimals[layout.roles[field]])
        if field == "size" and layout.signed_sizes:
            rows["side"] = BUY * (values > 0) + SELL * (values < 0)
            values = np.abs(values)
        faults.add((values < 0) | (values == np.inf), _describe_number(field, column))
        positive = values > 0
        if np.count_nonzero(positive | (values.view(np.int64) == _NAN_BITS)) < len(values):
            # A price of zero is absent, and equal ticks must have equal bits: one zero, one NaN.
            zero = np.nan if field in PRICES else 0.0
            values = np.where(positive, values, np.where(values == 0, zero, np.nan))
        if field in PRICES:
            priced |= positive
        rows[field] = values
    return priced


def _describe_number(field: str, column: pa.Array) -> Callable[[int], str]:
    return lambda row: number_fault(field, _cell(column, row))


def _each_distinct(
    column: Any, read: Callable[[str], Any], unread: Any, faults: _Faults
) -> tuple[list[Any], Array]:
    """Reads each distinct value once, and gives each row's place among the results."""
    texts, codes = distinct_texts(column)
    results, errors = [], {}
    for code, text in enumerate(texts):
        try:
            results.append(read(text))
        except InputError as error:
            results.append(unread)
            errors[code] = str(error)
    if errors:
        faults.add(np.isin(codes, list(errors)), lambda row: errors[int(codes[row])])
    return results, codes


def _ids(column: pa.Array) -> Array:
    if column.null_count == len(column) or column.type == pa.int64():
        return to_numpy(column, np.int64, NO_ID)
    if pa.types.is_floating(column.type):
        values = to_numpy(column.cast(pa.float64()), np.float64, np.nan)
        whole = (np.abs(values) < 1e16) & (values == np.floor(values))
        ids = np.where(whole, values, NO_ID).astype(np.int64)
        others = np.flatnonzero(~whole & (values == values))
        ids[others] = [trade_id(value) for value in values[others].tolist()]
        return ids
    text = as_text(column)
    lengths = to_numpy(pc.binary_length(text), np.int32)
    whole = to_numpy(pc.ascii_is_decimal(text), bool) & (lengths < 19)
    ids = np.full(len(text), NO_ID)
    ids[whole] = to_numpy(text.take(to_arrow(np.flatnonzero(whole))).cast(pa.int64()), np.int64)
    others = np.flatnonzero(~whole & (lengths > 0))
    ids[others] = [trade_id(given) for given in text.take(to_arrow(others)).to_pylist()]
    return ids


def _without_empty(rows: Array, columns: Mapping[int, Any]) -> Array:
    """An empty row is not a bad one."""
    filled = np.zeros(len(rows), bool)
    for column in columns.values():
        cells = plain(column.take(to_arrow(rows)))
        if pa.types.is_floating(cells.type):
            filled |= ~np.isnan(read_numbers(cells))
        elif pa.types.is_temporal(cells.type):
            filled |= present(cells)
        else:
            filled |= to_numpy(pc.binary_length(pc.utf8_trim_whitespace(as_text(cells))), np.int32) > 0
    return rows[filled]
