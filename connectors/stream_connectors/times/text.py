"""The parser of written dates and times.

A column has millions of values but few shapes, a shape being the text with each digit turned to 0. One
regular expression finds the parts of each shape, and NumPy reads those parts from all its rows at once.
"""

import functools
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_connectors.times.values import DAY, EARLIEST, LATEST, MINUTE, SECOND

Array = NDArray[Any]

ORDERS = ("ymd", "dmy", "mdy")
EVIDENT = "evident"  # in place of an order: only dates that show their own are read

_MONTHS = [b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec"]
_ZONE_HOURS = {  # only abbreviations that mean one thing
    b"z": 0, b"utc": 0, b"gmt": 0, b"est": -5, b"edt": -4, b"cdt": -5, b"mdt": -6, b"pst": -8, b"pdt": -7,
    b"cet": 1, b"cest": 2, b"eet": 2, b"eest": 3, b"msk": 3, b"jst": 9, b"hkt": 8,
}  # fmt: skip

_PART = rb"0{1,4}|(?:" + b"|".join(_MONTHS) + rb")[a-z]{0,6}"
_DATE = rb"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: (?P<first>%s) (?:[-/.]|\.?\ ) (?P<second>%s) (?:[-/.]|[.,]?\ ) (?P<third>0{1,4})(?!0)
      | (?P<compact>0{8}|0{6}(?!0)) )""" % (_PART, _PART)
_CLOCK = rb"""(?P<hour>0{1,2}(?=:)|00) :?(?P<minute>00)
    (?: :?(?P<seconds>00) (?:[.,:\ ]?(?P<fraction>0{1,9})0*)? )? \ ?(?P<half>[ap]m)?"""
_ZONE = (
    rb"\ ?(?P<zone>%s)? \ ?(?: (?P<sign>[-+]) (?P<zone_hour>0{1,2}) (?::?(?P<zone_minute>00))? )?"
    % b"|".join(_ZONE_HOURS)
)
_MOMENT = re.compile(rb"\s*%s (?:[-t_d;,\ ]{0,3}%s %s)? \s*" % (_DATE, _CLOCK, _ZONE), re.VERBOSE).fullmatch
_TIME_OF_DAY = re.compile(rb"\s*%s %s \s*" % (_CLOCK, _ZONE), re.VERBOSE).fullmatch
_NUMBER = re.compile(rb"\s*0+(?:[.,]0*)?(?:e\+?0+)?\s*").fullmatch

_MONTH_STARTS = (
    np.arange("1600-01", "2300-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
)


class Times(NamedTuple):
    nanoseconds: Array  # as the clock on the wall shows them, where not `zoned`
    zoned: Array
    good: Array


def no_times(count: int) -> Times:
    return Times(np.zeros(count, np.int64), np.zeros(count, bool), np.zeros(count, bool))


def read_text(text: str) -> Times | None:
    """One written time, as a column of one row."""
    data = text[:64].encode(errors="replace")
    letters = np.frombuffer(data, np.uint8)[:, None] - np.uint8(ord("0"))
    return read_shape(re.sub(rb"\d", b"0", data.lower()), letters, EVIDENT)


def is_number(shape: bytes) -> bool:
    return _NUMBER(shape) is not None


def needs_order(shape: bytes) -> bool:
    """Whether the shape leaves open which part is the day."""
    found = _MOMENT(shape)
    if found is None or found["compact"]:
        return found is not None
    return len(found["first"]) < 3 and found["second"].isdigit()


def read_shape(shape: bytes, letters: Array, order: str | None) -> Times | None:
    """Dates whose parts are in the given order, or with no order, times of day."""
    found = (_MOMENT if order else _TIME_OF_DAY)(shape)
    if found is None:
        return None
    if order == EVIDENT:
        if needs_order(shape) and len(found["compact"] or b"") != 8:
            return None
        order = "ymd"
    count = letters.shape[1]
    nanoseconds, good = (
        _days(found, letters, order) if order else (np.zeros(count, np.int64), np.ones(count, bool))
    )
    if found["hour"] is None:
        return Times(nanoseconds, np.zeros(count, bool), good)

    def part(name: str) -> Array:
        return _number(letters, *found.span(name))

    hour, minute, seconds = part("hour"), part("minute"), part("seconds")
    good &= (hour <= (12 if found["half"] else 23)) & (minute < 60) & (seconds < 60)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == b"pm")
    nanoseconds += ((hour * 60 + minute) * 60 + seconds).astype(np.int64) * SECOND
    if found["fraction"]:
        nanoseconds += part("fraction") * 10 ** (9 - len(found["fraction"]))
    nanoseconds -= _ZONE_HOURS.get(found["zone"], 0) * 60 * MINUTE
    if found["sign"]:
        minutes = (part("zone_hour") * 60 + part("zone_minute")).astype(np.int64)
        good &= minutes < 24 * 60
        nanoseconds -= minutes * (MINUTE if found["sign"] == b"+" else -MINUTE)
    return Times(nanoseconds, np.full(count, bool(found["zone"] or found["sign"])), good)


def _number(letters: Array, start: int, end: int) -> Array:
    first = np.zeros(letters.shape[1], np.int32)
    return functools.reduce(lambda total, digit: total * 10 + digit, letters[start:end], first)


def _days(found: re.Match[bytes], letters: Array, order: str) -> tuple[Array, Array]:
    """The start of each date in nanoseconds, and which dates exist."""
    if found["compact"]:
        start, end = found.span("compact")
        widths = [end - start - 4 if letter == "y" else 2 for letter in order]
        spans = [(start + sum(widths[:i]), start + sum(widths[: i + 1])) for i in range(3)]
    else:
        spans = [found.span(name) for name in ("first", "second", "third")]
        if not found["first"].isdigit():
            order = "mdy"
        elif len(found["first"]) > 2:
            order = "ymd"
        elif not found["second"].isdigit():
            order = "dmy"
    year, month, day = (_number(letters, *spans[order.index(letter)]) for letter in "ymd")
    month_text, year_text = (found.string[slice(*spans[order.index(letter)])] for letter in "my")
    if not month_text.isdigit():
        month[:] = _MONTHS.index(month_text[:3]) + 1
    if len(year_text) == 2:
        year += np.where(year < 50, 2000, 1900)
    months = (year - 1600) * 12 + month - 1
    days = _MONTH_STARTS.take(months, mode="clip") + day - 1
    good = (month >= 1) & (month <= 12) & (day >= 1) & (days < _MONTH_STARTS.take(months + 1, mode="clip"))
    good &= (days > EARLIEST // DAY) & (days < LATEST // DAY)
    if found["compact"]:  # any eight digits would be a date in some century
        good &= (year >= 1900) & (year < 2100)
    if found["second"] and found["first"].isalpha() and found["second"].isalpha():
        good[:] = False
    return days * DAY, good
