"""How a symbol's market stands for the backtest, and which of its prices cannot be trusted."""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.market.queue import WIDEST_JUMP

# A print is a tick that sets the tracked price, or a candle's open.
MARKET = np.dtype(
    [
        ("ts", "i8"),
        ("era", "i8"),
        ("price", "f8"),
        ("bid", "f8"),  # NaN without a quote
        ("ask", "f8"),
        ("traded_since", "f8"),  # the price of the latest trade, unless a quote has come after it; else 0
        ("restated", "i8"),  # 1 if the latest quote was the one before it again
        ("trails", "i8"),  # 1 if a signal has used news from elsewhere that may be later than this quote
        ("spread_bps", "f8"),
        ("side", "i8"),  # the taker's, if the print is a trade that gives it
        ("prints", "i8"),
        ("splits", "i8"),  # jumps so wide that they may be splits
        ("last_undone", "i8"),  # the number of the last print that jumped and was undone by the next
        ("before_jump", "f8"),  # 0 unless the latest print jumped
        ("jump", "f8"),  # the least relative change that is one
        ("quote_awaited", "i8"),  # after a pause: until when trades fill no order
        ("next_due", "i8"),  # no order needs to be looked at until after then
    ]
)


@inline
def judge_last_print(market: Record, price: float) -> bool:
    """Whether this price undoes a jump of the last print, which was then a bad one."""
    if not market.before_jump:
        return False
    undone = _factor(market.before_jump, price) < _factor(market.price, price)
    market.last_undone = market.prints if undone else market.last_undone
    market.before_jump = 0.0
    return bool(undone)


@inline
def take_print(market: Record, entry: Record, price: float, undoes: bool) -> None:
    low, high = min(price, market.price), max(price, market.price)
    if low > 0 and not undoes:
        market.splits += high >= WIDEST_JUMP * low
        market.before_jump = market.price if high > (1 + market.jump) * low else 0.0
    market.prints += 1
    market.price, market.bid, market.ask, market.spread_bps = price, entry.bid, entry.ask, entry.spread_bps


@inline
def touch(market: Record, direction: int, stated: bool) -> float:
    """The price at which an order that buys (1) or sells (-1) is filled."""
    if market.ask >= market.bid and not stated:
        return float(market.ask if direction > 0 else market.bid)
    return float(market.price * (1 + direction * market.spread_bps / 2e4))


@inline
def has_gone(market: Record, direction: int) -> bool:
    """Whether the quote no longer stood. Between snapshots, a trade or the other side may have passed it."""
    passed = market.traded_since > market.ask if direction > 0 else 0 < market.traded_since < market.bid
    return bool(passed or market.bid > market.ask)


@inline
def _factor(one: float, other: float) -> float:
    return max(one, other) / min(one, other)
