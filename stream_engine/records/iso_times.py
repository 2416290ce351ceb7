"""Times as ISO 8601 text in UTC, with six decimals, or nine where the time has them.

Python's own formatting would take longer than the forecast.
"""

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.compiled.objects import as_text

LONGEST_TIME = 30  # letters

_FORM = np.frombuffer(b"0000-00-00T00:00:00.000000Z00Z", np.uint8)
_DAYS_IN_400_YEARS, _DAYS_FROM_YEAR_0 = 146_097, 719_468  # to the epoch, from the first of March


def iso_time(ns: int) -> str:
    return _spelt(int(ns), np.empty(LONGEST_TIME, np.uint8))


@kernel
def _spelt(ns: int, text: Array) -> str:
    return spell_time(ns, text)


@inline
def spell_time(ns: int, text: Array) -> str:
    """`text` is room for its letters, until the kernel returns."""
    seconds, fraction = divmod(ns, 1_000_000_000)
    days, second = divmod(seconds, 86_400)
    year, month, day = _date(days)
    for j in range(len(_FORM)):
        text[j] = _FORM[j]
    _write_number(text, 0, 4, year)
    _write_number(text, 5, 7, month)
    _write_number(text, 8, 10, day)
    _write_number(text, 11, 13, second // 3600)
    _write_number(text, 14, 16, second // 60 % 60)
    _write_number(text, 17, 19, second % 60)
    if fraction % 1000:
        _write_number(text, 20, 29, fraction)
    else:
        _write_number(text, 20, 26, fraction // 1000)
    spelt: str = as_text(text[: 30 if fraction % 1000 else 27])
    return spelt


@inline
def _date(days: int) -> tuple[int, int, int]:
    """Years are counted from March, so that a leap day comes last."""
    # The mask changes no date. Knowing that nothing is negative or huge, LLVM divides far sooner.
    era, day = divmod((days + _DAYS_FROM_YEAR_0) & 0xFFFFF, _DAYS_IN_400_YEARS)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


@inline
def _write_number(text: Array, start: int, end: int, number: int) -> None:
    left, ten = np.uint64(number), np.uint64(10)
    for place in range(end - 1, start - 1, -1):
        text[place] = 48 + np.uint8(left % ten)
        left //= ten
