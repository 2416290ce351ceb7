"""What the scorekeeper holds for each symbol: all that a scorecard is worked out from."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array

BLOCKS = 128
BINS = 200  # of p_up; narrow, because most markets keep it within a few hundredths of a half

# Columns of a block: sums over a run of consecutive steps. A gain is 1 - (p_up - outcome)² / 0.25.
COLUMNS = 16
(
    STEPS,
    CALLS,
    SCORED,  # steps whose outcome is known and not level
    GAIN,
    BASE_RATE_GAIN,
    MOMENTUM_GAIN,
    REVERSAL_GAIN,
    SCORED_CALLS,
    HITS,
    BASE_RATE_HITS,  # this and the next: on the steps that the engine called
    MOMENTUM_HITS,
    TRIPS,  # calls that have been entered and left
    MOVE_BPS,
    SPREAD_BPS,
    UNQUOTED_TRIPS,  # a half for each entry or exit without a quote
    BROKEN_TRIPS,
) = range(COLUMNS)

# Columns of a bin.
FORECASTS, P_UP_SUM, UPS = range(3)

RECORD = np.dtype(
    [
        ("block", "i8"),  # the one being filled
        ("block_steps", "i8"),
        ("newest", "i8"),  # place in the ring
        ("price", "f8"),
        ("reason", "i8"),
        ("quoted_steps", "i8"),
        # The baselines.
        ("last_change", "f8"),  # sign of the last price change
        ("scored", "f8"),
        ("outcome_sum", "f8"),
        ("momentum_sum", "f8"),
        # Moves without quotes that are not level, for an estimate of the spread.
        ("last_move", "f8"),
        ("moves", "f8"),
        ("size_sum", "f8"),
        ("square_sum", "f8"),
        ("product_sum", "f8"),  # of each with the one before
    ],
    align=True,
)

# A step that waits for its outcome. A lean is 2 · probability - 1.
PENDING = np.dtype(
    [
        ("price", "f8"),
        ("p_up", "f8"),
        ("half_spread_bps", "f4"),  # NaN without a quote
        ("base_rate_lean", "f4"),
        ("momentum_lean", "f4"),  # towards the last change going on
        ("last_change", "i1"),
        ("direction", "i1"),
        ("entered", "i1"),  # the call of the step before, which is entered at this one
    ],
    align=True,
)


class Tallies(NamedTuple):
    record: Array  # RECORD
    pending: Array  # ring of the last `horizon` steps
    blocks: Array  # BLOCKS × COLUMNS, the whole history in order
    bins: Array  # BINS × 3


def blank_tallies(horizon: int) -> Tallies:
    record = np.zeros((), RECORD)
    record["block_steps"] = max(2 * horizon, 16)  # so that only neighbouring blocks share an outcome
    return Tallies(record, np.zeros(horizon, PENDING), np.zeros((BLOCKS, COLUMNS)), np.zeros((BINS, 3)))
