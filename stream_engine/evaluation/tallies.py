"""What the scorekeeper holds for each symbol: the record of its skill."""

from typing import NamedTuple

import numpy as np

from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ByLane, ByPlace

BLOCKS = 128
FEWEST_STEPS = 16  # in a block
BINS = 200  # of p_up; narrow, because most markets keep it within a few hundredths of a half

# Columns of a block: sums over a run of consecutive steps. A gain is 1 - (p_up - outcome)² / 0.25.
COLUMNS = 12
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
    SEPARATE,  # the scored outcomes, each counted as the share of a horizon that it stands for
) = range(COLUMNS)

# Columns of a bin.
FORECASTS, P_UP_SUM, UPS = range(3)

RECORD = np.dtype(
    [
        ("block", "i8"),  # the one being filled
        ("block_steps", "i8"),
        ("ts", "i8"),  # this and the next two: of the last step
        ("price", "f8"),
        ("reason", "i8"),
        ("quoted_steps", "i8"),
        ("steps_set_aside", "i8"),  # before quotes began, if their skill may have been bounce
        # The baselines.
        ("last_change", "f8"),  # sign of the last price change
        ("scored", "f8"),
        ("outcome_sum", "f8"),
        ("momentum_sum", "f8"),
    ],
    align=True,
)

# A step that waits for its outcome. A lean is 2 · probability - 1.
PENDING = np.dtype(
    [
        ("p_up", "f8"),
        ("base_rate_lean", "f4"),
        ("momentum_lean", "f4"),  # towards the last change going on
        ("last_change", "i1"),
        ("direction", "i1"),
    ],
    align=True,
)


class Tallies(NamedTuple):
    record: ByLane  # RECORD
    pending: ByPlace
    blocks: ByLane  # BLOCKS × COLUMNS, the whole history in order
    starts: ByLane  # the time of each block's first step
    bins: ByLane  # BINS × 3


def blank_tallies(lanes: Lanes) -> Tallies:
    count = len(lanes.horizons)
    record = np.zeros(count, RECORD)
    # Only neighbouring blocks may share an outcome.
    record["block_steps"] = [
        max(0 if each.on_clock else 2 * each.length, FEWEST_STEPS) for each in lanes.horizons
    ]
    pending = np.zeros(lanes.horizon_places, PENDING)
    blocks, starts = np.zeros((count, BLOCKS, COLUMNS)), np.zeros((count, BLOCKS), np.int64)
    return Tallies(record, pending, blocks, starts, np.zeros((count, BINS, 3)))
