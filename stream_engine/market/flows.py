"""The inputs that follow every tick, also inside a bar: sums of returns, trades and orders that fade."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import ASK, ASK_SIZE, BID, BID_SIZE, LEVELS
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import balance, fading, follow, settling_rate, sign, standardise
from stream_engine.config.engine import Config
from stream_engine.market import inputs as at
from stream_engine.market.book import amount
from stream_engine.market.candle_shapes import CANDLE_SHAPE, describe_candle, take_candle
from stream_engine.market.depth import SHAPE, describe_depth, describe_top, requote, requote_deeper
from stream_engine.market.inputs import END_SCALED, FIRST_SCALED, OWN_COUNT, SPANS
from stream_engine.market.moves import FIRST_JUMP, longest_gap, longest_move
from stream_engine.records.stage import ANY_NUMBER, Limits, Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

# The rows of the fading sums. All but the last two are inputs, in this order.
RETURNS, SIGNS, TRADES, ORDERS, DEEP_ORDERS, MOVES, SQUARES = range(7)
FAST, MEDIUM, SLOW = range(len(SPANS))
LONGEST_WAIT = 50.0  # in units of time; a night leaves something of the slowest sums
LAST_MOVES_KEPT, MANY_MOVES_KEPT = 0.6, 0.94  # at each further move
INSTANT = 0.3

TRAIL = np.dtype(
    [
        ("sums", "f8", (SQUARES + 1, len(SPANS))),
        ("sizes", "f8", (SQUARES + 1, 2)),  # of each row's amounts: how many there were, and their usual root
        ("ts", "i8"),  # up to which the sums have faded
        ("era", "i8"),
        ("price", "f8"),
        ("path", "f8"),  # the sum of all returns, in basis points
        ("last_move", "f8"),
        ("last_returns", "f8"),  # this and the next three fade with each move
        ("last_signs", "f8"),
        ("many_returns", "f8"),
        ("many_signs", "f8"),
        ("instant_returns", "f8"),  # this and the next fade in a part of a unit
        ("instant_signs", "f8"),
        ("steps", "i8"),
        ("spacing", "f8"),  # this and the next: as of the last step
        ("longest_move", "f8"),
        ("usual_conditions", "f8", 2),
    ]
)


class FlowState(NamedTuple):
    trail: Array
    levels: Array  # of the book
    shape: Array
    candle: Array
    squares: Array  # each scaled input's mean square


class FlowSettings(NamedTuple):
    bar_ns: int
    tick_steps: bool


class Flows(Stage[FlowState]):
    def __init__(self, config: Config) -> None:
        trail = np.zeros((), TRAIL)
        trail["longest_move"] = FIRST_JUMP
        squares = np.zeros(END_SCALED - FIRST_SCALED, np.float32)
        blank = FlowState(
            trail, np.zeros((LEVELS, 4)), np.zeros((), SHAPE), np.zeros((), CANDLE_SHAPE), squares
        )
        super().__init__(_advance, blank, FlowSettings(config.bar_ns, config.bar_ticks == 1))

    def limits(self) -> Limits:
        return {"trail.ts": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: FlowState, settings: FlowSettings) -> None:
    steps, tick = step_count(piece), 0
    for i in range(steps + 1):  # the last round takes the ticks that made no step
        while tick < (piece.steps[i].tape_end if i < steps else piece.counts[0].ticks):
            entry = piece.tape[tick]
            if entry.taken and entry.priced:
                _take(piece, tick, state, settings.bar_ns)
            tick += 1
        if i < steps:
            _describe(state, piece.steps[i], piece.inputs[i], settings)
    for i in range(steps):  # apart, since a row that has just been written is slow to read as vectors
        standardise(piece.inputs[i, FIRST_SCALED:], state.squares[piece.steps[i].slot], piece.steps[i].seq)
        _add_means(piece.inputs[i])
        _add_products(piece.inputs[i], piece.steps[i].conditions[1])


@inline
def _take(piece: Piece, i: int, state: FlowState, bar_ns: int) -> None:
    counts, tick, entry = piece.counts[0], piece.ticks[i], piece.tape[i]
    trail, levels, shape = state.trail[entry.slot], state.levels[entry.slot], state.candle[entry.slot]
    broken = entry.era != trail.era or float(entry.ts) - float(trail.ts) > longest_gap(trail.spacing)
    _fade(trail, entry.ts, bar_ns)
    move = 2 * balance(entry.price / 2, trail.price / 2)  # the log return, to the third order
    move = 1e4 * move if trail.price and not broken and LEVEL <= abs(move) <= trail.longest_move else 0.0
    if move:
        _move(trail, move)
    trail.price, trail.era = entry.price, entry.era

    side = float(tick.side) or _side(tick.price, entry, sign(trail.last_move))
    shape.known = counts.has_candles and piece.candles[i].open > 0
    if shape.known:
        side = take_candle(shape, piece.candles[i], tick, side, move)
    if tick.price > 0:
        _add_amount(trail, TRADES, side, amount(tick.size))
    if not entry.late and (tick.bid > 0 or tick.ask > 0):
        flow = requote(levels[0], tick.bid, tick.bid_size, tick.ask, tick.ask_size)
        _add_amount(trail, ORDERS, sign(flow), abs(flow))
        given = piece.depth[i, : counts.deeper_levels]
        if len(given) and (given[0, BID] > 0 or given[0, ASK] > 0):
            flow = requote_deeper(levels, given)
            _add_amount(trail, DEEP_ORDERS, sign(flow), abs(flow))
    if piece.returns.shape[1] > 1:
        _show(trail, levels[0], piece.pulses[i])
        piece.pulses[i].close_in_range = shape.known * shape.close_in_range


@inline
def _fade(trail: Record, ts: int, bar_ns: int) -> None:
    """Where ticks have no times that differ, each counts as one unit."""
    unit = bar_ns or trail.spacing
    wait = min(max(float(ts) - float(trail.ts), 0.0) / unit, LONGEST_WAIT) if unit > 1 else 1.0
    trail.ts = ts
    if wait:
        faded = 1 - fading(wait / INSTANT)
        trail.instant_returns = follow(trail.instant_returns, 0.0, faded)
        trail.instant_signs = follow(trail.instant_signs, 0.0, faded)
        for span in range(len(SPANS)):
            kept = fading(wait / SPANS[span])
            for row in range(SQUARES + 1):
                trail.sums[row, span] = follow(trail.sums[row, span], 0.0, 1 - kept)


@inline
def _add(trail: Record, row: int, value: float) -> None:
    for span in range(len(SPANS)):
        trail.sums[row, span] += value


@inline
def _move(trail: Record, bps: float) -> None:
    trail.path += bps
    trail.last_move = bps
    trail.last_returns = LAST_MOVES_KEPT * trail.last_returns + bps
    trail.last_signs = LAST_MOVES_KEPT * trail.last_signs + sign(bps)
    trail.many_returns = MANY_MOVES_KEPT * trail.many_returns + bps
    trail.many_signs = MANY_MOVES_KEPT * trail.many_signs + sign(bps)
    trail.instant_returns += bps
    trail.instant_signs += sign(bps)
    _add(trail, RETURNS, bps)
    _add(trail, SIGNS, sign(bps))
    _add(trail, MOVES, 1.0)
    _add(trail, SQUARES, bps * bps)


@inline
def _side(price: float, entry: Record, last_move: float) -> float:
    """Who took a trade, where the feed does not say: by the mid, or with no quotes by the last move."""
    if not entry.bid > 0:
        return last_move
    return sign(price - entry.price) if abs(price - entry.price) >= LEVEL * entry.price else 0.0


@inline
def _add_amount(trail: Record, row: int, side: float, size: float) -> None:
    """An amount counts by its square root, against the usual one."""
    if size:
        count, usual = trail.sizes[row, 0] + 1, trail.sizes[row, 1]
        root = min(np.sqrt(size), 30 * usual) if usual else np.sqrt(size)
        usual = follow(usual, root, 1 / min(count, 2000.0))
        trail.sizes[row, 0], trail.sizes[row, 1] = count, usual
        _add(trail, row, side * root / usual)


@inline
def _show(trail: Record, top: Array, pulse: Record) -> None:
    pulse.path, pulse.signs, pulse.order_flow = trail.path, trail.sums[SIGNS, FAST], trail.sums[ORDERS, FAST]
    pulse.fast_trades, pulse.medium_trades = trail.sums[TRADES, FAST], trail.sums[TRADES, MEDIUM]
    pulse.imbalance = balance(top[BID_SIZE], top[ASK_SIZE]) if top[BID_SIZE] and top[ASK_SIZE] else 0.0


@inline
def _describe(state: FlowState, step: Record, inputs: Array, settings: FlowSettings) -> None:
    trail, levels, shape = state.trail[step.slot], state.levels[step.slot], state.shape[step.slot]
    candle = state.candle[step.slot]
    if settings.bar_ns:
        _fade(trail, step.ts, settings.bar_ns)
    trail.steps += 1
    trail.spacing, trail.longest_move = step.spacing, longest_move(step.usual_move, step.seq)

    for j in range(FIRST_SCALED, OWN_COUNT):
        inputs[j] = 0.0
    for row in range(MOVES):
        for span in range(len(SPANS)):
            inputs[at.RETURNS + row * len(SPANS) + span] = trail.sums[row, span]
    inputs[at.LAST_RETURNS], inputs[at.LAST_SIGNS] = trail.last_returns, trail.last_signs
    inputs[at.LAST_TICK_MOVE], inputs[at.LAST_MOVE_SIZE] = sign(trail.last_move), trail.last_move
    if not settings.tick_steps:
        inputs[at.INSTANT_RETURNS], inputs[at.INSTANT_SIGNS] = trail.instant_returns, trail.instant_signs
        inputs[at.MANY_RETURNS], inputs[at.MANY_SIGNS] = trail.many_returns, trail.many_signs
    if candle.known:
        describe_candle(candle, trail.last_returns, inputs)
    step.conditions[2] = (
        describe_top(shape, levels[0], step, inputs) if step.bid > 0 else candle.known * candle.heaviness
    )
    if step.bid > 0 and (levels[1, BID] or levels[1, ASK]):
        describe_depth(shape, levels, step.price, inputs)
    for j, (now, memory) in enumerate(
        ((trail.sums[MOVES, MEDIUM], 1000.0), (np.sqrt(trail.sums[SQUARES, SLOW]), 5000.0))
    ):
        usual = follow(trail.usual_conditions[j], now, settling_rate(trail.steps, memory))
        trail.usual_conditions[j], step.conditions[j] = usual, balance(now + LEVEL, usual + LEVEL)
    inputs[at.RETURNS_BY_ACTIVITY] = trail.last_returns * step.conditions[0]
    inputs[at.DEEP_IMBALANCE_BY_ACTIVITY] = inputs[at.DEEP_IMBALANCE] * step.conditions[0]


@inline
def _add_means(inputs: Array) -> None:
    returns = inputs[at.RETURNS + FAST] + inputs[at.RETURNS + MEDIUM] + inputs[at.RETURNS + SLOW]
    inputs[at.STRETCH] = (returns + inputs[at.RANGE_8] + inputs[at.VOLUME_TREND]) / 5
    inputs[at.TRADE_PRESSURE] = (inputs[at.TRADE_FLOW + FAST] + inputs[at.TRADE_FLOW + MEDIUM]) / 2
    queues = (
        inputs[at.IMBALANCE] + inputs[at.THIN_QUEUE] + inputs[at.QUEUE_DIFFERENCE] + inputs[at.QUEUE_RATIO]
    )
    inputs[at.BOOK_PRESSURE] = (queues + inputs[at.ORDER_FLOW + FAST] + inputs[at.ORDER_FLOW + MEDIUM]) / 6


@inline
def _add_products(inputs: Array, volatility: float) -> None:
    """The factors bring each to about the size of the other inputs."""
    trend = (inputs[at.TREND_128] + inputs[at.RETURNS + SLOW] + inputs[at.SIGNS + SLOW]) / 3
    inputs[at.TREND_BY_VOLATILITY] = 5 * trend * volatility
    inputs[at.STRETCH_BY_SINE] = 5 * inputs[at.STRETCH] * inputs[at.HALF_DAY_SINE]
    inputs[at.STRETCH_BY_COSINE] = 5 * inputs[at.STRETCH] * inputs[at.HALF_DAY_COSINE]
