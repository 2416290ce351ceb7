"""The inputs from the user's own columns.

Each is a rank among earlier values, so that no unit, outlier or skew matters. A column gives three: of its
level, of its distance from its recent mean, and of its last change. The last two serve where it trends.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import clip, settling_rate
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN_INPUTS, first_column_input
from stream_engine.records.stage import ByColumn, Stage
from stream_engine.records.steps import Piece, step_count

SAMPLES = 128  # earlier values among which one is ranked
SAMPLE_EVERY = 13  # steps, once all places are filled
RECENT = 24.0  # steps in the recent mean
_LARGEST = 1e300
_KINDS = len(COLUMN_INPUTS)

COLUMN = np.dtype(
    [("value", "f8"), ("before", "f8"), ("mean", "f8"), ("steps", "i8"), ("known", "?")], align=True
)


class ColumnState(NamedTuple):
    columns: ByColumn
    samples: ByColumn


class Columns(Stage[ColumnState]):
    def __init__(self, config: Config) -> None:
        count = len(config.features)
        blank = ColumnState(np.zeros(count, COLUMN), np.zeros((count, _KINDS, SAMPLES)))
        super().__init__(_advance, blank, first_column_input(config))


@kernel
def _advance(piece: Piece, state: ColumnState, first: int) -> None:
    counts, steps, tick = piece.counts[0], step_count(piece), 0
    for i in range(steps + 1):  # the last round takes the ticks that made no step
        while tick < (piece.steps[i].tape_end if i < steps else counts.ticks):
            entry = piece.tape[tick]
            for j in range(counts.own_features if entry.taken else 0):
                column, value = state.columns[entry.slot, j], piece.own_features[tick, j]
                if not np.isnan(value):
                    column.value, column.known = clip(value, _LARGEST), True
            tick += 1
        for j in range(state.columns.shape[1] if i < steps else 0):
            slot = piece.steps[i].slot
            _describe(state.columns[slot, j], state.samples[slot, j], piece.inputs[i, first + j * _KINDS :])


@inline
def _describe(column: Record, samples: Array, inputs: Array) -> None:
    if not column.steps:
        column.before = column.mean = column.value
    values = (column.value, column.value - column.mean, column.value - column.before)
    for kind in range(_KINDS):
        inputs[kind] = _score(values[kind], samples[kind, : column.steps])
        if column.steps < SAMPLES:
            samples[kind, column.steps] = values[kind]
        elif column.steps % SAMPLE_EVERY == 0:
            samples[kind, column.steps // SAMPLE_EVERY % SAMPLES] = values[kind]
    if column.known:
        column.steps += 1
        column.before = column.value
        column.mean += settling_rate(column.steps, RECENT) * (column.value - column.mean)


@inline
def _score(value: float, samples: Array) -> float:
    """The rank from -1 to 1, with its tails drawn out so that a Gaussian column stays nearly straight."""
    excess = 0
    for i in range(len(samples)):
        excess += (samples[i] < value) - (samples[i] > value)
    rank = excess / (len(samples) + 1)
    return float(0.5 * rank / np.sqrt(1.25 - rank * rank))
