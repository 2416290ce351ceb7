"""The network's opinion of each step."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import kernel
from stream_engine.compiled.maths import sigmoid
from stream_engine.config.engine import Config
from stream_engine.market.features import FEATURE_NAMES
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    blank_network,
    learn,
    network_settings,
    output,
)
from stream_engine.records.stage import Stage
from stream_engine.records.steps import FEATURE_COUNT, Steps, outcome_weight

DIMENSIONS = 2  # the nodes see only the last two returns: Gaussians blur in many dimensions
CARRY = 1.25  # some of an edge outlasts the shorter horizon
LONG_HORIZON = 20


class Settings(NamedTuple):
    learning: NetworkSettings
    carry: float  # of the log odds, into the head start


def near_horizon(horizon: int) -> int | None:
    """A long horizon has few outcomes that do not overlap, so a second network learns from a shorter one."""
    return round(horizon**0.5) if horizon >= LONG_HORIZON else None


class Network(Stage[NetworkState]):
    """Forecasts `horizon` steps ahead, and hands that on as a head start for the engine's own horizon."""

    def __init__(self, config: Config, horizon: int) -> None:
        blank = blank_network(config.network, DIMENSIONS, FEATURE_COUNT)
        learning = network_settings(config.network, len(blank.weights), outcome_weight(horizon), True)
        # An edge that is spent early is diluted by the later noise, which grows as the root of time.
        super().__init__(_advance, blank, Settings(learning, CARRY * (horizon / config.horizon) ** 0.5))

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
def _advance(steps: Steps, state: NetworkState, settings: Settings) -> None:
    learning, carry = settings
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        if step.outcome:
            learn(
                state,
                step.slot,
                learning,
                steps.past_features[i],
                (step.outcome + 1) / 2,
                step.past_head_start,
            )
        log_odds = step.head_start + output(state, step.slot, learning, steps.features[i])
        step.p_network, step.head_start = sigmoid(log_odds), carry * log_odds
