"""Notices two markets' quotes under one symbol, between which the mid leaps back and forth.

Each leap back is easy to foresee, but nobody can buy in one market and sell that in the other.
"""

import numpy as np

from stream_engine.compiled.kernel import Record, inline
from stream_engine.compiled.maths import follow, settling_rate, sign

MEMORY = 256.0  # moves, or leaps
FEWEST_LEAPS = 16
TURNING = 0.9  # of the leaps; even returns with an autocorrelation of -0.8 turn less often

BLEND = np.dtype(
    [
        ("moves", "i8"),  # this and the next two: of those that are not level
        ("mean_size", "f8"),
        ("mean_square", "f8"),
        ("leaps", "i8"),  # the larger moves
        ("last_leap", "f8"),
        ("turning", "f8"),  # the share of leaps that went against the one before
    ]
)


@inline
def watch_move(blend: Record, move: float) -> None:
    """Sizes are weighted by themselves, so that the many small moves within each market count for little."""
    blend.moves += 1
    rate = settling_rate(blend.moves, MEMORY)
    blend.mean_size = follow(blend.mean_size, abs(move), rate)
    blend.mean_square = follow(blend.mean_square, move * move, rate)
    if 2 * abs(move) * blend.mean_size > blend.mean_square:
        blend.leaps += 1
        turns = move * blend.last_leap <= 0
        blend.turning = follow(blend.turning, turns, settling_rate(blend.leaps, MEMORY))
        blend.last_leap = sign(move)


@inline
def is_blend(blend: Record, spread_bps: float) -> bool:
    """One market's quote may flicker too, but by no more than its spread."""
    turns = blend.turning > TURNING and blend.leaps >= FEWEST_LEAPS
    return bool(turns and 1e4 * blend.mean_square > spread_bps * blend.mean_size)
