"""A column of times, in a form already decided, as nanoseconds in UTC."""

from collections.abc import Iterator
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.files.arrays import (
    Array,
    as_text,
    present,
    repeated_text,
    text_bytes,
    text_from_bytes,
    to_arrow,
    to_numpy,
)
from stream_connectors.times.text import EVIDENT, Times, is_number, no_times, read_shape
from stream_connectors.times.values import DAY, EPOCH_UNITS, LATEST, MINUTE, SECOND, wall_offsets

NANOSECONDS_IN = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}
_SPREADSHEET_EPOCH = 25_569  # 1970-01-01, in days since spreadsheets' day zero
_LIMITS, _UNITS = np.array([row[:2] for row in EPOCH_UNITS]).T


class TimeForm(NamedTuple):
    """How a column writes its times."""

    numbers: str = "epoch"  # what a bare number is: epoch, excel (days), digits (20240102), or a unit
    order: str | None = EVIDENT  # of a date's parts; None in a column of times of day
    width: int = 0  # of `digits`, which lose their leading zeros when taken for a number
    suffix: bytes = b""  # the name of the column's zone, in lower case, where each time ends with it
    midnight: int = 0  # from which a unit is counted


def shapes_of(text: pa.Array) -> Iterator[tuple[bytes, Array | slice, Array]]:
    """Each shape, its rows, and their letters: digits as their values, a row for each position."""
    offsets, data = text_bytes(text)
    digits = data - np.uint8(ord("0"))
    blanked = data - digits * (digits < 10)
    if shape := repeated_text(offsets, blanked):
        yield shape.lower(), slice(None), digits.reshape(-1, len(shape)).T
        return
    encoded = text_from_bytes(offsets, blanked).dictionary_encode()
    codes = to_numpy(encoded.indices, np.int32)
    order = np.argsort(codes.astype(np.uint16) if len(encoded.dictionary) < 2**16 else codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    for shape, rows in zip(encoded.dictionary.cast(pa.binary()).to_pylist(), groups, strict=False):
        if 0 < len(shape) < 64:
            windows = np.lib.stride_tricks.sliding_window_view(digits, len(shape))
            yield shape.lower(), rows, windows[offsets[rows]].T


def read_times(column: pa.Array, form: TimeForm) -> Times:
    kind = column.type
    if pa.types.is_date(kind):
        return read_times(column.cast(pa.timestamp("s"), safe=False), form)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        values, unit = to_numpy(column, np.int64), NANOSECONDS_IN[kind.unit]
        good = present(column) & (values < LATEST // unit) & (values > -LATEST // unit)
        zoned = getattr(kind, "tz", None) is not None
        return Times(values * unit, np.full(len(column), zoned), good)
    if form.numbers != "digits" and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return _from_numbers(column, form)
    text = as_text(column)
    if form.width:
        text = pc.ascii_lpad(pc.ascii_trim_whitespace(text), form.width, "0")
    times = no_times(len(text))
    for shape, rows, letters in shapes_of(text):
        if form.numbers != "digits" and is_number(shape):
            numbers = pc.ascii_trim_whitespace(text if isinstance(rows, slice) else text.take(to_arrow(rows)))
            part = _from_numbers(_parsed(numbers, shape.strip()), form)
        elif (read := read_shape(shape.removesuffix(form.suffix), letters, form.order)) is not None:
            part = read
        else:
            continue
        if isinstance(rows, slice):
            return part
        for whole, values in zip(times, part, strict=True):
            whole[rows] = values
    return times


def _parsed(numbers: pa.Array, shape: bytes) -> pa.Array:
    if shape.isdigit() and len(shape) < 20:
        return numbers.cast(pa.uint64())
    return pc.replace_substring(numbers, ",", ".").cast(pa.float64())


def _from_numbers(column: pa.Array, form: TimeForm) -> Times:
    """The column form of `times.to_nanoseconds` for numbers."""
    fractional = pa.types.is_floating(column.type)
    kind = pa.float64() if fractional else pa.int64()
    wide = column if column.type == kind else column.cast(kind, safe=False)
    values = to_numpy(wide, np.float64 if fractional else np.int64, -1)
    good = (values >= 0) & (values < (10**5 if form.numbers == "excel" else LATEST))
    if not good.all():
        values = np.where(good, values, 0)
    if unit := NANOSECONDS_IN.get(form.numbers):
        since = np.rint(np.minimum(values * float(unit), 2 * DAY)).astype(np.int64)
        return Times(form.midnight + since, np.zeros(len(values), bool), good & (since <= DAY))
    if form.numbers == "excel":
        milliseconds = np.rint((values - _SPREADSHEET_EPOCH) * (DAY / 10**6)).astype(np.int64)
        return Times(milliseconds * 10**6, np.zeros(len(values), bool), good)
    whole = values.astype(np.int64, copy=False)
    least, most = _LIMITS.searchsorted([whole.min(initial=LATEST - 1), whole.max(initial=0)], "right")
    units = _UNITS[most if least == most else _LIMITS.searchsorted(whole, "right")]
    nanoseconds = whole * units
    if fractional:
        microseconds = np.floor(values * (units // 1000) + 0.5).astype(np.int64)
        nanoseconds = np.where(values == whole, nanoseconds, microseconds * 1000)
    return Times(nanoseconds, np.ones(len(values), bool), good & (whole < LATEST // units))


def with_time_of_day(dates: Times, clock: Times) -> Times:
    return Times(dates.nanoseconds + clock.nanoseconds, clock.zoned, dates.good & clock.good)


def to_utc(times: Times, zone: tzinfo) -> tuple[Array, Array | None]:
    """The instants, and the minutes by which the clocks go back (below zero: forward) at each, if any."""
    if zone is UTC or not (local := times.good & ~times.zoned).any():
        return times.nanoseconds, None
    wall = times.nanoseconds[local]
    days, day_of = _distinct(wall // DAY)
    ends = np.array(
        [(wall_offsets(day * 86_400, zone)[0], wall_offsets(day * 86_400 + 86_399, zone)[1]) for day in days]
    )
    offsets, shifts = ends[day_of, 0], None
    if (changing := (ends[:, 0] != ends[:, 1])[day_of]).any():
        minutes, minute_of = _distinct(wall[changing] // MINUTE)
        first, second = np.array([wall_offsets(minute * 60, zone) for minute in minutes])[minute_of].T
        offsets[changing] = first
        shifts = np.zeros(len(local), np.int16)
        shifts[np.flatnonzero(local)[changing]] = (first - second) // 60
    instants = times.nanoseconds.copy()
    instants[local] = wall - offsets * SECOND
    return instants, shifts


def _distinct(values: Array) -> tuple[list[int], Array]:
    encoded = to_arrow(values).dictionary_encode()
    return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32)
