"""Weighs the models' opinions into `p_up`.

A logistic regression stacks the opinions. Bayes' rule then weighs the stack, the network alone and a coin,
starting mostly with the coin, so that on noise little is lost while the models find that out.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import clip, dot, follow, logit, sigmoid
from stream_engine.config.engine import Config
from stream_engine.models.least_squares import Fit, observe
from stream_engine.records.stage import Stage
from stream_engine.records.steps import OPINIONS, Steps, outcome_weight

NETWORK = OPINIONS.index("network")
COIN, ALONE, STACK = range(3)
FIRST_TRUST = (0.66, 0.17, 0.17)
SWITCH_RATE = 2e-4  # a sample: the chance that another expert has become the best
STACK_START, STACK_VARIANCE = (0.0, 1.0, 0.0, 0.0), (0.04, 0.2, 0.04, 0.1)  # in the order of OPINIONS
STACK_DRIFT = 1e-3  # of that variance, a sample
SUREST = 7.0  # log odds

FORECAST = np.dtype([("log_odds", "f8", len(OPINIONS)), ("chances", "f8", len(FIRST_TRUST))])


class MixerState(NamedTuple):
    forecasts: Array  # ring of the last `horizon`
    weights: Array
    covariance: Array
    trust: Array
    loudness: Array  # each opinion's mean size of log odds
    latest: Array  # opinions as the models gave them


class MixerSettings(NamedTuple):
    horizon: int
    sample_weight: float
    gain: Array


class Mixer(Stage[MixerState]):
    def __init__(self, config: Config) -> None:
        count = len(OPINIONS)
        blank = MixerState(
            np.zeros(config.horizon, FORECAST),
            np.array(STACK_START),
            np.diag(STACK_VARIANCE),
            np.array(FIRST_TRUST),
            np.zeros(count),
            np.full(count, np.nan),
        )
        settings = MixerSettings(config.horizon, outcome_weight(config.horizon), np.zeros(count))
        super().__init__(_advance, blank, settings)

    def shares(self, slot: int) -> dict[str, float]:
        """How much of the recent forecasts is each model's, and how much the coin's. They sum to 1."""
        coin = float(self.state.trust[slot, COIN])
        voices = np.abs(self._weights(slot)) * self.state.loudness[slot]
        total = voices.sum()
        shares = dict(zip(OPINIONS, (voices * ((1 - coin) / total if total else 0)).tolist(), strict=True))
        if shares["extra"] < 1e-12:
            del shares["extra"]
        return shares | {"coin": coin if total else 1.0}

    def explain(self, slot: int) -> dict[str, Any]:
        """Each model's latest opinion, its share, and the weight of its log odds in those of `p_up`."""
        opinions = zip(OPINIONS, self.state.latest[slot].tolist(), self._weights(slot).tolist(), strict=True)
        shares = self.shares(slot)
        return {
            name: {"p_up": None if np.isnan(p_up) else p_up, "weight": weight, "share": shares[name]}
            for name, p_up, weight in opinions
            if name in shares
        }

    def _weights(self, slot: int) -> Array:
        trust = self.state.trust[slot]
        weights: Array = trust[STACK] * self.state.weights[slot]
        weights[NETWORK] += trust[ALONE]
        return weights


@kernel
def _advance(steps: Steps, state: MixerState, settings: MixerSettings) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        slot = step.slot
        forecast = state.forecasts[slot, step.seq % settings.horizon]
        fit = Fit(state.weights[slot], state.covariance[slot], settings.gain)
        if step.outcome:
            _stack(fit, forecast.log_odds, step.outcome > 0, settings.sample_weight)
            _retrust(state.trust[slot], forecast, step.outcome > 0, settings.sample_weight)

        for j, opinion in enumerate((step.p_receptors, step.p_network, step.p_neighbours, step.p_extra)):
            state.latest[slot, j] = opinion
            forecast.log_odds[j] = 0.0 if np.isnan(opinion) else clip(logit(opinion), SUREST)
            state.loudness[slot, j] = follow(state.loudness[slot, j], abs(forecast.log_odds[j]), 1e-3)
        forecast.chances[COIN] = 0.5
        forecast.chances[ALONE] = step.p_network
        forecast.chances[STACK] = sigmoid(clip(dot(fit.weights, forecast.log_odds), SUREST))
        step.p_up = 0.5
        for expert in (ALONE, STACK):
            step.p_up += state.trust[slot, expert] * (forecast.chances[expert] - 0.5)


@inline
def _stack(fit: Fit, log_odds: Array, went_up: bool, weight: float) -> None:
    chance = sigmoid(dot(fit.weights, log_odds))
    observe(fit, log_odds, weight * max(chance * (1 - chance), 0.02), weight * (went_up - chance))
    for j in range(len(log_odds)):
        if fit.covariance[j, j] < STACK_VARIANCE[j]:
            fit.covariance[j, j] += weight * STACK_DRIFT * STACK_VARIANCE[j]


@inline
def _retrust(trust: Array, forecast: Record, went_up: bool, weight: float) -> None:
    total = 0.0
    for expert in range(len(FIRST_TRUST)):
        trust[expert] *= np.exp(-2 * weight * (forecast.chances[expert] - went_up) ** 2)
        total += trust[expert]
    for expert in range(len(FIRST_TRUST)):
        trust[expert] = follow(trust[expert] / total, FIRST_TRUST[expert], weight * SWITCH_RATE)
