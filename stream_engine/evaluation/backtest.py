"""Trades the calls on paper: one unit at a time, late by the latency, at the prices that stand then.

It walks the ticks and the steps in the order in which they happened, and keeps all it knows in its state.
So it does not matter how ticks are batched, or whether the engine stops between two of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import CLOSE_BAR
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import NEVER, after, clip
from stream_engine.config.engine import Config
from stream_engine.evaluation.accounts import (
    ACCOUNT,
    BLOCK,
    BLOCKS,
    add_evidence,
    add_trade,
    equity,
    open_block,
)
from stream_engine.evaluation.orders import (
    CLOSED,
    FLAT,
    ORDER,
    confirm_entry,
    count_step,
    fill,
    offer,
    start_next,
)
from stream_engine.evaluation.prints import MARKET, judge_last_print, take_print
from stream_engine.market.book import QUOTE_LIFE
from stream_engine.market.moves import JUMP_MOVES, SMALLEST_JUMP
from stream_engine.market.queue import PAUSE, WIDEST_JUMP
from stream_engine.records.lanes import Lanes
from stream_engine.records.signals import STALE
from stream_engine.records.stage import ANY_NUMBER, SIGN, ByLane, Limits, Stage
from stream_engine.records.steps import Piece, step_count

OPEN_SHARE = 100  # an order meets a candle's open if it is late by less than one part in this many
LARGEST_BPS = 1e9
# The prices at which a tick can fill an order, in turn.
STANDING, AT_OPEN, AT_TICK = range(3)

# Each horizon has one position for each of these.
DESK = np.dtype([("latency", "i8"), ("times", "?"), ("reports", "?")], align=True)


class BacktestState(NamedTuple):
    market: Array
    orders: ByLane  # for each desk
    accounts: ByLane  # this and the next: for each latency
    blocks: ByLane


class BacktestSettings(NamedTuple):
    lanes: Array
    desks: Array
    grace: int  # 0 unless the bars are time bars
    has_features: bool
    cost_bps: float
    spread_is_stated: bool


class Backtest(Stage[BacktestState]):
    def __init__(self, config: Config, latencies: Sequence[int] | None = None) -> None:
        """The engine's own backtest, or with `latencies` in nanoseconds, one more for each of those."""
        desks = [(latency, False, latencies is None) for latency in latencies or [config.latency_ns]]
        shape = (len(config.horizons), len(desks))
        if latencies is None:  # this desk follows every forecast, to learn what waiting saves
            desks.append((config.latency_ns, True, False))
        blank = BacktestState(
            np.zeros((), MARKET),
            np.zeros((shape[0], len(desks)), ORDER),
            np.zeros(shape, ACCOUNT),
            np.zeros((*shape, BLOCKS), BLOCK),
        )
        blank.market["jump"], blank.orders["due"], blank.accounts["block_trades"] = WIDEST_JUMP - 1, NEVER, 1
        blank.market["quote_awaited"] = -NEVER
        lanes, stated = Lanes(config).table[: shape[0]], config.spread_bps is not None
        settings = BacktestSettings(
            lanes,
            np.array(desks, DESK),
            config.grace_ns,
            bool(config.features),
            float(config.cost_bps),
            stated,
        )
        super().__init__(_advance, blank, settings)
        self._config = config

    def account(self, slot: int, horizon: int = 0, latency: int = 0) -> tuple[Record, Array]:
        """The account and its blocks that are in use, not copied. `latency` is a place among them."""
        account = self.state.accounts[slot, horizon, latency]
        return account, self.state.blocks[slot, horizon, latency, : account["block"] + 1]

    def take_over(self, stored: Config, slots: range) -> None:
        """Brings earnings that were made under the stored settings into line with the present ones."""
        rows, cost = slice(slots.start, slots.stop), self._config.cost_bps
        if stored.trading_terms != self._config.trading_terms:
            for array, blank in zip(self.state, self.blank, strict=True):
                array[rows] = blank
        elif stored.cost_bps != cost:  # single trades are not kept, so the blocks' ends must do
            for slot, horizon in np.ndindex(len(slots), len(self._config.horizons)):
                account, blocks = self.account(slots[slot], horizon)
                curve = np.append(0, equity(blocks, cost))
                falls = np.maximum.accumulate(curve) - curve
                account["drawdown"], account["max_drawdown"] = falls[-1], falls.max()

    def limits(self) -> Limits:
        times = [f"market.{name}" for name in ("ts", "quote_awaited", "next_due")] + ["blocks.ts"]
        times += [f"orders.{name}" for name in ("due", "signal_ts", "entry_ts", "exit_ts", "held_from")]
        times += ["orders.next_signal_ts", "orders.next_exists"]
        signs = dict.fromkeys(["market.side", "orders.direction", "orders.next_direction"], SIGN)
        ranges = {"accounts.block": (0, BLOCKS - 1), "orders.phase": (FLAT, CLOSED)}
        return dict.fromkeys(times, ANY_NUMBER) | signs | ranges


