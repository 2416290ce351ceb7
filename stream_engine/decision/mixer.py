"""Weighs the models' opinions into `p_up`.

A logistic regression stacks the opinions, and lets volatility and the spread scale the network's.
Bayes' rule then weighs the stack, the network alone and a coin, so that on
noise little is lost while the models find that out.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.compiled.lines import copy_lines, dot_lines, in_lines, whole_lines
from stream_engine.compiled.maths import clip, dot, fading, follow, logit, sigmoid
from stream_engine.config.engine import Config
from stream_engine.models.least_squares import Fit, observe, tangent
from stream_engine.records.lanes import Lanes
from stream_engine.records.signals import OPINIONS
from stream_engine.records.stage import ByLane, ByPlace, Stage
from stream_engine.records.steps import CONDITIONS, Piece, lessons_of, step_count

COIN, ALONE, STACK = range(3)
FIRST_TRUST = (0.4, 0.2, 0.4)
SWITCH_RATE = 1e-4  # a sample: the chance that another expert has become the best
STACK_DRIFT = 1e-4  # of a weight's prior variance, a sample
CONDITION_VARIANCE = 0.15
SUREST = 7.0  # log odds


class MixerState(NamedTuple):
    log_odds: ByPlace  # each model's, and then the network's times each condition
    chances: ByPlace  # each expert's
    weights: ByLane
    covariance: ByLane
    trust: ByLane
    mean_sizes: ByLane  # of each model's log odds
    latest: ByLane  # opinions as the models gave them
    latest_log_odds: ByLane


class MixerSettings(NamedTuple):
    published: tuple[int, ...]  # the columns of the opinions that a signal shows
    network: int
    variances: Array
    gain: Array  # scratch


class Mixer(Stage[MixerState]):
    def __init__(self, config: Config, models: Mapping[str, Any]) -> None:
        """`models` are in the order of their columns, and have the priors that `Model` declares."""
        self.names = list(models)
        lanes, count = Lanes(config), len(models)
        variances = np.array(
            [model.weight_variance for model in models.values()] + [CONDITION_VARIANCE] * CONDITIONS
        )
        each = (
            in_lines(np.array([model.first_weight for model in models.values()] + [0.0] * CONDITIONS)),
            in_lines(np.diag(variances)),
            np.array(FIRST_TRUST),
            np.zeros(count),
            np.full(count, np.nan),
            in_lines(0 * variances),
        )
        blank = MixerState(
            np.zeros((lanes.horizon_places, whole_lines(len(variances), float))),
            np.zeros((lanes.horizon_places, len(FIRST_TRUST))),
            *(np.stack([part] * len(lanes.horizons)) for part in each),
        )
        published = tuple(self.names.index(name.removeprefix("p_")) for name in OPINIONS)
        settings = MixerSettings(published, self.names.index("network"), variances, in_lines(0 * variances))
        super().__init__(_advance, blank, settings)

    def shares(self, slot: int, horizon: int = 0) -> dict[str, float]:
        """How much of the recent forecasts is each model's, and how much the coin's. They sum to 1."""
        coin = float(self.state.trust[slot, horizon, COIN])
        voices = np.abs(self._weights(slot, horizon)) * self.state.mean_sizes[slot, horizon]
        total = voices.sum()
        shares = dict(zip(self.names, (voices * ((1 - coin) / total if total else 0)).tolist(), strict=True))
        if shares["extra"] < 1e-12:
            del shares["extra"]
        return shares | {"coin": coin if total else 1.0}

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        """Each model's latest opinion, its share, and the weight of its log odds in those of `p_up`."""
        latest, weights = self.state.latest[slot, horizon].tolist(), self._weights(slot, horizon).tolist()
        shares = self.shares(slot, horizon)
        return {
            name: {"p_up": None if np.isnan(p_up) else p_up, "weight": weight, "share": shares[name]}
            for name, p_up, weight in zip(self.names, latest, weights, strict=True)
            if name in shares
        }

    def _weights(self, slot: int, horizon: int) -> Array:
        trust = self.state.trust[slot, horizon]
        weights: Array = trust[STACK] * self.state.weights[slot, horizon, : len(self.names)]
        weights[self.settings.network] += trust[ALONE]
        return weights


@kernel
def _advance(piece: Piece, state: MixerState, settings: MixerSettings) -> None:
    horizons = piece.signals.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        for lesson in lessons_of(piece, step):
            if lesson.outcome and lesson.lane < horizons:
                lane, place, went_up = lesson.lane, lesson.place, lesson.outcome > 0
                _retrust(state.trust[slot, lane], state.chances[slot, place], went_up, lesson.weight)
                if lesson.study >= 0:
                    used = len(settings.variances)
                    fit = Fit(used, state.weights[slot, lane], state.covariance[slot, lane], settings.gain)
                    _stack(fit, state.log_odds[slot, place], went_up, lesson.study_weight, settings.variances)

        for horizon in range(horizons):
            opinions, log_odds = piece.opinions[i, horizon], state.latest_log_odds[slot, horizon]
            sizes, trust = state.mean_sizes[slot, horizon], state.trust[slot, horizon]
            if piece.tickets[i, horizon].afresh:
                trust[COIN], trust[ALONE], trust[STACK] = FIRST_TRUST
            latest = state.latest[slot, horizon]
            for j in range(len(opinions)):
                if opinions[j] != latest[j]:  # many stand for several steps, and a logarithm is slow
                    log_odds[j] = 0.0 if np.isnan(opinions[j]) else clip(logit(opinions[j]), SUREST)
                latest[j], sizes[j] = opinions[j], follow(sizes[j], abs(log_odds[j]), 1e-3)
            for j in range(CONDITIONS):
                log_odds[len(opinions) + j] = step.conditions[j] * log_odds[settings.network]
            alone, stacked = (
                opinions[settings.network],
                sigmoid(clip(dot(state.weights[slot, horizon], log_odds), SUREST)),
            )

            signal, (receptors, network, neighbours) = piece.signals[i, horizon], settings.published
            signal.p_up = 0.5 + trust[ALONE] * (alone - 0.5) + trust[STACK] * (stacked - 0.5)
            signal.p_receptors, signal.p_network = opinions[receptors], opinions[network]
            signal.p_neighbours = opinions[neighbours]
            place = piece.tickets[i, horizon].place
            if piece.tickets[i, horizon].study >= 0:
                copy_lines(state.log_odds[slot, place], log_odds)
            if place >= 0:
                chances = state.chances[slot, place]
                chances[COIN], chances[ALONE], chances[STACK] = 0.5, alone, stacked


@inline
def _stack(fit: Fit, log_odds: Array, went_up: bool, weight: float, variances: Array) -> None:
    curvature, error = tangent(dot_lines(fit.weights, log_odds), went_up)
    observe(fit, log_odds, weight * curvature, weight * error)
    for j in range(len(variances)):
        if fit.covariance[j, j] < variances[j]:
            fit.covariance[j, j] += weight * STACK_DRIFT * variances[j]


@inline
def _retrust(trust: Array, chances: Array, went_up: bool, weight: float) -> None:
    total = 0.0
    for expert in range(len(FIRST_TRUST)):
        trust[expert] *= fading(2 * weight * (chances[expert] - went_up) ** 2)
        total += trust[expert]
    for expert in range(len(FIRST_TRUST)):
        trust[expert] = follow(trust[expert] / total, FIRST_TRUST[expert], weight * SWITCH_RATE)
