"""Makes a call only while the forecasts have proven skill, and this one is confident and covers its costs."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import after, follow, settling_rate
from stream_engine.config.engine import Config
from stream_engine.decision.evidence import PROOF, after_trial
from stream_engine.records.lanes import Lanes
from stream_engine.records.signals import (
    BELOW_COST,
    CALL,
    LOW_CONFIDENCE,
    NO_SKILL,
    REASONS,
    SIGNAL,
    STALE,
    WARMING_UP,
)
from stream_engine.records.stage import ANY_NUMBER, SIGN, ByLane, ByPlace, Limits, Stage
from stream_engine.records.steps import Piece, lessons_of, step_count

WARM_UP_TRIALS = 30
BASE_RATE_MEMORY = 2000.0  # trials
FIRST_SPACING = 1e9  # stands in for a symbol's pace until it has one

TEST = np.dtype(
    [
        ("against_coin", "f8"),
        ("against_base_rate", "f8"),
        ("trials", "i8"),
        ("lean", "f8"),  # the base rate of up, less 0.5
    ]
)


class GateState(NamedTuple):
    test: ByLane
    forecasts: ByPlace
    latest: ByLane  # signals, for `explain`


class GateSettings(NamedTuple):
    lanes: Array
    proof: float
    min_confidence: float
    cost_bps: float


class Gate(Stage[GateState]):
    def __init__(self, config: Config) -> None:
        lanes, count = Lanes(config), len(config.horizons)
        blank = GateState(np.zeros(count, TEST), np.zeros(lanes.horizon_places), np.zeros(count, SIGNAL))
        # The horizons share the symbol's 1% chance of a false call.
        settings = GateSettings(
            lanes.table, PROOF * count, float(config.min_confidence), float(config.cost_bps)
        )
        super().__init__(_advance, blank, settings)

    def latest(self, slot: int) -> Array:
        """The symbol's last signal for each horizon that has had one."""
        last: Array = self.state.latest[slot].copy()
        last["slot"], last["horizon"] = slot, range(len(last))  # either may have moved since
        return last[last["seq"] > 0]

    def limits(self) -> Limits:
        times = dict.fromkeys(["latest.ts", "latest.expires"], ANY_NUMBER)
        return times | {"latest.direction": SIGN, "latest.reason": (0, len(REASONS) - 1)}


@kernel
def _advance(piece: Piece, state: GateState, settings: GateSettings) -> None:
    horizons = piece.signals.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        for lesson in lessons_of(piece, step):
            if lesson.is_trial and lesson.outcome and lesson.lane < horizons:
                forecast = state.forecasts[slot, lesson.place]
                _judge(state.test[slot, lesson.lane], forecast, lesson.outcome > 0, settings.proof)

        for horizon in range(horizons):
            signal, place = piece.signals[i, horizon], piece.tickets[i, horizon].place
            signal.slot, signal.seq, signal.ts, signal.price = slot, step.seq, step.ts, step.price
            signal.horizon, signal.expires = horizon, _expiry(step, settings.lanes[horizon])
            if piece.tickets[i, horizon].afresh:
                test = state.test[slot, horizon]
                test.against_coin, test.against_base_rate, test.trials = 0.0, 0.0, 0
            lean = 1 if signal.p_up > 0.5 else -1
            signal.reason = (
                STALE
                if step.stale
                else _reason(state.test[slot, horizon], signal, lean, step.spread_bps, settings)
            )
            signal.direction = lean if signal.reason == CALL else 0
            state.latest[slot, horizon] = signal
            if place >= 0:
                state.forecasts[slot, place] = signal.p_up


@inline
def _judge(test: Record, forecast: float, went_up: bool, proof: float) -> None:
    test.trials += 1
    test.against_coin = after_trial(test.against_coin, test.trials, forecast, 0.5, went_up, proof)
    test.against_base_rate = after_trial(
        test.against_base_rate, test.trials, forecast, 0.5 + test.lean, went_up, proof
    )
    test.lean = follow(test.lean, went_up - 0.5, settling_rate(test.trials + 2, BASE_RATE_MEMORY))


@inline
def _expiry(step: Record, lane: Record) -> int:
    """A horizon in steps lasts as long as the symbol's recent pace says, in whole microseconds."""
    estimate = lane.length * (step.spacing if step.spacing > 1 else FIRST_SPACING)
    lasts = lane.length if lane.on_clock else 1000 * max(int(min(estimate, 1e18) / 1000 + 0.5), 1)
    return after(step.ts, lasts)


@inline
def _reason(test: Record, signal: Record, lean: int, spread_bps: float, settings: GateSettings) -> int:
    if test.trials < WARM_UP_TRIALS:
        return WARMING_UP
    if not min(test.against_coin, test.against_base_rate) >= settings.proof:
        return NO_SKILL
    if signal.p_up == 0.5 or not max(signal.p_up, 1 - signal.p_up) >= settings.min_confidence:
        return LOW_CONFIDENCE
    if not lean * signal.expected_bps > spread_bps + settings.cost_bps:
        return BELOW_COST
    return CALL
