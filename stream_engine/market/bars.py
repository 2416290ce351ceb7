"""Turns ticks into steps: one for each tick, each count of ticks, or each interval that had any."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import CLOSE_BAR, STALE
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.market.book import BOOK, amount, is_late, queue_imbalance, restates, show_prices, track
from stream_engine.market.clock import is_whole_second, may_be_later
from stream_engine.records.stage import ANY_NUMBER, Limits, OfBasket, Stage
from stream_engine.records.steps import NOBODY, Piece

HISTORY_STEPS = 64  # a feed with quotes may well begin with a few trades
DELAY_KEPT = 0.97  # at each tick

BAR = np.dtype(
    [
        ("seq", "i8"),  # of the last one closed
        ("ticks", "i8"),  # 0 while none is open
        ("end", "i8"),  # of the open bar, or else of the last one closed
        ("end_before_leap", "i8"),  # of the last one closed when the symbol's time last leapt
        ("ts", "i8"),  # of the latest tick
        ("earlier_price", "f8"),  # the tracked price before that time
        ("era", "i8"),
        ("volume", "f8"),
        ("trade_price", "f8"),
        ("net_buys", "i8"),
        ("members", "i8"),
        ("delay", "f8"),  # how far its ticks have lately come behind those of its basket, or its features
        ("stale", "?"),
        ("rounded", "?"),  # its stamps, to whole seconds
        ("turned", "?"),  # from trades alone to quotes
        ("turn_shown", "?"),
    ],
    align=True,
)
AWAITED = np.dtype([("ts", "i8"), ("price", "f8"), ("rounded", "?")], align=True)


class BarState(NamedTuple):
    book: Array
    bar: Array
    basket: Array  # the members' slots, this symbol's first; the roster fills it in
    # Members' prices as of this symbol's latest tick, and as of its last step. Read any later, at a
    # bar's end, they would foretell the move of a symbol that has merely not ticked yet.
    basket_now: OfBasket
    basket_before: OfBasket
    basket_awaited: OfBasket


class BarSize(NamedTuple):
    ticks: int  # one of the two is 0
    nanoseconds: int


class Bars(Stage[BarState]):
    def __init__(self, config: Config) -> None:
        width = config.basket_width
        blank = BarState(
            np.zeros((), BOOK),
            np.zeros((), BAR),
            np.full(width, NOBODY),
            np.zeros(width),
            np.zeros(width),
            np.zeros(width, AWAITED),
        )
        super().__init__(_advance, blank, BarSize(config.bar_ticks, config.bar_ns))

    def open_ends(self) -> dict[int, int]:
        """When each slot's open time bar ends."""
        slots = np.flatnonzero(self.state.bar["ticks"] * bool(self.settings.nanoseconds))
        return dict(zip(slots.tolist(), self.state.bar["end"][slots].tolist(), strict=True))

    def limits(self) -> Limits:
        free = ["basket", "basket_awaited.ts", "book.price_ts", "book.quote_ts"]
        free += [f"bar.{name}" for name in ("end", "end_before_leap", "ts", "net_buys")]
        return dict.fromkeys(free, ANY_NUMBER)


@kernel
def _advance(piece: Piece, state: BarState, size: BarSize) -> None:
    bar_ticks, bar_ns = size.ticks, size.nanoseconds
    piece.counts[0].steps = 0
    for i in range(piece.counts[0].ticks):
        tick, entry = piece.ticks[i], piece.tape[i]
        slot, bar = entry.slot, state.bar[entry.slot]
        if bar_ns and (entry.taken or tick.kind == CLOSE_BAR):  # a basket's members close together
            by_own_time = entry.priced or tick.kind == CLOSE_BAR
            for member in state.basket[slot, : state.basket.shape[1] if by_own_time else 1]:
                if member != NOBODY and _is_over(state.bar[member], entry.ts, by_own_time and member == slot):
                    _close(piece, state, member, i, i)
        if not entry.taken:
            continue
        _mind_leaps(bar, state.book[slot], entry, bar_ns)
        entry.late, entry.restates = is_late(state.book[slot], tick), restates(state.book[slot], tick)
        if entry.priced:
            _add(state, slot, tick, entry, bar_ns)
        entry.era += bar.turned
        entry.rounded = bar.rounded
        show_prices(state.book[slot], entry)
        if bar_ticks and bar.ticks >= bar_ticks:
            _close(piece, state, slot, i, i + 1)


