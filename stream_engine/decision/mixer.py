"""Weighs the models' opinions into one forecast."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import Array, kernel
from stream_engine.stage import Stage
from stream_engine.steps import Steps


class MixerState(NamedTuple):
    weights: Array


class Mixer(Stage[MixerState]):
    def __init__(self, config: Config) -> None:
        super().__init__(_advance, MixerState(np.zeros(4)), config.horizon)

    def shares(self, slot: int) -> dict[str, float]:
        return {"receptors": 0.0, "network": 1.0, "neighbours": 0.0, "coin": 0.0}

    def explain(self, slot: int) -> dict[str, Any]:
        return {}


@kernel
def _advance(steps: Steps, state: MixerState, horizon: int) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        step.p_up, step.p_move = step.p_network, 0.5
        step.expected_bps = 1e4 * (2 * step.p_up - 1) * step.volatility * np.sqrt(horizon)
