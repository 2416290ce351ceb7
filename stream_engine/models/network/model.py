"""The network's opinion of each step."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.compiled.maths import sigmoid
from stream_engine.config.engine import Config
from stream_engine.market.features import FEATURE_NAMES
from stream_engine.models.model import Model
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    blank_network,
    learn,
    network_settings,
    output,
)
from stream_engine.records.lanes import Lanes, near_horizon
from stream_engine.records.stage import ByLane, ByStudy
from stream_engine.records.steps import Piece, lessons_of, step_count

DIMENSIONS = 2  # the nodes see only the last two returns: Gaussians blur in many dimensions
CARRY = 1.25  # some of an edge outlasts the shorter horizon


class State(NamedTuple):
    # A NetworkState for each lane.
    counts: ByLane
    centres: ByLane
    widths: ByLane
    births: ByLane
    weights: ByLane
    covariance: ByLane
    ridges: ByLane
    recent_terms: ByLane
    recent_points: ByLane
    recent_weights: ByLane
    recent_targets: ByLane
    head_starts: ByStudy


class Settings(NamedTuple):
    learning: NetworkSettings
    column: int
    carries: Array  # lane × lane: how much of the second's log odds the first starts from
    log_odds: Array  # scratch


class Network(Model[State]):
    """One network for each lane. A long horizon's corrects the head start that a shorter rung gives it."""

    first_weight, weight_variance = 1.0, 0.2

    def __init__(self, config: Config, column: int) -> None:
        lanes = Lanes(config)
        count, one = len(lanes.table), blank_network(config.network, DIMENSIONS, len(FEATURE_NAMES))
        blank = State._make(
            [*(np.stack([part] * count) for part in one), np.zeros(lanes.studies, np.float32)]
        )
        carries = np.zeros((count, count))
        for lane, horizon in enumerate(lanes.horizons):
            if near := near_horizon(horizon):
                # An edge that is spent early is diluted by the later noise, which grows as the root of time.
                rung = len(lanes.horizons) + lanes.rungs.index(near)
                carries[lane, rung] = CARRY * (near.length / horizon.length) ** 0.5
        learning = network_settings(config.network, len(one.weights), True)
        super().__init__(_advance, blank, Settings(learning, column, carries, np.zeros(count)))

    def size(self, slot: int, horizon: int = 0) -> int:
        return int(np.count_nonzero(self.state.widths[slot, horizon]))

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        own = (slot, horizon)
        centres, widths = self.state.centres[own].T.tolist(), self.state.widths[own].tolist()
        weights = self.state.weights[own].tolist()
        return {
            "nodes": [
                {"centre": dict(zip(FEATURE_NAMES, centre, strict=False)), "width": width, "weight": weight}
                for centre, width, weight in zip(centres, widths, weights, strict=False)
                if width
            ],
            "deleted": int(self.state.counts[own]["deleted"]),
            "linear_weights": dict(zip(FEATURE_NAMES, weights[len(widths) :], strict=False)),
        }


@kernel
def _advance(piece: Piece, state: State, settings: Settings) -> None:
    learning, column, carries, log_odds = settings
    for i in range(step_count(piece)):
        step = piece.steps[i]
        networks, head_starts = _networks(state, step.slot), state.head_starts[step.slot]
        for number, lesson in enumerate(lessons_of(piece, step), step.first_lesson):
            if lesson.outcome and lesson.study >= 0:
                inputs, target = piece.past_inputs[number], (lesson.outcome + 1) / 2
                learn(
                    networks,
                    lesson.lane,
                    learning,
                    inputs,
                    target,
                    head_starts[lesson.study],
                    lesson.study_weight,
                )
        for lane in range(len(log_odds) - 1, -1, -1):  # the rungs come last
            head_start = np.float32(0)
            for rung in range(lane + 1, len(log_odds)):
                head_start += np.float32(carries[lane, rung] * log_odds[rung])
            log_odds[lane] = head_start + output(networks, lane, learning, piece.inputs[i])
            if piece.tickets[i, lane].study >= 0:
                head_starts[piece.tickets[i, lane].study] = head_start
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, column] = sigmoid(log_odds[horizon])


@inline
def _networks(state: State, slot: int) -> NetworkState:
    return NetworkState(
        state.counts[slot],
        state.centres[slot],
        state.widths[slot],
        state.births[slot],
        state.weights[slot],
        state.covariance[slot],
        state.ridges[slot],
        state.recent_terms[slot],
        state.recent_points[slot],
        state.recent_weights[slot],
        state.recent_targets[slot],
    )
