"""A symbol's latest time. It runs backwards only where the ticks that follow show a date to be wrong."""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import follow, settling_rate

LEAP_SPACINGS = 20.0
SHORTEST_LEAP, SHORTEST_EARLY_LEAP, EARLY_TICKS = 60e9, 1800e9, 16
SURE_AFTER = 8  # ticks at the new time, after which a leap was real
# Two stretches of time that alternate would otherwise be followed back and forth, and that is predictable.
TICKS_BETWEEN_REWINDS = 256

CLOCK = np.dtype(
    [
        ("ts", "i8"),
        ("ticks", "i8"),
        ("spacing", "f8"),
        ("era", "i8"),
        ("before_leap", "i8"),
        ("believers", "i8"),  # ticks at the new time since a leap that is still in doubt; else 0
        ("doubters", "i8"),  # ticks at the old time since then
        ("leap_mark", "i8"),
        ("stray_mark", "i8"),  # of the last tick whose date proved wrong
        ("next_rewind", "i8"),  # the count of ticks before which there is none
    ]
)


@inline
def rewinds(clock: Record, ts: int) -> int:
    """If this tick shows that the last leap was a wrong date, goes back, and says over how many ticks."""
    if not clock.believers or ts >= clock.ts:
        return 0
    behind = float(clock.ts) - float(ts)
    if clock.ticks == clock.believers:  # the very first ticks had no time to leap from
        at_old_time, old_time = behind > SHORTEST_EARLY_LEAP, ts
    else:
        away = abs(float(ts) - float(clock.before_leap))
        at_old_time, old_time = away < behind and away < _leap_length(clock), clock.before_leap
    clock.doubters += at_old_time
    if clock.doubters < clock.believers:
        return 0
    count = clock.believers + clock.doubters - 1
    clock.ts, clock.stray_mark, clock.believers = old_time, clock.leap_mark, 0
    clock.next_rewind = clock.ticks + TICKS_BETWEEN_REWINDS
    clock.era += 1
    return int(count)


@inline
def advance(clock: Record, ts: int, mark: int) -> bool:
    """Takes a tick's time, and says whether it is a leap that may yet prove wrong."""
    gap, longest = float(ts) - float(clock.ts), _leap_length(clock)
    leaps = (gap > longest or not clock.ticks) and clock.ticks >= clock.next_rewind
    if leaps:
        clock.before_leap, clock.believers, clock.doubters, clock.leap_mark = clock.ts, 1, 0, mark
    elif clock.believers and gap >= 0:
        clock.believers = (clock.believers + 1) % SURE_AFTER
    if gap > 0 and clock.ticks:
        clock.spacing = follow(clock.spacing, min(gap, longest), settling_rate(clock.ticks, 256.0))
    clock.ts = max(clock.ts, ts) if clock.ticks else ts
    clock.ticks += 1
    return bool(leaps)


@inline
def _leap_length(clock: Record) -> float:
    shortest = SHORTEST_LEAP if clock.ticks > EARLY_TICKS else SHORTEST_EARLY_LEAP
    return float(max(LEAP_SPACINGS * clock.spacing, shortest))
