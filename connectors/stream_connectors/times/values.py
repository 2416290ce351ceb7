"""One time, in any form, as nanoseconds since the epoch."""

import functools
import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from math import floor
from typing import Any, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from stream_connectors.errors import InputError, quoted

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NO_TIME = -(2**63)
EARLIEST, LATEST = -9 * 10**18, 9 * 10**18  # the years 1684 and 2255: 64 bits hold them with room for a zone

# An epoch time's unit follows from its size: (values below this, nanoseconds in a unit, name).
EPOCH_UNITS = ((10**11, SECOND, "s"), (10**14, 10**6, "ms"), (10**17, 1000, "µs"), (LATEST, 1, "ns"))

_SHORT_NAMES = {
    "Europe/Berlin": "cet cest centraleuropean frankfurt berlin paris",
    "Europe/Athens": "eet eest easterneuropean", "Europe/London": "london",
    "America/New_York": "et est edt eastern ny york", "America/Chicago": "ct cdt central chicago",
    "America/Denver": "mst mdt mountain", "America/Los_Angeles": "pt pst pdt pacific",
    "Europe/Moscow": "msk moscow", "Asia/Tokyo": "jst tokyo", "Asia/Hong_Kong": "hkt kong",
    "Asia/Seoul": "kst seoul", "Asia/Singapore": "sgt singapore", "Asia/Shanghai": "beijing shanghai",
    "Asia/Kolkata": "india", "Australia/Sydney": "aest aedt sydney",
}  # fmt: skip
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WALL_EPOCH = datetime(1970, 1, 1)
_NUMBER = re.compile(r"\d{1,19}(\.\d*)?([eE]\+?\d{1,2})?", re.ASCII).fullmatch
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{4}|\d{6}(\.\d+)?|\d{9})?", re.ASCII).fullmatch
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})", re.ASCII).search


def find_zone(name: str | tzinfo) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC)?([+-])([01]?\d)(?::?([0-5]\d))?", name):
        return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"unknown time zone {quoted(name)}; give --tz an IANA name such as America/New_York"
        ) from None


@functools.lru_cache(maxsize=64)
def zone_in_heading(heading: str, zone: tzinfo) -> tzinfo:
    """The zone of a column such as `Time (EET)` or `Date UTC+8`. An abbreviation gives way to `--tz`."""
    if found := re.search(r"(?:utc|gmt) ?([+-][01]?\d(?::?[0-5]\d)?)", heading, re.IGNORECASE):
        return find_zone(found[1])
    if found := re.search(r"\b(?:Africa|America|Asia|Australia|Europe|Pacific|US)/[\w/-]+", heading):
        return find_zone(found[0])
    words = set(re.findall("[a-z]+", re.sub("(central|eastern) europe", "\\1europe", heading.lower())))
    if zone is not UTC or words & {"utc", "gmt"}:
        return UTC if words & {"utc", "gmt"} else zone
    if unclear := words & {"cst", "ist", "bst"}:
        raise InputError(
            f"the time zone {min(unclear).upper()} is several places'; give the right one with --tz"
        )
    return next((ZoneInfo(name) for name, short in _SHORT_NAMES.items() if words & set(short.split())), UTC)


def to_nanoseconds(ts: object, zone: tzinfo = UTC) -> int:
    """Epoch s, ms, µs or ns (as a number or digits), ISO 8601 text, or any kind of datetime."""
    if type(ts) is float:
        if 0.0 <= ts < 9e9:
            return floor(ts * 1e6 + 0.5) * 1000
        return _from_text(str(ts), zone) if 1e13 < ts < 1e14 else _from_epoch(ts)
    if type(ts) is int:
        if 10**11 <= ts < 9 * 10**12:  # the commonest two units go without a call
            return ts * 10**6
        if 10**13 < ts < 10**14 or 10**16 < ts < 10**17:  # as epoch times these are centuries ahead
            return _from_text(str(ts), zone)
        return ts if 10**17 <= ts < LATEST else _from_epoch(ts)
    if isinstance(ts, str):
        return _from_text(ts, zone)
    if isinstance(ts, datetime) and ts == ts:  # pandas' NaT is a datetime too
        if hasattr(ts, "nanosecond") and (zone is UTC or ts.tzinfo) and 1700 < ts.year < 2250:
            return int(cast(Any, ts).value)  # pandas' own arithmetic takes longer than a forecast
        return _in_range(_from_datetime(ts, zone) + getattr(ts, "nanosecond", 0), ts)
    if isinstance(ts, np.datetime64) and not np.isnat(ts):
        return _from_text(str(ts if "T" in str(ts) else ts.astype("datetime64[D]")), zone)
    if isinstance(ts, np.integer | np.floating):
        return _from_epoch(ts.item())
    if type(ts) is date:
        return _from_text(ts.isoformat(), zone)
    raise InputError("ts is missing" if ts is None else _not_a_time(ts))


