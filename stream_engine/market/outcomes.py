"""Holds each step back for `horizon` steps, and then hands it to the models with its outcome."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, kernel
from stream_engine.compiled.maths import clip
from stream_engine.records.stage import Stage
from stream_engine.records.steps import FEATURE_COUNT, LEVEL, Steps

WAITING = np.dtype([("price", "f8"), ("head_start", "f4"), ("features", "f4", FEATURE_COUNT)], align=True)


class OutcomeState(NamedTuple):
    waiting: Array  # ring of the last `horizon` steps


class Outcomes(Stage[OutcomeState]):
    def __init__(self, horizon: int) -> None:
        super().__init__(_advance, OutcomeState(np.zeros(horizon, WAITING)), horizon)


@kernel
def _advance(steps: Steps, state: OutcomeState, horizon: int) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        past = state.waiting[step.slot, step.seq % horizon]
        step.teaches = step.unbroken >= horizon
        change = step.price / past.price - 1 if step.teaches else 0.0
        step.outcome = (change >= LEVEL) - (change <= -LEVEL)
        step.outcome_bps = clip(1e4 * change, 1e9) if step.outcome else 0.0

        step.past_head_start = past.head_start
        past.price, past.head_start = step.price, step.head_start
        for j in range(FEATURE_COUNT):
            steps.past_features[i, j] = past.features[j]
            past.features[j] = steps.features[i, j]
