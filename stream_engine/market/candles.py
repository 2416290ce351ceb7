"""A candle is known at its close. One that is dated at its open foretells any finer data around it."""

import math

import numpy as np

from stream_engine.compiled.kernel import Record, inline

UNSTATED, AT_OPEN, AT_CLOSE = range(3)  # the setting `candle_time`
TELLING_GAPS = 8  # a symbol that seldom trades skips candles, so a few gaps say little of their length
ANOTHER_LENGTH = 1.5  # days of 23 hours and months of 28 days are the same length

SERIES = np.dtype(
    [
        ("candles", "i8"),
        ("stamp", "i8"),  # of the latest, as it was given
        ("ts", "i8"),  # and as it was dated
        ("first_open", "i8"),  # the stamp of the first, if that was at the open and its length unknown
        ("open", "f8"),
        ("high", "f8"),
        ("low", "f8"),
        ("size", "f8"),
        ("length", "i8"),  # the shortest gap between stamps
        ("grid", "i8"),  # the greatest common divisor of those gaps
        ("at_open", "?"),  # whether `stamp` is
        ("undated", "?"),  # some had a lone stamp, which may mark either end
        ("has_ticks", "?"),
    ],
    align=True,
)


@inline
def match_stamp(series: Record, stamp: int, at_open: bool) -> None:
    """History that is dated at the close may go on with live candles stamped at the open, or the reverse."""
    if at_open and not series.candles:
        series.first_open = stamp
    if at_open != series.at_open:
        series.stamp += -series.length if at_open else series.length
        series.at_open = at_open


@inline
def close_time(series: Record, stamp: int, at_open: bool) -> int:
    """For a stamp at the open, the length is known from the second candle on."""
    if not at_open or stamp == series.first_open:
        return stamp
    if stamp == series.stamp:
        return int(series.ts)
    gap = stamp - series.stamp
    return int(stamp + (gap if gap > 0 and not 0 < series.length < gap else series.length))


@inline
def is_part_of_last(series: Record, tick: Record, candle: Record) -> bool:
    """A revision only adds trades. A candle with the same open and fewer of them is a shorter one."""
    inside = candle.high <= series.high and candle.low >= series.low
    return bool(candle.open == series.open and inside and tick.size < series.size)


@inline
def is_finer(series: Record, other: Record) -> bool:
    """Whether the candles of `series` are shorter than those of `other`."""
    return bool(other.candles > TELLING_GAPS and other.grid > ANOTHER_LENGTH * series.length > 0)


@inline
def note_candle(series: Record, tick: Record, candle: Record, stamp: int) -> None:
    if series.candles and stamp > series.stamp:
        gap = stamp - series.stamp
        series.length = min(series.length, gap) if series.length else gap
        series.grid = math.gcd(series.grid, gap)
    series.candles += 1
    series.stamp, series.ts, series.size = stamp, tick.ts, tick.size
    series.open, series.high, series.low = candle.open, candle.high, candle.low