@kernel
def _advance(piece: Piece, state: BacktestState, settings: BacktestSettings) -> None:
    counts, done = piece.counts[0], 0
    if settings.desks[0].reports:
        counts.trades = 0
    for i in range(counts.ticks + 1):
        while done < step_count(piece) and piece.steps[done].tape_end <= i:
            _take_step(piece, state, settings, done)
            done += 1
        if i < counts.ticks and piece.tape[i].taken and piece.tape[i].priced and not piece.tape[i].late:
            _take_tick(piece, state, settings, i)


@inline
def _take_step(piece: Piece, state: BacktestState, settings: BacktestSettings, index: int) -> None:
    step = piece.steps[index]
    market, exists = state.market[step.slot], after(step.ts, settings.grace)
    if settings.grace and piece.ticks[step.tick].kind != CLOSE_BAR:
        exists = min(exists, piece.tape[step.tick].ts)
    if settings.grace and market.bid > 0 and market.next_due <= market.ts:  # no tick can change these now
        _work_orders(piece, state, settings, step.slot, step.tick, STANDING, exists, np.inf)
    market.trails |= step.trails or (market.restated and (step.members > 1 or settings.has_features))
    if step.usual_move:
        market.jump = min(max(JUMP_MOVES * step.usual_move, SMALLEST_JUMP), WIDEST_JUMP - 1)
    for horizon in range(len(settings.lanes)):
        signal, lane = piece.signals[index, horizon], settings.lanes[horizon]
        lean = 0 if signal.reason == STALE else (signal.p_up > 0.5) - (signal.p_up < 0.5)
        for place in range(len(settings.desks)):
            order, desk = state.orders[step.slot, horizon, place], settings.desks[place]
            direction = lean if desk.times else signal.direction
            if direction or order.phase != FLAT:
                count_step(order, exists)
                offer(order, lane, direction, step.ts, exists, desk.latency)
                market.next_due = min(market.next_due, order.due)


@inline
def _take_tick(piece: Piece, state: BacktestState, settings: BacktestSettings, index: int) -> None:
    """Fills the orders that are due: at the quote that stood before this tick, or else at its own price."""
    tick, entry = piece.ticks[index], piece.tape[index]
    market, quoted = state.market[entry.slot], entry.bid > 0
    prints = tick.bid > 0 or tick.ask > 0 if quoted else tick.price > 0 or entry.price != market.price
    has_open = not quoted and entry.candle_ns > 0
    if entry.rewinds:  # orders must not wait for a date that has proved wrong
        for horizon in range(len(settings.lanes)):
            for order in state.orders[entry.slot, horizon]:
                order.due = min(order.due, entry.ts) if order.phase != FLAT else NEVER
                order.held_from = min(order.held_from, entry.ts)
        market.ts = market.next_due = market.quote_awaited = entry.ts
    gap = np.inf if entry.era != market.era else float(entry.ts) - float(market.ts)
    if gap > PAUSE and market.bid > 0:
        market.quote_awaited = after(entry.ts, QUOTE_LIFE)
    undoes = prints and judge_last_print(market, piece.candles[index].open if has_open else entry.price)

    for turn in range(AT_TICK + 1):
        standing, at_open = turn == STANDING, turn == AT_OPEN
        if at_open and not has_open:
            continue
        if prints and not standing:
            undoes = judge_last_print(market, entry.price) if has_open and not at_open else undoes
            take_print(market, entry, piece.candles[index].open if at_open else entry.price, undoes)
            market.side, market.restated = tick.side, entry.restates
            if market.trails and not entry.restates:
                market.trails = 0
                for horizon in range(len(settings.lanes)):
                    for order in state.orders[entry.slot, horizon]:
                        confirm_entry(order, market, settings.spread_is_stated)
        if turn == AT_TICK:
            market.traded_since = tick.price if tick.price > 0 else 0.0
        usable = market.bid > 0 if standing else prints and (quoted or entry.ts > market.quote_awaited)
        if usable and market.next_due < entry.ts:
            _work_orders(piece, state, settings, entry.slot, index, turn, entry.ts, gap)
    market.ts, market.era = entry.ts, entry.era