@inline
def _is_over(bar: Record, ts: int, by_own_time: bool) -> bool:
    """A delayed feed still has ticks to come. Without them, the others would foretell the rest of its bar."""
    return bool(bar.ticks and bar.end <= ts and (by_own_time or float(ts - bar.end) >= bar.delay))


@inline
def _mind_leaps(bar: Record, book: Record, entry: Record, bar_ns: int) -> None:
    """Takes back the dates that a tick too far ahead has left on the bar and the book."""
    if entry.rewinds:
        book.price_ts, book.quote_ts = min(book.price_ts, entry.ts), min(book.quote_ts, entry.ts)
        bar.end = bar.end_before_leap
        if bar_ns and bar.ticks:
            _open(bar, entry.ts, bar_ns)
    if entry.leaps:
        bar.end_before_leap = bar.end - bar_ns if bar.ticks else bar.end


@inline
def _open(bar: Record, ts: int, bar_ns: int) -> None:
    """A tick too late for its own bar opens the next."""
    own_end = (ts // bar_ns + 1) * bar_ns
    bar.end = max(own_end, bar.end + bar_ns) if bar.seq else own_end


@inline
def _add(state: BarState, slot: int, tick: Record, entry: Record, bar_ns: int) -> None:
    bar = state.bar[slot]
    if not bar_ns:
        bar.end = entry.ts
    elif not bar.ticks:
        _open(bar, entry.ts, bar_ns)
    bar.ticks += 1
    if entry.ts != bar.ts:
        bar.earlier_price = state.book[slot].price
    else:
        bar.rounded |= is_whole_second(entry.ts) and not (entry.late or entry.candle_ns)
    if tick.price > 0:
        bar.trade_price = tick.price
        bar.volume += amount(tick.size)
        bar.net_buys += tick.side
    if not entry.late:
        book = state.book[slot]
        unquoted = not (book.bid > 0 and book.ask > 0)
        track(book, tick)
        bar.turned |= unquoted and book.price_is_mid and bar.seq >= HISTORY_STEPS
    bar.ts, bar.era, bar.stale = entry.ts, entry.era + bar.turned, tick.kind == STALE
    bar.delay = max(DELAY_KEPT * bar.delay - 1, entry.overtaken_by)
    for j in range(1, bar.members):
        if state.basket[slot, j] != NOBODY:
            _look_at_member(state, slot, j, entry.ts)


@inline
def _look_at_member(state: BarState, slot: int, place: int, ts: int) -> None:
    """A later price would be look-ahead. One is kept until the symbol's time has reached it."""
    member, awaited = state.basket[slot, place], state.basket_awaited[slot, place]
    bar, other, price = state.bar[slot], state.bar[member], state.book[member].price
    if other.ts <= ts:
        state.basket_now[slot, place] = other.earlier_price if may_be_later(other, ts) else price
        awaited.price = 0.0
        return
    bar.delay = max(bar.delay, float(other.ts) - float(ts))
    if not awaited.price or (awaited.ts <= ts and not may_be_later(awaited, ts)):
        state.basket_now[slot, place] = awaited.price or state.basket_now[slot, place]
        awaited.ts, awaited.price, awaited.rounded = other.ts, price, other.rounded


@inline
def _close(piece: Piece, state: BarState, slot: int, closer: int, tape_end: int) -> None:
    counts, bar, book = piece.counts[0], state.bar[slot], state.book[slot]
    step, returns = piece.steps[counts.steps], piece.returns[counts.steps]
    counts.steps += 1
    bar.seq += 1
    step.slot, step.seq, step.ts, step.era, step.members = slot, bar.seq, bar.end, bar.era, bar.members
    step.tick, step.tape_end = closer, tape_end
    step.rounded = bar.rounded and tape_end > closer and is_whole_second(bar.end)  # a time bar's end is exact
    step.stale = bar.stale or piece.ticks[closer].kind == STALE
    step.turns_to_quotes, bar.turn_shown = bar.turned and not bar.turn_shown, bar.turned
    show_prices(book, step)
    step.imbalance = queue_imbalance(book)
    step.volume = bar.volume
    step.trade_price = bar.trade_price if bar.trade_price > 0 else np.nan
    step.side = (bar.net_buys > 0) - (bar.net_buys < 0)
    bar.ticks, bar.volume, bar.trade_price, bar.net_buys = 0, 0.0, 0.0, 0

    now, before = state.basket_now[slot], state.basket_before[slot]
    for j in range(1, len(returns)):
        returns[j] = np.log(now[j]) - np.log(before[j]) if 0 < before[j] != now[j] else 0.0
        before[j] = now[j]
