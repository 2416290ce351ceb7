"""The last stage: scores each signal when its outcome is known, in state that never grows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.evaluation.scorecard import Card, make_card
from stream_engine.evaluation.tallies import (
    BASE_RATE_GAIN,
    BASE_RATE_HITS,
    BINS,
    BLOCKS,
    BROKEN_TRIPS,
    CALLS,
    COLUMNS,
    FEWEST_STEPS,
    FORECASTS,
    GAIN,
    HITS,
    MOMENTUM_GAIN,
    MOMENTUM_HITS,
    MOVE_BPS,
    P_UP_SUM,
    REVERSAL_GAIN,
    SCORED,
    SCORED_CALLS,
    SEPARATE,
    SPREAD_BPS,
    STEPS,
    TRIPS,
    UNQUOTED_TRIPS,
    UPS,
    Tallies,
    blank_tallies,
)
from stream_engine.market.queue import WIDEST_JUMP
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ANY_NUMBER, SIGN, Limits, Stage
from stream_engine.records.steps import LEVEL, Piece, lessons_of, step_count

PRIOR_HORIZONS = 16  # the baselines start as if they had seen this many separate, evenly split outcomes


class ScoreSettings(NamedTuple):
    lanes: Array


class Scorekeeper(Stage[Tallies]):
    def __init__(self, config: Config) -> None:
        lanes = Lanes(config)
        super().__init__(_advance, blank_tallies(lanes), ScoreSettings(lanes.table))
        self._config = config

    def card(self, slot: int, horizon: int, shares: Mapping[str, float]) -> Card:
        """One symbol's verdict and figures at one horizon, as plain values."""
        return make_card(self.tallies(slot, horizon), shares, self._config, self._config.horizons[horizon])

    def tallies(self, slot: int, horizon: int = 0) -> Tallies:
        """One symbol's state, not copied, without the blocks that are still unused."""
        record, pending, blocks, bins = (part[slot] for part in self.state)
        return Tallies(
            record[horizon], pending, blocks[horizon, : record[horizon]["block"] + 1], bins[horizon]
        )

    def limits(self) -> Limits:
        signs = ["record.direction", "pending.last_change", "pending.direction", "pending.entered"]
        return dict.fromkeys(signs, SIGN) | {
            "record.block": (0, BLOCKS - 1),
            "record.block_start": ANY_NUMBER,
        }


@kernel
def _advance(piece: Piece, state: Tallies, settings: ScoreSettings) -> None:
    horizons = piece.signals.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot, half_spread = step.slot, _half_spread_bps(step)
        for horizon in range(horizons):
            record = state.record[slot, horizon]
            _make_room(record, state.blocks[slot, horizon], settings.lanes[horizon], step.ts)
            block = state.blocks[slot, horizon, record.block]
            block[STEPS] += 1
            block[CALLS] += piece.signals[i, horizon].direction != 0

        for lesson in lessons_of(piece, step):
            if lesson.lane < horizons:
                record, past = state.record[slot, lesson.lane], state.pending[slot, lesson.place]
                block = state.blocks[slot, lesson.lane, record.block]
                if lesson.change:
                    _score(record, block, state.bins[slot, lesson.lane], past, lesson.change)
                    block[SEPARATE] += 1 / lesson.overlap
                if past.entered:
                    _leave(block, past, step, lesson.teaches, half_spread)

        for horizon in range(horizons):
            record, signal, ticket = (
                state.record[slot, horizon],
                piece.signals[i, horizon],
                piece.tickets[i, horizon],
            )
            _watch_price(record, step)
            if ticket.place >= 0:
                pending = state.pending[slot, ticket.place]
                _remember(pending, record, signal, ticket.span)
                pending.entered, pending.half_spread_bps = record.direction, half_spread
            record.direction, record.reason = signal.direction, signal.reason


