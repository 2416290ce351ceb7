"""What the network sees of each step."""

from typing import NamedTuple

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import Array, kernel
from stream_engine.maths import follow
from stream_engine.stage import Stage
from stream_engine.steps import FEATURE_COUNT, Steps

FEATURE_NAMES = tuple(f"trend_{i}" for i in range(FEATURE_COUNT))


class FeatureState(NamedTuple):
    trends: Array
    past: Array


class Features(Stage[FeatureState]):
    def __init__(self, config: Config) -> None:
        blank = FeatureState(np.zeros(8), np.zeros((config.horizon, FEATURE_COUNT), np.float32))
        super().__init__(_advance, blank, config.horizon)


@kernel
def _advance(steps: Steps, state: FeatureState, horizon: int) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        trends, past = state.trends[step.slot], state.past[step.slot, step.seq % horizon]
        for j in range(8):
            trends[j] = follow(trends[j], steps.returns[i, 0], 0.5**j)
            steps.features[i, j] = np.tanh(trends[j] * 2 ** (j / 2))
        steps.features[i, 8] = step.imbalance
        for j in range(FEATURE_COUNT):
            steps.past_features[i, j], past[j] = past[j], steps.features[i, j]