@inline
def _work_orders(
    piece: Piece,
    state: BacktestState,
    settings: BacktestSettings,
    slot: int,
    index: int,
    turn: int,
    now: int,
    gap: float,
) -> None:
    """`gap` is the time since the last tick, and `index` the place of the tick that ends it."""
    market, next_due, candle_ns = state.market[slot], NEVER, piece.tape[index].candle_ns
    for horizon in range(len(settings.lanes)):
        lane = settings.lanes[horizon]
        for place in range(len(settings.desks)):
            order, desk = state.orders[slot, horizon, place], settings.desks[place]
            # Orders that are due before `until` are filled, at `since` if that is later.
            since = until = now
            if turn == STANDING:
                since, paused = -NEVER, gap > max(PAUSE, lane.length)
                until = min(market.ts + 1, until) if paused else until
            elif turn == AT_OPEN:
                since, slack = now - candle_ns, candle_ns // OPEN_SHARE
                until = since + slack if desk.latency < slack else -NEVER
            while order.due < until:
                if order.phase != CLOSED:
                    fill(
                        order,
                        lane,
                        market,
                        max(order.due, since),
                        turn == AT_TICK,
                        desk.times,
                        settings.spread_is_stated,
                    )
                elif market.before_jump and market.prints == order.exit_print:
                    break  # the next print will show whether this one was bad
                else:
                    _book(piece, state, settings, slot, index, horizon, place)
                    start_next(order, lane, desk.latency)
            next_due = min(next_due, order.due)
    market.next_due = next_due


@inline
def _book(
    piece: Piece,
    state: BacktestState,
    settings: BacktestSettings,
    slot: int,
    index: int,
    horizon: int,
    place: int,
) -> None:
    desk, cost = settings.desks[place], settings.cost_bps
    order, own = state.orders[slot, horizon, place], 0 if desk.times else place
    account, blocks = state.accounts[slot, horizon, own], state.blocks[slot, horizon, own]
    gross = _gain_bps(order.direction, order.entry_price, order.exit_price)
    bad_print = state.market[slot].last_undone >= order.entry_print
    split = order.splits > 0 and gross > cost and not bad_print
    if desk.times:
        if not (bad_print or split):
            account.timed += 1
            account.timed_gain += gross
        return

    block = blocks[open_block(account, blocks, order.exit_ts)]
    account.bad_prints += bad_print
    account.splits += split
    sure = _gain_bps(order.direction, order.sure_entry_price, order.exit_price)
    if not order.entry_in_doubt and (sure < cost or not (bad_print or split or order.exit_is_estimated)):
        add_evidence(account, block, sure, cost)
    if bad_print or split:
        return
    add_trade(account, block, _gain_bps(order.direction, order.entry_mid, order.exit_mid), gross, cost)
    counts = piece.counts[0]
    if desk.reports and counts.trades < len(piece.trades):
        trade = piece.trades[counts.trades]
        counts.trades += 1
        trade.tick, trade.slot, trade.horizon, trade.direction = index, slot, horizon, order.direction
        trade.signal_ts, trade.entry_ts, trade.exit_ts = order.signal_ts, order.entry_ts, order.exit_ts
        trade.entry_price, trade.exit_price, trade.net_bps = order.entry_price, order.exit_price, gross - cost


@inline
def _gain_bps(direction: int, entry: float, exit: float) -> float:
    return clip(1e4 * direction * ((exit - entry) / entry), LARGEST_BPS)