@inline
def _make_room(record: Record, blocks: Array, lane: Record, ts: int) -> None:
    """Moves on from a full block. When all are full, neighbours merge and blocks double in length."""
    shortest = 2.0 * lane.length * record.block_steps / FEWEST_STEPS if lane.on_clock else 0.0
    if not blocks[record.block, STEPS]:
        record.block_start = ts
    elif blocks[record.block, STEPS] >= record.block_steps and abs(ts - record.block_start) >= shortest:
        record.block += 1
        record.block_start = ts
        if record.block == BLOCKS:
            for k in range(BLOCKS):
                for column in range(COLUMNS):
                    merged = blocks[2 * k, column] + blocks[2 * k + 1, column] if 2 * k < BLOCKS else 0.0
                    blocks[k, column] = merged
            record.block //= 2
            record.block_steps *= 2


@inline
def _change(before: float, after: float) -> float:
    return float((after - before >= LEVEL * before) - (before - after >= LEVEL * before))


@inline
def _half_spread_bps(step: Record) -> float:
    """NaN without a quote. A crossed quote pays nobody."""
    return 0.0 if step.ask < step.bid else float(5e3 * (step.ask - step.bid) / step.price)


@inline
def _gain(lean: float, outcome: float) -> float:
    return 1 - (lean - outcome) * (lean - outcome)


@inline
def _score(record: Record, block: Array, bins: Array, past: Record, outcome: float) -> None:
    went_on = outcome * past.last_change
    block[SCORED] += 1
    block[GAIN] += _gain(2 * past.p_up - 1, outcome)
    block[BASE_RATE_GAIN] += _gain(past.base_rate_lean, outcome)
    block[MOMENTUM_GAIN] += _gain(max(past.momentum_lean, 0.0) * past.last_change, outcome)
    block[REVERSAL_GAIN] += _gain(min(past.momentum_lean, 0.0) * past.last_change, outcome)
    if past.direction:
        block[SCORED_CALLS] += 1
        block[HITS] += past.direction == outcome
        block[BASE_RATE_HITS] += (past.base_rate_lean >= 0) == (outcome > 0)
        block[MOMENTUM_HITS] += (1 + went_on) / 2
    record.scored += 1
    record.outcome_sum += outcome
    record.momentum_sum += went_on

    tally = bins[max(0, min(int(past.p_up * BINS), BINS - 1))]
    tally[FORECASTS] += 1
    tally[P_UP_SUM] += past.p_up
    tally[UPS] += outcome > 0


@inline
def _leave(block: Array, entry: Record, step: Record, unbroken: bool, half_spread: float) -> None:
    """Ends a round trip that began at `entry`, one step after its call."""
    growth = step.price / entry.price
    if not unbroken and not 1 / WIDEST_JUMP < growth < WIDEST_JUMP:
        block[BROKEN_TRIPS] += 1
        return
    block[TRIPS] += 1
    block[MOVE_BPS] += 1e4 * entry.entered * (growth - 1)
    _cross(block, entry.half_spread_bps)
    _cross(block, half_spread * growth)


@inline
def _cross(block: Array, half_spread: float) -> None:
    if np.isnan(half_spread):
        block[UNQUOTED_TRIPS] += 0.5
    else:
        block[SPREAD_BPS] += half_spread


@inline
def _watch_price(record: Record, step: Record) -> None:
    if record.price:
        change = _change(record.price, step.price)
        record.last_change = change if change else record.last_change
    record.price = step.price
    if not np.isnan(step.bid):
        record.quoted_steps += 1
    elif step.move:
        record.moves += 1
        record.size_sum += abs(step.move)
        record.square_sum += step.move * step.move
        record.product_sum += step.move * record.last_move
        record.last_move = step.move


@inline
def _remember(place: Record, record: Record, signal: Record, span: float) -> None:
    share = 1 / (record.scored + PRIOR_HORIZONS * span)
    place.price, place.p_up, place.direction = signal.price, signal.p_up, signal.direction
    place.base_rate_lean = record.outcome_sum * share
    place.momentum_lean = record.momentum_sum * share
    place.last_change = record.last_change
