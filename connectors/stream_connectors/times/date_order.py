"""Decides which part of a date such as 01/02/03 is the day."""

import itertools
import time
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt, quoted
from stream_connectors.files.arrays import Array, as_text, text_array
from stream_connectors.files.tables import Table, label
from stream_connectors.times.columns import TimeForm, read_times
from stream_connectors.times.text import ORDERS, Times
from stream_connectors.times.values import DAY

ORDER_WORDS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
_DATE_AT_START = r"^\s*(?P<date>\d+[-/.]\d+[-/.]\d+|\d{8}|\d{6})"


def _distinct_dates(table: Table, column: int, form: TimeForm) -> Iterator[pa.Array]:
    """The column's distinct dates so far, in their order, each time that more have turned up."""
    seen: dict[str, None] = {}
    for part in itertools.chain([table.sample(column)], table.scan(column)):
        starts = pc.binary_slice(as_text(part).cast(pa.binary()), 0, 11).unique().view(pa.string())
        found = pc.extract_regex(pc.ascii_lpad(starts, form.width, "0").view(pa.binary()), _DATE_AT_START)
        dates = [date.decode() for date in found.drop_null().field("date").unique().to_pylist()]
        if not seen.keys() >= set(dates):
            seen |= dict.fromkeys(dates)
            yield text_array(list(seen))


def decide_order(table: Table, column: int, form: TimeForm) -> str:
    """Which part of 01/02/03 is the day: the reading under which the whole column makes sense."""
    tomorrow = time.time_ns() + DAY
    readings: dict[str, Array] = {}
    example = ""
    for dates in _distinct_dates(table, column, form):
        example = dates[0].as_py()
        read = {order: read_times(dates, TimeForm("digits", order)) for order in ORDERS}
        fits = {order: times.good & (times.nanoseconds < tomorrow) for order, times in read.items()}
        most = max(fit.sum() for fit in fits.values())
        readings = {order: read[order].nanoseconds[fit] for order, fit in fits.items() if fit.sum() == most}
        if not example.isdigit() and len(readings) > 1:
            readings.pop("ymd", None)  # a short year between separators comes last
        _refuse_mixed(table, column, dates, read)
        if len(readings) == 1:
            break
    for flaw in (_is_jumbled, _leaps_by_years):
        readings = {order: days for order, days in readings.items() if not flaw(days)} or readings
    orders = list(readings) or ["ymd"]
    if all(np.array_equal(readings[orders[0]], readings[order]) for order in orders[1:]):
        return orders[0]
    if "." in example and "dmy" in orders:  # the countries that write dots put the day first
        return "dmy"
    raise Doubt(
        f"dates such as {quoted(example)} in {label(table, column)} may be "
        + " or ".join(ORDER_WORDS[order] for order in orders),
        *({column: f"ts:{order}"} for order in orders),
    )


def _refuse_mixed(table: Table, column: int, dates: pa.Array, read: Mapping[str, Times]) -> None:
    day_first, month_first = read["dmy"].good, read["mdy"].good
    only_day, only_month = (
        np.flatnonzero(a & ~b & ~read["ymd"].good)
        for a, b in ((day_first, month_first), (month_first, day_first))
    )
    if 10 * min(len(only_day), len(only_month)) > max(len(only_day), len(only_month)):
        one, other = (quoted(dates[int(rows[0])].as_py()) for rows in (only_day, only_month))
        raise Doubt(
            f"{label(table, column)} has both day-first dates ({one}) and month-first dates ({other})",
            {column: "ts:dmy"},
            {column: "ts:mdy"},
        )


def _is_jumbled(days: Array) -> bool:
    steps = np.diff(days)
    return bool((steps > 0).any() and (steps < 0).any())


def _leaps_by_years(days: Array) -> bool:
    return bool(len(days) > 1 and np.median(np.abs(np.diff(days))) >= 365 * DAY)
