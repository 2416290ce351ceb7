"""The first stage: decides which ticks count, and at what time. Its rules hold for every source."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import CLOSE_BAR, LOSS
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.market import candles
from stream_engine.market.candles import (
    SERIES,
    close_time,
    is_finer,
    is_part_of_last,
    match_stamp,
    note_candle,
)
from stream_engine.market.clock import CLOCK, SURE_AFTER, advance, rewinds
from stream_engine.market.repeats import (
    HISTORY,
    REMEMBERED,
    SEEN,
    comes_again,
    has_known_id,
    mark_of,
    redate,
    remember,
)
from stream_engine.records.stage import ANY_NUMBER, Limits, Stage
from stream_engine.records.steps import NOBODY, Piece

LONG_AGO = 60 * 10**9

TALLY = np.dtype([(name, "i8") for name in ("taken", "repeats", "out_of_order", "from_the_past", "unfit")])


class OrderState(NamedTuple):
    tally: Array
    clock: Array
    history: Array
    seen: Array
    ids: Array
    series: Array
    basket: Array  # the members' slots, this symbol's first; the roster fills it in


class OrderSettings(NamedTuple):
    candle_time: int


class Order(Stage[OrderState]):
    def __init__(self, config: Config) -> None:
        blank = OrderState(
            np.zeros((), TALLY),
            np.zeros((), CLOCK),
            np.zeros((), HISTORY),
            np.zeros(REMEMBERED, SEEN),
            np.zeros(REMEMBERED, np.int64),
            np.zeros((), SERIES),
            np.full(config.basket_width, NOBODY),
        )
        times = {None: candles.UNSTATED, "open": candles.AT_OPEN, "close": candles.AT_CLOSE}
        super().__init__(_advance, blank, OrderSettings(times[config.candle_time]))

    def limits(self) -> Limits:
        free = ["ids", "basket", "seen.clock", "seen.mark", "series.stamp", "series.ts", "series.length"]
        free += [
            "series.grid",
            "series.first_open",
            *(f"clock.{name}" for name in ("ts", "priced_ts", "before_leap", "leap_mark", "stray_mark")),
        ]
        free += [f"history.{name}" for name in ("first_ts", "trade_ts", "quote_ts", "highest_id")]
        return dict.fromkeys(free, ANY_NUMBER) | {"clock.believers": (0, SURE_AFTER)}


@kernel
def _advance(piece: Piece, state: OrderState, settings: OrderSettings) -> None:
    counts, candle_time = piece.counts[0], settings.candle_time
    for i in range(counts.ticks):
        tick, entry = piece.ticks[i], piece.tape[i]
        slot = tick.symbol
        clock, series, tally = state.clock[slot], state.series[slot], state.tally[slot]
        entry.slot, entry.ts, entry.taken = slot, tick.ts, False
        if tick.kind == LOSS:
            clock.era += 1
        if tick.kind in (LOSS, CLOSE_BAR):
            continue

        candle, stamp = piece.candles[i], tick.ts
        is_candle = counts.has_candles and candle.open > 0
        entry.priced = tick.price > 0 or tick.bid > 0 or tick.ask > 0
        undated = is_candle and not candle.at_close and candle_time == candles.UNSTATED
        at_open = is_candle and not candle.at_close and candle_time == candles.AT_OPEN
        if is_candle:
            match_stamp(series, stamp, at_open)
            tick.ts = close_time(series, stamp, at_open)
        revises = is_candle and series.candles > 0 and stamp == series.stamp

        if (revises and (undated or at_open) and is_part_of_last(series, tick, candle)) or (
            candle_time == candles.UNSTATED
            and _meets_finer_data(state, slot, undated, entry.priced and not is_candle)
        ):
            tally.unfit += 1
            counts.unfit += 1
            continue
        # A candle is known by its time alone, so that no revision of it makes a second step.
        mark = tick.ts if is_candle else mark_of(tick, piece.own_features[i][: counts.own_features])
        if revises or _is_repeat(state, slot, tick, mark):
            state.history[slot].expected *= not revises
            tally.repeats += 1
            continue

        _take(state, slot, tick, mark, entry)
        if is_candle and (tick.ts == clock.ts or stamp > series.stamp):
            note_candle(series, tick, candle, stamp)
        entry.candle_ns = series.length if is_candle else 0
        series.undated |= undated
        series.has_ticks |= entry.priced and not is_candle


@inline
def _meets_finer_data(state: OrderState, slot: int, undated: bool, is_tick: bool) -> bool:
    """Whether the row would put undated candles among ticks or shorter candles, in its symbol or basket."""
    own = state.series[slot]
    for member in state.basket[slot]:
        if member != NOBODY:
            other = state.series[member]
            if (is_tick and other.undated) or (undated and other.has_ticks):
                return True
            if undated and member != slot and is_finer(other, own):
                return True
    return False


@inline
def _is_repeat(state: OrderState, slot: int, tick: Record, mark: int) -> bool:
    clock, history = state.clock[slot], state.history[slot]
    if clock.next_rewind and mark == clock.stray_mark:
        return True
    if clock.ticks and comes_again(history, state.seen[slot], tick, mark, clock.ts):
        return True
    return has_known_id(history, state.ids[slot], tick)


@inline
def _take(state: OrderState, slot: int, tick: Record, mark: int, entry: Record) -> None:
    clock, history, tally = state.clock[slot], state.history[slot], state.tally[slot]
    strays = rewinds(clock, tick.ts)
    if strays:
        redate(history, state.seen[slot], strays, clock.ts)
    entry.leaps, entry.rewinds = advance(clock, tick.ts, mark), strays > 0
    remember(history, state.seen[slot], tick, mark, clock.ts)
    clock.priced_ts = min(max(clock.priced_ts, tick.ts) if entry.priced else clock.priced_ts, clock.ts)
    entry.ts, entry.era, entry.taken = clock.priced_ts if entry.priced else clock.ts, clock.era, True
    entry.overtaken_by = float(clock.ts) - float(entry.ts)
    tally.taken += 1
    tally.out_of_order += tick.ts < clock.ts
    tally.from_the_past += tick.ts < clock.ts - LONG_AGO or tick.ts < history.first_ts