def _from_epoch(ts: float) -> int:
    if ts >= 0:
        for limit, unit, _ in EPOCH_UNITS:
            if ts < limit:
                # A float holds today's date to a quarter of a microsecond; finer digits are noise.
                return _in_range(
                    int(ts) * unit if int(ts) == ts else floor(ts * (unit // 1000) + 0.5) * 1000, ts
                )
    raise InputError(_not_a_time(ts))


def _from_text(text: str, zone: tzinfo) -> int:
    if text[4:5] != "-" and _NUMBER(text := text.strip()):
        if _COMPACT_DATE(text) and (written := _from_written(text, zone)) is not None:
            return written
        return _from_epoch(int(text) if text.isdigit() else float(text))
    try:
        moment = datetime.fromisoformat(text)  # the commonest form has a quick way
    except ValueError:
        if (written := _from_written(text, zone)) is None:
            raise InputError(_not_a_time(text)) from None
        return written
    nanoseconds = _from_datetime(moment, zone)
    if text[26:27].isdigit() and (finer := _NANOSECONDS(text)):
        nanoseconds += int(finer[1].ljust(3, "0"))
    return _in_range(nanoseconds, text)


def _from_written(text: str, zone: tzinfo) -> int | None:
    """Any form that a file's column may have, if it shows by itself which part is the day."""
    from stream_connectors.times.text import read_text

    times = read_text(text)
    if times is None or not times.good[0]:
        return None
    seconds, part = divmod(int(times.nanoseconds[0]), SECOND)
    moment = _WALL_EPOCH + timedelta(seconds=seconds)
    return _from_datetime(moment, UTC if times.zoned[0] else zone) + part


def _from_datetime(moment: datetime, zone: tzinfo) -> int:
    if moment.tzinfo is not None:
        since = moment - _EPOCH
    elif zone is UTC:
        since = moment - _WALL_EPOCH
    else:
        since = moment - _WALL_EPOCH
        first, second = wall_offsets(since.days * 86_400 + since.seconds, zone)
        if first < second:
            raise InputError(f"ts {moment} does not exist in {zone}: the clocks went forward")
        since -= timedelta(seconds=second if moment.fold else first)
    return (since.days * 86_400 + since.seconds) * SECOND + since.microseconds * 1000


def wall_offsets(wall_seconds: int, zone: tzinfo) -> tuple[int, int]:
    """The zone's offset, in seconds, the first and the second time that its clocks show this time.

    The first is the greater in an hour that is repeated, and the smaller in one that is skipped.
    """
    moment = _WALL_EPOCH + timedelta(seconds=wall_seconds)
    first, second = zone.utcoffset(moment), zone.utcoffset(moment.replace(fold=1))
    assert first is not None and second is not None
    return int(first.total_seconds()), int(second.total_seconds())


def _in_range(nanoseconds: int, given: object) -> int:
    if EARLIEST < nanoseconds < LATEST:
        return nanoseconds
    raise InputError(f"ts {quoted(given)} is too far in the {'future' if nanoseconds > 0 else 'past'}")


def _not_a_time(given: object) -> str:
    return f"ts {quoted(given)} is neither a date with its year first nor epoch s, ms, µs or ns"


def future_fault(nanoseconds: int) -> str:
    return f"ts {np.datetime64(nanoseconds // SECOND, 's')}Z is more than a day in the future"
