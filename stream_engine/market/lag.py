"""How far a symbol's quotes lag behind its trades, as sampled or delayed quotes do.

The trades then foretell the mid, but its catching up is a move that nobody can earn.
"""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import follow
from stream_engine.market.moves import JUMP_MOVES, SMALLEST_JUMP

MARGIN = 6.0  # times the usual lag: a catch-up is next to never expected to be larger

LAG = np.dtype(
    [
        ("traded", "f8"),  # the latest trade's price
        ("bid", "f8"),  # both 0 without a quote
        ("ask", "f8"),
        ("beyond", "f8"),  # how far that trade lies above (+) or below (-) every quote since just before it
        ("usual", "f8"),  # the mean size of that over time, so that a sweep which is soon quoted adds little
    ]
)


@inline
def watch_prices(lag: Record, traded: float, bid: float, ask: float) -> None:
    """Takes a tick's price and the quote after it. A ticker repeats its last price, which is no news."""
    if not bid > 0:
        lag.bid = lag.ask = lag.beyond = 0.0
        return
    if traded > 0 and traded != lag.traded:
        lag.traded, lag.beyond = traded, _beyond(traded, lag.bid, lag.ask) if lag.bid else 0.0
    if lag.beyond:
        left = _beyond(lag.traded, bid, ask)
        lag.beyond = min(max(lag.beyond, min(left, 0.0)), max(left, 0.0))
    lag.bid, lag.ask = bid, ask


@inline
def pass_time(lag: Record, gaps: float, rate: float) -> None:
    """`gaps` is the time until the next tick, as a multiple of the usual."""
    size = min(abs(lag.beyond), max(JUMP_MOVES * lag.usual, SMALLEST_JUMP))  # a bad print is no lag
    lag.usual = follow(lag.usual, size * gaps, rate)


@inline
def catch_up_bps(lag: Record) -> float:
    """How much of an expected move may be the quote catching up."""
    return float(1e4 * (abs(lag.beyond) + MARGIN * lag.usual))


@inline
def _beyond(traded: float, bid: float, ask: float) -> float:
    low, high = min(bid, ask), max(bid, ask)
    return (max(traded - high, 0.0) + min(traded - low, 0.0)) / max(traded, high)
