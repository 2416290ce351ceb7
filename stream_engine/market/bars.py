"""Turns ticks into steps: one for each tick, each count of ticks, or each interval that had any."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import CLOSE_BAR, blank_ticks
from stream_engine.compiled.kernel import Array, Record, bind, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.market.book import BOOK, RECENT_IDS, amount, is_repeat, queue_imbalance, track
from stream_engine.records.stage import Slots
from stream_engine.records.steps import blank_steps

NOBODY = -1

BAR = np.dtype(
    [
        ("seq", "i8"),  # of the last one closed
        ("ticks", "i8"),  # 0 while none is open
        ("end", "i8"),  # of the open bar, or else of the last one closed
        ("volume", "f8"),
        ("trade_price", "f8"),
        ("net_buys", "i8"),
        ("members", "i8"),
        ("duplicates", "i8"),
    ],
    align=True,
)


class BarState(NamedTuple):
    book: Array
    bar: Array
    recent_ids: Array
    basket: Array  # the members' slots, this symbol's first
    # Members' prices as of this symbol's latest tick, and as of its last step. Read any later, at a
    # bar's end, they would foretell the move of a symbol that has merely not ticked yet.
    basket_now: Array
    basket_before: Array


class Bars(Slots[BarState]):
    def __init__(self, config: Config) -> None:
        width = config.basket_width
        super().__init__(
            BarState(
                np.zeros((), BOOK),
                np.zeros((), BAR),
                np.zeros(RECENT_IDS, np.int64),
                np.full(width, NOBODY),
                np.zeros(width),
                np.zeros(width),
            )
        )
        self._size = (config.bar_ticks, config.bar_ns)
        rows, returns, *_ = blank_steps(1)
        examples = (blank_ticks(1), np.zeros(1, np.int64), rows, returns, self.pinned_state, self._size)
        self._make_steps = bind(_make_steps, *examples)

    def make_steps(self, ticks: Array, slots: Array, rows: Array, returns: Array) -> int:
        """Fills `rows` and `returns` from the top, and says with how many steps."""
        return self._make_steps(ticks, slots, rows, returns, self.pinned_state, self._size)

    def set_basket(self, members: list[int]) -> None:
        """`members` are slots, the first of which gets the basket; NOBODY for one that is yet to tick."""
        self.state.basket[members[0], : len(members)] = members
        self.state.bar["members"][members[0]] = len(members)

    def open_ends(self) -> dict[int, int]:
        """When each slot's open time bar ends."""
        slots = np.flatnonzero(self.state.bar["ticks"] * bool(self._size[1]))
        return dict(zip(slots.tolist(), self.state.bar["end"][slots].tolist(), strict=True))


@kernel
def _make_steps(
    ticks: Array, slots: Array, rows: Array, returns: Array, state: BarState, size: tuple[int, int]
) -> int:
    bar_ticks, bar_ns = size
    made = 0
    for i in range(len(ticks)):
        tick = ticks[i]
        slot = slots[tick.symbol]
        if slot == NOBODY:
            continue
        bar = state.bar[slot]
        if is_repeat(state.book[slot], state.recent_ids[slot], tick):
            bar.duplicates += 1
            continue
        if bar_ns:  # a basket's members close together
            for j in range(bar.members):
                member = state.basket[slot, j]
                if member != NOBODY and state.bar[member].ticks and state.bar[member].end <= tick.ts:
                    _close(state, member, rows[made], returns[made])
                    made += 1
        if tick.kind == CLOSE_BAR:
            continue
        _add(state, slot, tick, bar_ns)
        if bar.ticks == bar_ticks:
            _close(state, slot, rows[made], returns[made])
            made += 1
    return made


@inline
def _add(state: BarState, slot: int, tick: Record, bar_ns: int) -> None:
    bar = state.bar[slot]
    if not bar_ns:
        bar.end = tick.ts
    elif not bar.ticks:  # a tick too late for its own bar opens the next
        own_end = (tick.ts // bar_ns + 1) * bar_ns
        bar.end = max(own_end, bar.end + bar_ns) if bar.seq else own_end
    bar.ticks += 1
    if tick.price > 0:
        bar.trade_price = tick.price
        bar.volume += amount(tick.size)
        bar.net_buys += tick.side
    track(state.book[slot], tick)
    for j in range(1, bar.members):
        if state.basket[slot, j] != NOBODY:
            state.basket_now[slot, j] = state.book[state.basket[slot, j]].price


@inline
def _close(state: BarState, slot: int, step: Record, returns: Array) -> None:
    bar, book = state.bar[slot], state.book[slot]
    bar.seq += 1
    step.slot, step.seq, step.ts, step.members = slot, bar.seq, bar.end, bar.members
    step.price = book.price
    step.bid = book.bid if book.price_is_mid else np.nan
    step.ask = book.ask if book.price_is_mid else np.nan
    step.imbalance = queue_imbalance(book)
    step.volume = bar.volume
    step.trade_price = bar.trade_price if bar.trade_price > 0 else np.nan
    step.side = (bar.net_buys > 0) - (bar.net_buys < 0)
    step.head_start, step.p_extra = 0.0, np.nan  # their stages are not always there
    bar.ticks, bar.volume, bar.trade_price, bar.net_buys = 0, 0.0, 0.0, 0

    now, before = state.basket_now[slot], state.basket_before[slot]
    for j in range(1, len(returns)):
        returns[j] = np.log(now[j]) - np.log(before[j]) if before[j] > 0 else 0.0
        before[j] = now[j]
