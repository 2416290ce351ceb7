"""Tells ticks that come again from new ones, by a trade's id or by all that a tick says."""

import numpy as np

from stream_connectors.ticks import NO_ID, STALE
from stream_engine.compiled.kernel import Array, Record, inline

REMEMBERED = 2048  # ticks, and as many ids
_DAY, _HOUR = 86_400 * 10**9, 3600 * 10**9

SEEN = np.dtype([("clock", "i8"), ("mark", "i8")])  # the symbol's latest time once the tick was in
HISTORY = np.dtype(
    [
        ("ticks", "i8"),  # taken so far
        ("first_ts", "i8"),
        ("trade_ts", "i8"),  # this and the next: the latest of its kind
        ("quote_ts", "i8"),
        ("expected", "i8"),  # while ticks come again in their old order, the number of the next; else 0
        ("ids", "i8"),
        ("highest_id", "i8"),
    ]
)


@inline
def mark_of(tick: Record, own_features: Array) -> int:
    """A hash of the tick. A field that is absent counts the same whichever NaN stands for it."""
    mark = _stir(_stir(tick.ts, tick.id), tick.side)
    for value in (tick.price, tick.size, tick.bid, tick.ask, tick.bid_size, tick.ask_size):
        mark = _stir(mark, _bits(value))
    for i, value in enumerate(own_features):
        if not np.isnan(value):  # a batch in which no tick has a feature has no such columns at all
            mark = _stir(_stir(mark, i), _bits(value))
    return mark


@inline
def comes_again(history: Record, seen: Array, tick: Record, mark: int, clock: int) -> bool:
    """Whether the tick repeats an earlier one. Equal rows at the latest instant are ordinary, unless they
    end a run of repeats.
    """
    in_run = 0 < history.expected < history.ticks
    if not (tick.ts < clock or (in_run and tick.ts == clock)):
        history.expected = 0
        return False
    oldest = max(history.ticks - REMEMBERED, 0)
    start = _first_since(seen, oldest, history.ticks, tick.ts)
    if tick.ts == clock:
        start = max(start, history.expected)
    for number in range(start, history.ticks):
        earlier = seen[number % REMEMBERED]
        if earlier.mark == mark and (in_run or earlier.clock < clock):
            history.expected = number + 1
            return True
    # What is too old to be remembered, but lies in the period learned, is taken for a repeat. Trades that
    # merely lag far behind the quotes are still in order among themselves.
    latest_of_kind = history.trade_ts if tick.price > 0 else history.quote_ts
    behind = tick.ts < latest_of_kind + in_run
    forgotten = oldest > 0 and behind and history.first_ts <= tick.ts <= seen[oldest % REMEMBERED].clock
    history.expected = oldest if forgotten else 0
    return bool(forgotten)


@inline
def has_known_id(history: Record, ids: Array, tick: Record) -> bool:
    """Whether the tick is a trade with the id of a recent one. If it is new, its id is remembered."""
    if tick.id == NO_ID or not tick.price > 0:
        return False
    # Many venues number each day's trades from 1. A stale tick's time is only that of its arrival.
    new_session = tick.ts // _DAY > history.trade_ts // _DAY or tick.ts - _HOUR > history.trade_ts
    if new_session and tick.kind != STALE:
        history.ids = 0
    if history.ids == 0 or tick.id > history.highest_id:  # ids mostly rise, which spares the search
        history.highest_id = tick.id
    else:
        matches = 0
        for i in range(min(history.ids, REMEMBERED)):
            matches += ids[i] == tick.id
        if matches:
            return True
    ids[history.ids % REMEMBERED] = tick.id
    history.ids += 1
    return False


@inline
def remember(history: Record, seen: Array, tick: Record, mark: int, clock: int) -> None:
    if not history.ticks:
        history.first_ts = tick.ts
    if tick.price > 0:
        history.trade_ts = max(history.trade_ts, tick.ts)
    elif tick.bid > 0 or tick.ask > 0:
        history.quote_ts = max(history.quote_ts, tick.ts)
    newest = seen[history.ticks % REMEMBERED]
    newest.clock, newest.mark = clock, mark
    history.ticks += 1


@inline
def redate(history: Record, seen: Array, count: int, clock: int) -> None:
    """Dates the last `count` ticks at `clock`, since their own dates proved too far ahead."""
    for number in range(max(history.ticks - min(count, REMEMBERED), 0), history.ticks):
        seen[number % REMEMBERED].clock = clock
    history.first_ts = min(history.first_ts, clock)
    history.trade_ts, history.quote_ts = min(history.trade_ts, clock), min(history.quote_ts, clock)


@inline
def _first_since(seen: Array, low: int, high: int, ts: int) -> int:
    """The number of the first tick that was taken when the clock had reached `ts`, by bisection."""
    while low < high:
        middle = (low + high) // 2
        if seen[middle % REMEMBERED].clock < ts:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _stir(mark: int, word: int) -> int:
    mixed = (mark ^ word) * 0x5851F42D4C957F2D  # Knuth's multiplier; the product wraps round
    return mixed ^ (mixed >> 29)


@inline
def _bits(value: float) -> int:
    return int(np.float64(value if value == value else 0.0).view(np.int64))
