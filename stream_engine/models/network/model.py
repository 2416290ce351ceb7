"""The network's opinion of each step."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import Array, kernel
from stream_engine.maths import dot, sigmoid
from stream_engine.stage import Stage
from stream_engine.steps import FEATURE_COUNT, Steps


class NetworkState(NamedTuple):
    weights: Array


class Network(Stage[NetworkState]):
    def __init__(self, config: Config) -> None:
        super().__init__(_advance, NetworkState(np.zeros(FEATURE_COUNT)), 0.02 / config.horizon)

    def size(self, slot: int) -> int:
        return 0

    def explain(self, slot: int) -> dict[str, Any]:
        return {"nodes": []}


@kernel
def _advance(steps: Steps, state: NetworkState, rate: float) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        weights = state.weights[step.slot]
        if step.outcome:
            error = (step.outcome > 0) - sigmoid(dot(weights, steps.past_features[i]))
            for j in range(FEATURE_COUNT):
                weights[j] += rate * error * steps.past_features[i, j]
        step.p_network = sigmoid(dot(weights, steps.features[i]))
