"""Makes a call only while the forecasts have proven skill, and this one is confident and covers its cost."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import follow, settling_rate
from stream_engine.config.engine import Config
from stream_engine.decision.evidence import PROOF, after_trial
from stream_engine.records.stage import Stage
from stream_engine.records.steps import BELOW_COST, CALL, LOW_CONFIDENCE, NO_SKILL, STEP, WARMING_UP, Steps

WARM_UP_TRIALS = 30
BASE_RATE_MEMORY = 2000.0  # trials

TEST = np.dtype(
    [
        ("against_coin", "f8"),
        ("against_base_rate", "f8"),
        ("trials", "i8"),
        ("lean", "f8"),  # the base rate of up, less 0.5
        ("forecast", "f8"),  # the one on trial
    ]
)


class GateState(NamedTuple):
    test: Array
    latest: Array  # the last step, for `explain`


class GateSettings(NamedTuple):
    horizon: int
    min_confidence: float
    cost_bps: float


class Gate(Stage[GateState]):
    def __init__(self, config: Config) -> None:
        settings = GateSettings(config.horizon, config.min_confidence, config.cost_bps)
        super().__init__(_advance, GateState(np.zeros((), TEST), np.zeros((), STEP)), settings)

    def latest(self, slot: int) -> Array:
        """The symbol's last step, if it has made one."""
        last = self.state.latest[slot : slot + 1]
        return last[last["seq"] > 0]


@kernel
def _advance(steps: Steps, state: GateState, settings: GateSettings) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        test = state.test[step.slot]
        if (step.seq - 1) % settings.horizon == 0:  # one trial ends as the next begins
            if step.outcome:
                _judge(test, step.outcome > 0)
            test.forecast = step.p_up
        lean = 1 if step.p_up > 0.5 else -1
        step.reason = _reason(test, step, lean, settings)
        step.direction = lean if step.reason == CALL else 0
        state.latest[step.slot] = step


@inline
def _judge(test: Record, went_up: bool) -> None:
    test.trials += 1
    test.against_coin = after_trial(test.against_coin, test.trials, test.forecast, 0.5, went_up)
    test.against_base_rate = after_trial(
        test.against_base_rate, test.trials, test.forecast, 0.5 + test.lean, went_up
    )
    test.lean = follow(test.lean, went_up - 0.5, settling_rate(test.trials + 2, BASE_RATE_MEMORY))


@inline
def _reason(test: Record, step: Record, lean: int, settings: GateSettings) -> int:
    if test.trials < WARM_UP_TRIALS:
        return WARMING_UP
    if min(test.against_coin, test.against_base_rate) < PROOF:
        return NO_SKILL
    if step.p_up == 0.5 or max(step.p_up, 1 - step.p_up) < settings.min_confidence:
        return LOW_CONFIDENCE
    if lean * step.expected_bps < settings.cost_bps:
        return BELOW_COST
    return CALL
