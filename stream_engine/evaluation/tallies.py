"""What the scorekeeper holds for each symbol: all that a scorecard is worked out from."""

from typing import NamedTuple

import numpy as np

from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ByLane, ByPlace

BLOCKS = 128
FEWEST_STEPS = 16  # in a block
BINS = 200  # of p_up; narrow, because most markets keep it within a few hundredths of a half

# Columns of a block: sums over a run of consecutive steps. A gain is 1 - (p_up - outcome)² / 0.25.
COLUMNS = 17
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
    SEPARATE,  # the scored outcomes, each counted as the share of a horizon that it stands for
) = range(COLUMNS)

# Columns of a bin.
FORECASTS, P_UP_SUM, UPS = range(3)

RECORD = np.dtype(
    [
        ("block", "i8"),  # the one being filled
        ("block_steps", "i8"),
        ("block_start", "i8"),
        ("direction", "i8"),  # of the last step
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
    record: ByLane  # RECORD
    pending: ByPlace
    blocks: ByLane  # BLOCKS × COLUMNS, the whole history in order
    bins: ByLane  # BINS × 3


def blank_tallies(lanes: Lanes) -> Tallies:
    count = len(lanes.horizons)
    record = np.zeros(count, RECORD)
    # Only neighbouring blocks may share an outcome.
    record["block_steps"] = [
        max(0 if each.on_clock else 2 * each.length, FEWEST_STEPS) for each in lanes.horizons
    ]
    pending = np.zeros(lanes.horizon_places, PENDING)
    return Tallies(record, pending, np.zeros((count, BLOCKS, COLUMNS)), np.zeros((count, BINS, 3)))
