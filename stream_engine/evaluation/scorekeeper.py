"""The last stage: scores each signal when its outcome is known, in state that never grows."""

from collections.abc import Callable, Mapping, Sequence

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
    SPREAD_BPS,
    STEPS,
    TRIPS,
    UNQUOTED_TRIPS,
    UPS,
    Tallies,
    blank_tallies,
)
from stream_engine.records.stage import Stage
from stream_engine.records.steps import LEVEL, Steps

Shares = Callable[[int], Mapping[str, float]]

PRIOR_HORIZONS = 16  # the baselines start as if they had seen this many separate, evenly split outcomes
WIDEST_JUMP = 1.25  # a jump by more than this factor is a split or a bad print; a smaller one is money


class Scorekeeper(Stage[Tallies]):
    def __init__(self, config: Config) -> None:
        super().__init__(_advance, blank_tallies(config.horizon), config.horizon)
        self._config = config

    def scorecard(self, symbols: Sequence[str], shares: Shares) -> dict[str, Card]:
        return {symbol: self.card(slot, shares) for slot, symbol in enumerate(symbols)}

    def card(self, slot: int, shares: Shares) -> Card:
        """One symbol's verdict and figures, as plain values."""
        return make_card(self.tallies(slot), shares(slot), self._config)

    def tallies(self, slot: int) -> Tallies:
        """One symbol's state, not copied, without the blocks that are still unused."""
        record, pending, blocks, bins = (part[slot] for part in self.state)
        return Tallies(record, pending, blocks[: record["block"] + 1], bins)


@kernel
def _advance(steps: Steps, state: Tallies, horizon: int) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        record, ring = state.record[step.slot], state.pending[step.slot]
        _make_room(record, state.blocks[step.slot])
        block = state.blocks[step.slot, record.block]
        block[STEPS] += 1
        block[CALLS] += step.direction != 0

        entered = ring[record.newest].direction
        record.newest = record.newest + 1 if record.newest + 1 < horizon else 0
        oldest = ring[record.newest]
        half_spread = _half_spread_bps(step)
        if oldest.price:
            outcome = _change(oldest.price, step.price)
            if outcome:
                _score(record, block, state.bins[step.slot], oldest, outcome)
            if oldest.entered:
                _leave(block, oldest, step, half_spread)
        _watch_price(record, step)
        _remember(oldest, record, step, horizon)
        oldest.entered, oldest.half_spread_bps = entered, half_spread


@inline
def _make_room(record: Record, blocks: Array) -> None:
    """Moves on from a full block. When all are full, neighbours merge and blocks double in length."""
    if blocks[record.block, STEPS] >= record.block_steps:
        record.block += 1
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
def _leave(block: Array, entry: Record, step: Record, half_spread: float) -> None:
    """Ends a round trip that began at `entry`, one step after its call."""
    growth = step.price / entry.price
    if not step.teaches and not 1 / WIDEST_JUMP < growth < WIDEST_JUMP:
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
    record.price, record.reason = step.price, step.reason
    if not np.isnan(step.bid):
        record.quoted_steps += 1
    elif step.move:
        record.moves += 1
        record.size_sum += abs(step.move)
        record.square_sum += step.move * step.move
        record.product_sum += step.move * record.last_move
        record.last_move = step.move


@inline
def _remember(place: Record, record: Record, step: Record, horizon: int) -> None:
    share = 1 / (record.scored + PRIOR_HORIZONS * horizon)
    place.price, place.p_up, place.direction = step.price, step.p_up, step.direction
    place.base_rate_lean = record.outcome_sum * share
    place.momentum_lean = record.momentum_sum * share
    place.last_change = record.last_change
