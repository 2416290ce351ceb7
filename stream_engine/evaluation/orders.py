"""The life of one position on paper: a call is taken, entered, held for a horizon, left and booked."""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import NEVER, after
from stream_engine.evaluation.prints import has_gone, touch

FLAT, ENTERING, HOLDING, CLOSED = range(4)

ORDER = np.dtype(
    [
        ("due", "i8"),  # the moment of the next fill; NEVER while that is not known
        ("phase", "i1"),
        ("direction", "i1"),
        ("next_direction", "i1"),  # of a call that came when the position may already have been left
        ("entry_in_doubt", "?"),  # its spread is estimated, or its quote had gone
        ("entry_trails", "?"),  # its quote may be a sample, which has yet to follow the basket
        ("exit_is_estimated", "?"),  # its spread
        ("steps_left", "i8"),  # of a horizon in steps
        ("held_from", "i8"),  # only later steps count
        ("signal_ts", "i8"),
        ("entry_ts", "i8"),
        ("exit_ts", "i8"),
        *[(name, "f8") for name in ("entry_price", "exit_price", "entry_mid", "exit_mid")],
        ("sure_entry_price", "f8"),  # the entry's, or if that trails, the next quote's
        ("entry_print", "i8"),
        ("exit_print", "i8"),
        ("splits", "i8"),  # the market's at the entry; once closed, those since
        ("next_signal_ts", "i8"),
        ("next_exists", "i8"),
    ],
    align=True,
)


@inline
def offer(order: Record, lane: Record, direction: int, signal_ts: int, exists: int, latency: int) -> None:
    """An exit is filled only when a later tick comes, so a call after its moment is kept till then."""
    if lane.on_clock:
        left = after(order.due, lane.length if order.phase == ENTERING else 0) <= exists
    else:
        left = not order.steps_left
    if direction and (
        order.phase == FLAT or (left and not (order.next_direction and order.next_exists >= exists))
    ):
        order.next_direction, order.next_signal_ts, order.next_exists = direction, signal_ts, exists
        if order.phase == FLAT:
            order.exit_ts = exists
            start_next(order, lane, latency)


@inline
def start_next(order: Record, lane: Record, latency: int) -> None:
    """Takes the call that was kept, unless the position was still open when it came."""
    order.phase, order.due = FLAT, NEVER
    if order.next_direction and order.next_exists >= order.exit_ts:
        order.phase, order.direction, order.signal_ts = ENTERING, order.next_direction, order.next_signal_ts
        order.due = order.held_from = after(order.next_exists, latency)
        order.steps_left = 0 if lane.on_clock else lane.length
    order.next_direction = 0


@inline
def count_step(order: Record, exists: int) -> None:
    if order.steps_left and order.phase != FLAT and exists > order.held_from:
        order.steps_left -= 1
        if not order.steps_left:
            order.exit_ts = exists
            order.due = exists if order.phase == HOLDING else order.due


@inline
def confirm_entry(order: Record, market: Record, stated: bool) -> None:
    """Takes the first quote after one that trailed its basket."""
    if order.entry_trails and order.phase == HOLDING:
        order.entry_trails, order.sure_entry_price = False, touch(market, order.direction, stated)


@inline
def fill(
    order: Record, lane: Record, market: Record, ts: int, at_tick: bool, times: bool, stated: bool
) -> None:
    """Enters or leaves. `at_tick` says that the price is a new tick's, and not one that stood at `ts`.

    With `times`, both prices are those of someone who must trade against the forecast, now or later.
    """
    quoted, entering = market.bid > 0, order.phase == ENTERING
    price = touch(market, order.direction if entering and not times else -order.direction, stated)
    if times and not quoted:  # bounce saves nobody anything
        price = market.price * (1 - market.side * market.spread_bps / 2e4)
    if not entering:
        order.phase, order.due, order.splits = CLOSED, -NEVER, max(market.splits - order.splits, 0)
        order.exit_ts, order.exit_price, order.exit_mid = ts, price, market.price
        order.exit_print, order.exit_is_estimated = market.prints, not (quoted or stated)
        return
    order.phase, order.splits = HOLDING, market.splits
    order.entry_ts, order.entry_price, order.entry_mid = ts, price, market.price
    order.entry_print, order.entry_trails, order.sure_entry_price = market.prints, market.trails, price
    order.entry_in_doubt = has_gone(market, order.direction) if quoted else not stated
    if lane.on_clock:  # a trade at the very end of the horizon will do
        order.due = after(ts, lane.length) - (at_tick and not quoted)
        return
    if at_tick and quoted:  # after a pause, the horizon starts here
        order.held_from, order.steps_left, order.next_direction = ts, lane.length, 0
    order.due = NEVER if order.steps_left else max(order.exit_ts, ts)
