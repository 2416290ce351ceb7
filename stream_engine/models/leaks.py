"""How much skill each of the user's columns has by itself. With too much, it probably holds the future."""

from typing import Annotated, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.compiled.maths import sign
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN_INPUTS, first_column_input
from stream_engine.records.stage import ByColumn, Stage
from stream_engine.records.steps import Piece, lessons_of, step_count

IMPLAUSIBLE = 0.4  # the exact move to come has about 0.65 by this measure
ENOUGH = 50.0  # outcomes that do not overlap
_KINDS = len(COLUMN_INPUTS)
WEIGHT, X, Y, XX, XY = range(5)


class LeakState(NamedTuple):
    # Sums for the correlation of each column's inputs with the outcome, and with the very next move.
    by_horizon: Annotated[Array, "lane", "column"]
    by_next_move: ByColumn
    before: ByColumn  # the last step's inputs


class Leaks(Stage[LeakState]):
    def __init__(self, config: Config) -> None:
        self._names, shape = config.features, (len(config.features), _KINDS)
        blank = LeakState(np.zeros((len(config.horizons), *shape, 5)), np.zeros((*shape, 5)), np.zeros(shape))
        super().__init__(_advance, blank, first_column_input(config))

    def skills(self, slot: int, horizon: int) -> dict[str, float]:
        """Each column's best squared correlation, which is the skill of a straight line through it."""
        sums = np.moveaxis(
            np.stack([self.state.by_horizon[slot, horizon], self.state.by_next_move[slot]]), -1, 0
        )
        _, x, y, xx, xy = sums / np.maximum(sums[WEIGHT], 1e-9)
        squares = (xy - x * y) ** 2 / np.maximum((xx - x * x) * (1 - y * y), 1e-9)
        best = np.where(sums[WEIGHT] >= ENOUGH, squares, 0).max(axis=(0, 2))
        return dict(zip(self._names, best.tolist(), strict=True))

    def notes(self, slot: int, horizon: int) -> list[str]:
        """For the card."""
        return [
            f"The feature {name!r} is a likely leak: alone it has a skill of {skill:.0%}. "
            "Check that each value was known at its row's time."
            for name, skill in self.skills(slot, horizon).items()
            if skill > IMPLAUSIBLE
        ]


@kernel
def _advance(piece: Piece, state: LeakState, first: int) -> None:
    for i in range(step_count(piece)):
        step = piece.steps[i]
        before = state.before[step.slot]
        for column in range(len(before)):
            for kind in range(_KINDS):
                index = first + column * _KINDS + kind
                for number, lesson in enumerate(lessons_of(piece, step), step.first_lesson):
                    if lesson.outcome and lesson.study >= 0 and lesson.lane < state.by_horizon.shape[1]:
                        sums = state.by_horizon[step.slot, lesson.lane, column, kind]
                        _note(
                            sums, piece.past_inputs[number, index], lesson.outcome, 1 / lesson.study_overlap
                        )
                if step.move:
                    _note(
                        state.by_next_move[step.slot, column, kind],
                        before[column, kind],
                        sign(step.move),
                        1.0,
                    )
                before[column, kind] = piece.inputs[i, index]


@inline
def _note(sums: Array, x: float, y: float, weight: float) -> None:
    sums[WEIGHT] += weight
    sums[X] += weight * x
    sums[Y] += weight * y
    sums[XX] += weight * x * x
    sums[XY] += weight * x * y
