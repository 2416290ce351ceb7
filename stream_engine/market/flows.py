"""The inputs that follow every tick, also inside a bar: sums of returns, trades and orders that fade."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import ASK, ASK_SIZE, BID, BID_SIZE, LEVELS
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import balance, fading, follow, settling_rate, sign, standardise
from stream_engine.config.engine import Config
from stream_engine.market import inputs as at
from stream_engine.market.book import amount
from stream_engine.market.depth import SHAPE, describe_depth, describe_top, requote, requote_deeper
from stream_engine.market.inputs import END_SCALED, FIRST_SCALED, OWN_COUNT, SPANS
from stream_engine.market.moves import FIRST_JUMP, longest_gap, longest_move
from stream_engine.records.stage import ANY_NUMBER, Limits, Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

# The rows of the fading sums. All but the last are inputs, in this order.
RETURNS, SIGNS, TRADES, ORDERS, DEEP_ORDERS, SQUARES = range(6)
FAST, MEDIUM, SLOW = range(len(SPANS))
LONGEST_WAIT = 50.0  # in units of time; a night leaves something of the slowest sums
LAST_MOVES_KEPT = 0.6  # at each further move

TRAIL = np.dtype(
    [
        ("sums", "f8", (6, len(SPANS))),
        ("sizes", "f8", (6, 2)),  # of each row's amounts: how many there were, and their usual root
        ("ts", "i8"),  # up to which the sums have faded
        ("era", "i8"),
        ("price", "f8"),
        ("path", "f8"),  # the sum of all returns, in basis points
        ("last_move", "f8"),
        ("last_returns", "f8"),  # this and the next fade with each move
        ("last_signs", "f8"),
        ("close_in_range", "f8"),
        ("body", "f8"),
        ("steps", "i8"),
        ("spacing", "f8"),  # this and the next: as of the last step
        ("longest_move", "f8"),
        ("usual_volatility", "f8", 2),
    ]
)


class FlowState(NamedTuple):
    trail: Array
    levels: Array  # of the book
    shape: Array
    squares: Array  # each scaled input's mean square


class Flows(Stage[FlowState]):
    def __init__(self, config: Config) -> None:
        trail = np.zeros((), TRAIL)
        trail["longest_move"] = FIRST_JUMP
        squares = np.zeros(END_SCALED - FIRST_SCALED, np.float32)
        blank = FlowState(trail, np.zeros((LEVELS, 4)), np.zeros((), SHAPE), squares)
        super().__init__(_advance, blank, config.bar_ns)

    def limits(self) -> Limits:
        return {"trail.ts": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: FlowState, bar_ns: int) -> None:
    steps, tick = step_count(piece), 0
    for i in range(steps + 1):  # the last round takes the ticks that made no step
        while tick < (piece.steps[i].tape_end if i < steps else piece.counts[0].ticks):
            entry = piece.tape[tick]
            if entry.taken and entry.priced:
                _take(piece, tick, state.trail[entry.slot], state.levels[entry.slot], bar_ns)
            tick += 1
        if i < steps:
            _describe(state, piece.steps[i], piece.inputs[i], bar_ns)


@inline
def _take(piece: Piece, i: int, trail: Record, levels: Array, bar_ns: int) -> None:
    counts, tick, entry = piece.counts[0], piece.ticks[i], piece.tape[i]
    broken = entry.era != trail.era or float(entry.ts) - float(trail.ts) > longest_gap(trail.spacing)
    _fade(trail, entry.ts, bar_ns)
    move = 2 * balance(entry.price / 2, trail.price / 2)  # the log return, to the third order
    if trail.price and not broken and LEVEL <= abs(move) <= trail.longest_move:
        _move(trail, 1e4 * move)
    trail.price, trail.era = entry.price, entry.era

    side = float(tick.side) or _side(tick.price, entry, trail.last_move)
    trail.close_in_range = trail.body = 0.0
    if counts.has_candles and piece.candles[i].open > 0:
        side = _take_candle(trail, piece.candles[i], tick, side)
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


@inline
def _fade(trail: Record, ts: int, bar_ns: int) -> None:
    """Where ticks have no times that differ, each counts as one unit."""
    unit = bar_ns or trail.spacing
    wait = min(max(float(ts) - float(trail.ts), 0.0) / unit, LONGEST_WAIT) if unit > 1 else 1.0
    trail.ts = ts
    if wait:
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
    trail.last_move = sign(bps)
    trail.last_returns = LAST_MOVES_KEPT * trail.last_returns + bps
    trail.last_signs = LAST_MOVES_KEPT * trail.last_signs + trail.last_move
    _add(trail, RETURNS, bps)
    _add(trail, SIGNS, trail.last_move)
    _add(trail, SQUARES, bps * bps)


@inline
def _side(price: float, entry: Record, last_move: float) -> float:
    """Who took a trade, where the feed does not say: by the mid, or with no quotes by the last move."""
    if not entry.bid > 0:
        return last_move
    return sign(price - entry.price) if abs(price - entry.price) >= LEVEL * entry.price else 0.0


@inline
def _take_candle(trail: Record, candle: Record, tick: Record, side: float) -> float:
    """Notes its shape. Gives the takers' side, from -1 to 1, which is the given one if it does not say."""
    if candle.high >= max(tick.price, candle.open) and min(tick.price, candle.open) >= candle.low:
        trail.close_in_range = balance(tick.price - candle.low, candle.high - tick.price)
        trail.body = (
            (tick.price - candle.open) / (candle.high - candle.low) if candle.high > candle.low else 0.0
        )
    return (
        balance(candle.buy_size, tick.size - candle.buy_size) if 0 <= candle.buy_size <= tick.size else side
    )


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
    pulse.close_in_range = trail.close_in_range


