"""A symbol's latest time. It runs backwards only where the ticks that follow show a date to be wrong."""

import numpy as np

from stream_connectors.times.values import SECOND
from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import after, follow, settling_rate

LEAP_SPACINGS = 20.0
SHORTEST_LEAP, SHORTEST_EARLY_LEAP, EARLY_TICKS = 60e9, 1800e9, 16
SURE_AFTER = 8  # ticks at the new time, after which a leap was real
# Two stretches of time that alternate would otherwise be followed back and forth, and that is predictable.
TICKS_BETWEEN_REWINDS = 256
FURTHER_DOUBTERS = 2  # where they are far from the old time too, as after a wrong date and then a pause

CLOCK = np.dtype(
    [
        ("ts", "i8"),
        ("priced_ts", "i8"),  # the latest of a tick with a price, since features may come by a quicker way
        ("ticks", "i8"),
        ("spacing", "f8"),
        ("era", "i8"),
        ("before_leap", "i8"),
        ("believers", "i8"),  # ticks at the new time since a leap that is still in doubt; else 0
        ("doubters", "i8"),  # ticks since then that are far behind the new time
        ("leap_at", "i8"),  # the count of ticks before it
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
    behind, longest = float(clock.ts) - float(ts), _leap_length(clock)
    old_time = clock.before_leap if clock.leap_at else ts  # the very first ticks had no time to leap from
    away = float(ts) - float(old_time)
    at_old_time = abs(away) < min(behind, longest) and (clock.leap_at > 0 or behind > longest)
    if not (at_old_time or (away > 0 and behind > longest)):
        return 0
    clock.doubters += 1
    needed = clock.believers + (0 if at_old_time else FURTHER_DOUBTERS)
    if clock.doubters < needed or clock.ticks < clock.next_rewind:
        return 0
    clock.ts, clock.stray_mark, clock.believers = old_time, clock.leap_mark, 0
    clock.next_rewind = clock.ticks + TICKS_BETWEEN_REWINDS
    clock.era += 1
    return int(clock.ticks - clock.leap_at)


@inline
def advance(clock: Record, ts: int, mark: int) -> bool:
    """Takes a tick's time, and says whether it is a leap that may yet prove wrong."""
    gap, longest = float(ts) - float(clock.ts), _leap_length(clock)
    jumps = gap > longest or not clock.ticks
    leaps = jumps and not (clock.believers and clock.leap_at)  # a further one adds to the leap in doubt
    if leaps:
        clock.before_leap, clock.leap_at = clock.ts, clock.ticks
    if jumps:
        clock.believers, clock.doubters, clock.leap_mark = 1, 0, mark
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


@inline
def is_whole_second(ts: int) -> bool:
    """Where a symbol has several ticks at such a time, its stamps are rounded. They then do not tell whether
    another symbol's tick of that second came before or after them.
    """
    return ts % SECOND == 0


@inline
def may_be_later(other: Record, ts: int) -> bool:
    """Whether the other symbol's latest tick, with its stamp rounded down, may have come after `ts`."""
    return bool(other.rounded and is_whole_second(other.ts) and other.ts <= ts < after(other.ts, SECOND))
