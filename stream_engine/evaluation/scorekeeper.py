"""Abstains until the model is written."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import Array, kernel
from stream_engine.stage import Stage
from stream_engine.steps import Steps


class State(NamedTuple):
    unused: Array


class Scorekeeper(Stage[State]):
    def __init__(self, config: Config) -> None:
        super().__init__(_advance, State(np.zeros(1)), 0)

    def scorecard(self, symbols: Any, shares: Any) -> dict[str, Any]:
        return {}


@kernel
def _advance(steps: Steps, state: State, settings: int) -> None:
    for i in range(len(steps.rows)):
        pass
