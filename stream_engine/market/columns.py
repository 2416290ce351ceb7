"""The inputs from the user's own columns.

Each is a rank among earlier values, so that no unit, outlier or skew matters. A column gives three: of its
level, of its distance from its recent mean, and of its last change. The last two serve where it trends.
"""

from typing import NamedTuple

import numpy as np

from stream_connectors.times.values import SECOND
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import NEVER, after, clip, settling_rate
from stream_engine.config.engine import Config
from stream_engine.market.clock import is_whole_second
from stream_engine.market.inputs import COLUMN_INPUTS, first_column_input
from stream_engine.records.stage import ANY_NUMBER, ByColumn, Limits, Stage
from stream_engine.records.steps import Piece, step_count

SAMPLES = 128  # earlier values among which one is ranked
SAMPLE_EVERY = 13  # steps, once all places are filled
RECENT = 24.0  # steps in the recent mean
_LARGEST = 1e300
_KINDS = len(COLUMN_INPUTS)

READING = np.dtype([("value", "f8"), ("ts", "i8")])
COLUMN = np.dtype(
    [
        ("before", "f8"),
        ("mean", "f8"),
        ("steps", "i8"),
        ("rounded", "i8"),  # 1 once rows without a price gave several values under one whole-second stamp
    ]
)
# Of a column's readings: the latest that the prices' time has reached, the first since, and the last of all.
REACHED, AWAITED, NEWEST = range(3)


class ColumnState(NamedTuple):
    columns: ByColumn
    readings: ByColumn
    samples: ByColumn


class Columns(Stage[ColumnState]):
    def __init__(self, config: Config) -> None:
        count = len(config.features)
        readings = np.full((count, NEWEST + 1), np.array((np.nan, -NEVER), READING))
        blank = ColumnState(np.zeros(count, COLUMN), readings, np.zeros((count, _KINDS, SAMPLES)))
        super().__init__(_advance, blank, first_column_input(config))

    def limits(self) -> Limits:
        return {"readings.ts": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: ColumnState, first: int) -> None:
    counts, steps, tick = piece.counts[0], step_count(piece), 0
    for i in range(steps + 1):  # the last round takes the ticks that made no step
        while tick < (piece.steps[i].tape_end if i < steps else counts.ticks):
            if piece.tape[tick].taken:
                _take(piece, tick, state)
            tick += 1
        for j in range(state.columns.shape[1] if i < steps else 0):
            slot = piece.steps[i].slot
            column, inputs = state.columns[slot, j], piece.inputs[i, first + j * _KINDS :]
            _describe(column, state.readings[slot, j, REACHED].value, state.samples[slot, j], inputs)


@inline
def _take(piece: Piece, i: int, state: ColumnState) -> None:
    """A value waits for a price of its time or later, or it would foretell what has already happened."""
    entry = piece.tape[i]
    for j in range(state.columns.shape[1]):
        readings = state.readings[entry.slot, j]
        reached, awaited, newest = readings[REACHED], readings[AWAITED], readings[NEWEST]
        if j < piece.counts[0].own_features and not np.isnan(piece.own_features[i, j]):
            column, ts = state.columns[entry.slot, j], piece.ticks[i].ts
            value = clip(piece.own_features[i, j], _LARGEST)
            if not entry.priced and is_whole_second(ts):
                column.rounded |= ts == newest.ts and value != newest.value
                ts = after(ts, column.rounded * SECOND)  # it may be from the very end of its second
            newest.value, newest.ts = value, ts
            if awaited.ts == reached.ts:
                readings[AWAITED] = newest
        if entry.priced:
            ahead = newest.ts > entry.ts
            if not ahead or awaited.ts <= entry.ts:
                readings[REACHED] = awaited if ahead else newest
                readings[AWAITED] = newest


@inline
def _describe(column: Record, value: float, samples: Array, inputs: Array) -> None:
    if np.isnan(value):
        inputs[0] = inputs[1] = inputs[2] = 0.0
        return
    if not column.steps:
        column.before = column.mean = value
    values = (value, value - column.mean, value - column.before)
    for kind in range(_KINDS):
        inputs[kind] = _score(values[kind], samples[kind, : column.steps])
        if column.steps < SAMPLES:
            samples[kind, column.steps] = values[kind]
        elif column.steps % SAMPLE_EVERY == 0:
            samples[kind, column.steps // SAMPLE_EVERY % SAMPLES] = values[kind]
    column.steps += 1
    column.before = value
    column.mean += settling_rate(column.steps, RECENT) * (value - column.mean)


@inline
def _score(value: float, samples: Array) -> float:
    """The rank from -1 to 1, with its tails drawn out so that a Gaussian column stays nearly straight."""
    excess = 0
    for i in range(len(samples)):
        excess += (samples[i] < value) - (samples[i] > value)
    rank = excess / (len(samples) + 1)
    return float(0.5 * rank / np.sqrt(1.25 - rank * rank))
