"""Scores each signal when its outcome is known, in state that never grows."""

from typing import NamedTuple

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.evaluation.tallies import (
    BASE_RATE_GAIN,
    BASE_RATE_HITS,
    BINS,
    BLOCKS,
    CALLS,
    COLUMNS,
    FEWEST_STEPS,
    FORECASTS,
    GAIN,
    HITS,
    MOMENTUM_GAIN,
    MOMENTUM_HITS,
    P_UP_SUM,
    REVERSAL_GAIN,
    SCORED,
    SCORED_CALLS,
    SEPARATE,
    STEPS,
    UPS,
    Tallies,
    blank_tallies,
)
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

    def tallies(self, slot: int, horizon: int = 0) -> Tallies:
        """One symbol's state, not copied, without the blocks that are still unused."""
        state, record = self.state, self.state.record[slot, horizon]
        used = slot, horizon, slice(record["block"] + 1)
        return Tallies(
            record, state.pending[slot], state.blocks[used], state.starts[used], state.bins[slot, horizon]
        )

    def limits(self) -> Limits:
        signs = dict.fromkeys(["pending.last_change", "pending.direction"], SIGN)
        return signs | {"record.block": (0, BLOCKS - 1), "record.ts": ANY_NUMBER, "starts": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: Tallies, settings: ScoreSettings) -> None:
    horizons = piece.signals.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        for horizon in range(horizons):
            record = state.record[slot, horizon]
            if not 0 < state.blocks[slot, horizon, record.block, STEPS] < record.block_steps:
                blocks, starts = state.blocks[slot, horizon], state.starts[slot, horizon]
                _make_room(record, blocks, starts, settings.lanes[horizon], step.ts)
            block = state.blocks[slot, horizon, record.block]
            block[STEPS] += 1
            block[CALLS] += piece.signals[i, horizon].direction != 0

        for lesson in lessons_of(piece, step):
            if lesson.change and lesson.lane < horizons:
                record, past = state.record[slot, lesson.lane], state.pending[slot, lesson.place]
                block = state.blocks[slot, lesson.lane, record.block]
                _score(record, block, state.bins[slot, lesson.lane], past, lesson.change)
                block[SEPARATE] += 1 / lesson.overlap

        for horizon in range(horizons):
            record, signal, ticket = (
                state.record[slot, horizon],
                piece.signals[i, horizon],
                piece.tickets[i, horizon],
            )
            if ticket.afresh:
                _forget_skill(record, state.blocks[slot, horizon], state.bins[slot, horizon], step.seq)
            _watch_price(record, step)
            if ticket.place >= 0:
                _remember(state.pending[slot, ticket.place], record, signal, ticket.span)
            record.reason = signal.reason


@inline
def _make_room(record: Record, blocks: Array, starts: Array, lane: Record, ts: int) -> None:
    """Moves on from a full block. When all are full, neighbours merge and blocks double in length."""
    shortest = 2.0 * lane.length * record.block_steps / FEWEST_STEPS if lane.on_clock else 0.0
    if not blocks[record.block, STEPS]:
        starts[record.block] = ts
    elif abs(ts - starts[record.block]) >= shortest:
        record.block += 1
        if record.block == BLOCKS:
            for k in range(BLOCKS):
                starts[k] = starts[min(2 * k, BLOCKS - 1)]
                for column in range(COLUMNS):
                    merged = blocks[2 * k, column] + blocks[2 * k + 1, column] if 2 * k < BLOCKS else 0.0
                    blocks[k, column] = merged
            record.block //= 2
            record.block_steps *= 2
        starts[record.block] = ts


@inline
def _forget_skill(record: Record, blocks: Array, bins: Array, seq: int) -> None:
    """Skill at bounce says nothing of the mid. Steps and calls stay counted."""
    for block in range(BLOCKS):
        for column in range(SCORED, COLUMNS):
            blocks[block, column] = 0.0
    for tally in bins:
        tally[FORECASTS] = tally[P_UP_SUM] = tally[UPS] = 0.0
    record.scored = record.outcome_sum = record.momentum_sum = 0.0
    record.quoted_steps, record.steps_set_aside = 0, seq - 1


@inline
def _change(before: float, after: float) -> float:
    return float((after - before >= LEVEL * before) - (before - after >= LEVEL * before))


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
def _watch_price(record: Record, step: Record) -> None:
    if record.price:
        change = _change(record.price, step.price)
        record.last_change = change if change else record.last_change
    record.ts, record.price = step.ts, step.price
    record.quoted_steps += step.bid > 0


@inline
def _remember(place: Record, record: Record, signal: Record, span: float) -> None:
    share = 1 / (record.scored + PRIOR_HORIZONS * span)
    place.p_up, place.direction = signal.p_up, signal.direction
    place.base_rate_lean = record.outcome_sum * share
    place.momentum_lean = record.momentum_sum * share
    place.last_change = record.last_change
