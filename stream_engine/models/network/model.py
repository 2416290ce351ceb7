"""The network's opinion of each step."""

from typing import Any

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import kernel
from stream_engine.market.features import FEATURE_NAMES
from stream_engine.maths import sigmoid
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    blank_network,
    learn,
    network_settings,
    output,
)
from stream_engine.stage import Stage
from stream_engine.steps import FEATURE_COUNT, Steps, outcome_weight

DIMENSIONS = 2  # the nodes see only the last two returns: Gaussians blur in many dimensions


class Network(Stage[NetworkState]):
    def __init__(self, config: Config) -> None:
        blank = blank_network(config.network, DIMENSIONS, FEATURE_COUNT)
        weight = outcome_weight(config.horizon)
        super().__init__(_advance, blank, network_settings(config.network, len(blank.weights), weight, True))

    def size(self, slot: int) -> int:
        return int(np.count_nonzero(self.state.widths[slot]))

    def explain(self, slot: int) -> dict[str, Any]:
        centres, widths = self.state.centres[slot].T.tolist(), self.state.widths[slot].tolist()
        weights = self.state.weights[slot].tolist()
        return {
            "nodes": [
                {"centre": dict(zip(FEATURE_NAMES, centre, strict=False)), "width": width, "weight": weight}
                for centre, width, weight in zip(centres, widths, weights, strict=False)
                if width
            ],
            "deleted": int(self.state.counts[slot]["deleted"]),
            "linear_weights": dict(zip(FEATURE_NAMES, weights[len(widths) :], strict=False)),
        }


@kernel
def _advance(steps: Steps, state: NetworkState, settings: NetworkSettings) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        if step.outcome:
            learn(state, step.slot, settings, steps.past_features[i], (step.outcome + 1) / 2)
        step.p_network = sigmoid(output(state, step.slot, settings, steps.features[i]))
