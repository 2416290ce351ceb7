"""Notices two markets' quotes under one symbol, between which the mid leaps back and forth.

Each leap back is easy to foresee, but nobody can buy in one market and sell that in the other.
"""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import follow

RATE = 1 / 256  # at each move, or each leap
FEWEST_LEAPS = 16
TURNING = 0.9  # of the leaps; even returns with an autocorrelation of -0.8 turn less often

# The means all start from 0, so only their ratios are read.
BLEND = np.dtype(
    [
        ("mean_size", "f8"),  # this and the next: means over the moves that are not level
        ("mean_square", "f8"),
        ("last_leap", "f8"),  # leaps are the larger moves
        ("leaps", "f8"),
        ("turns", "f8"),  # leaps that went against the one before
    ]
)


@inline
def watch_move(blend: Record, move: float) -> None:
    """Sizes are weighted by themselves, so that the many small moves within each market count for little.

    It multiplies where it might branch, since no processor can foresee which moves leap.
    """
    rate = RATE * (move != 0)
    blend.mean_size = follow(blend.mean_size, abs(move), rate)
    blend.mean_square = follow(blend.mean_square, move * move, rate)
    leaps = 2 * abs(move) * blend.mean_size > blend.mean_square
    blend.leaps = follow(blend.leaps, 1.0, RATE * leaps)
    blend.turns = follow(blend.turns, move * blend.last_leap <= 0, RATE * leaps)
    blend.last_leap = follow(blend.last_leap, move, leaps)


@inline
def is_blend(blend: Record, spread_bps: float) -> bool:
    """One market's quote may flicker too, but by no more than its spread."""
    turns = blend.turns > TURNING * blend.leaps and blend.leaps > FEWEST_LEAPS * RATE
    return bool(turns and 1e4 * blend.mean_square > spread_bps * blend.mean_size)
