"""A whole fourth model: it learns how often the last move went on."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import kernel
from stream_engine.models.model import Model
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ByLane, ByPlace
from stream_engine.records.steps import lessons_of, step_count


class State(NamedTuple):
    signs: ByPlace
    going_on: ByLane


class LastMove(Model):
    def __init__(self, config, column):
        lanes = Lanes(config)
        super().__init__(_advance, State(np.zeros(lanes.places), np.zeros(len(lanes.table))), column)


@kernel
def _advance(piece, state, column):
    for i in range(step_count(piece)):
        step = piece.steps[i]
        signs, going_on = state.signs[step.slot], state.going_on[step.slot]
        for lesson in lessons_of(piece, step):
            going_on[lesson.lane] += 0.01 * (lesson.outcome * signs[lesson.place] - going_on[lesson.lane])
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, column] = 0.5 + 0.5 * going_on[horizon] * np.sign(step.move)
            if piece.tickets[i, horizon].place >= 0:
                signs[piece.tickets[i, horizon].place] = np.sign(step.move)