@inline
def _describe(state: FlowState, step: Record, inputs: Array, bar_ns: int) -> None:
    trail, levels, shape = state.trail[step.slot], state.levels[step.slot], state.shape[step.slot]
    if bar_ns:
        _fade(trail, step.ts, bar_ns)
    trail.steps += 1
    trail.spacing, trail.longest_move = step.spacing, longest_move(step.usual_move, step.seq)

    for j in range(FIRST_SCALED, OWN_COUNT):
        inputs[j] = 0.0
    for row in range(SQUARES):
        for span in range(len(SPANS)):
            inputs[at.RETURNS + row * len(SPANS) + span] = trail.sums[row, span]
    inputs[at.LAST_RETURNS], inputs[at.LAST_SIGNS] = trail.last_returns, trail.last_signs
    inputs[at.LAST_TICK_MOVE], inputs[at.CANDLE_BODY] = trail.last_move, trail.body
    inputs[at.CLOSE_IN_RANGE], inputs[at.CLOSE_AT_EDGE] = trail.close_in_range, int(trail.close_in_range)
    step.conditions[2] = describe_top(shape, levels[0], step, inputs) if step.bid > 0 else 0.0
    if step.bid > 0 and (levels[1, BID] or levels[1, ASK]):
        describe_depth(shape, levels, step.price, inputs)
    standardise(inputs[FIRST_SCALED:], state.squares[step.slot], trail.steps)
    _add_means(inputs)

    for j, memory in enumerate((1000.0, 5000.0)):
        volatility = np.sqrt(trail.sums[SQUARES, MEDIUM + j])
        usual = follow(trail.usual_volatility[j], volatility, settling_rate(trail.steps, memory))
        trail.usual_volatility[j], step.conditions[j] = usual, balance(volatility + LEVEL, usual + LEVEL)


@inline
def _add_means(inputs: Array) -> None:
    returns = inputs[at.RETURNS + FAST] + inputs[at.RETURNS + MEDIUM] + inputs[at.RETURNS + SLOW]
    inputs[at.STRETCH] = (returns + inputs[at.RANGE_8] + inputs[at.VOLUME_TREND]) / 5
    inputs[at.TRADE_PRESSURE] = (inputs[at.TRADE_FLOW + FAST] + inputs[at.TRADE_FLOW + MEDIUM]) / 2
    queues = (
        inputs[at.IMBALANCE] + inputs[at.THIN_QUEUE] + inputs[at.QUEUE_DIFFERENCE] + inputs[at.QUEUE_RATIO]
    )
    inputs[at.BOOK_PRESSURE] = (queues + inputs[at.ORDER_FLOW + FAST] + inputs[at.ORDER_FLOW + MEDIUM]) / 6
