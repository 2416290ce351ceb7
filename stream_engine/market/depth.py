"""What the quotes say: the orders that came and went, and the shape of the book that they left."""

import numpy as np

from stream_connectors.ticks import ASK, ASK_SIZE, BID, BID_SIZE
from stream_engine.compiled.kernel import Array, Record, inline
from stream_engine.compiled.maths import balance, follow, settling_rate, squash
from stream_engine.market.book import amount
from stream_engine.market.inputs import (
    DEEP_IMBALANCE,
    DEEP_IMBALANCE_CHANGE,
    IMBALANCE_BY_SPREAD,
    LEVEL_GAPS,
    LEVEL_IMBALANCES,
    QUEUE_DIFFERENCE,
    QUEUE_RATIO,
    THIN_QUEUE,
)
from stream_engine.records.steps import LEVEL

_GAP_LEVELS = (1, 2, 4)  # counted from 0
_MEMORY = 300.0  # steps

SHAPE = np.dtype(
    [
        ("quoted_steps", "i8"),
        ("usual_spread", "f8"),
        ("sized_steps", "i8"),
        ("usual_root_queue", "f8"),
        ("usual_deep_imbalance", "f8"),
    ]
)


@inline
def requote(level: Array, bid: float, bid_size: float, ask: float, ask_size: float) -> float:
    """Takes a level's new quotes, and gives its order flow: bids added less bids taken away, less the same
    for asks. A side with no price stays as it was.
    """
    flow = 0.0
    if bid > 0:
        if level[BID]:
            flow += (bid >= level[BID]) * amount(bid_size) - (bid <= level[BID]) * level[BID_SIZE]
        level[BID], level[BID_SIZE] = bid, amount(bid_size)
    if ask > 0:
        if level[ASK]:
            flow -= (ask <= level[ASK]) * amount(ask_size) - (ask >= level[ASK]) * level[ASK_SIZE]
        level[ASK], level[ASK_SIZE] = ask, amount(ask_size)
    return flow


@inline
def requote_deeper(levels: Array, given: Array) -> float:
    """The order flow of a snapshot's levels from the second on. A level that it lacks is empty."""
    flow = 0.0
    for i in range(1, len(levels)):
        level, bid, ask = levels[i], 0.0, 0.0
        if i <= len(given):
            bid, ask = given[i - 1, BID], given[i - 1, ASK]
            flow += requote(level, bid, given[i - 1, BID_SIZE], ask, given[i - 1, ASK_SIZE])
        if not bid > 0:
            level[BID] = level[BID_SIZE] = 0.0
        if not ask > 0:
            level[ASK] = level[ASK_SIZE] = 0.0
    return flow


@inline
def describe_top(shape: Record, top: Array, step: Record, inputs: Array) -> float:
    """Fills in the inputs of the first level, and says how wide the spread is, from -1 to 1."""
    shape.quoted_steps += 1
    spread = min(abs(step.ask - step.bid) / step.price, 1.0)
    spread = min(spread, 100 * shape.usual_spread) if shape.usual_spread > LEVEL else spread
    shape.usual_spread = follow(shape.usual_spread, spread, settling_rate(shape.quoted_steps, _MEMORY))
    width = balance(spread + LEVEL, shape.usual_spread + LEVEL)
    if top[BID_SIZE] and top[ASK_SIZE]:
        shape.sized_steps += 1
        bids, asks, usual = np.sqrt(top[BID_SIZE]), np.sqrt(top[ASK_SIZE]), shape.usual_root_queue
        if usual:
            bids, asks = min(bids, 30 * usual), min(asks, 30 * usual)
        usual = follow(usual, (bids + asks) / 2, settling_rate(shape.sized_steps, _MEMORY))
        shape.usual_root_queue = usual
        inputs[QUEUE_DIFFERENCE] = (bids - asks) / usual
        inputs[THIN_QUEUE] = balance(bids, usual) - balance(asks, usual)
        inputs[QUEUE_RATIO] = squash(np.log(bids) - np.log(asks), 2.0)
        inputs[IMBALANCE_BY_SPREAD] = step.imbalance * width if abs(width) > 1e-4 else 0.0
    return width


@inline
def describe_depth(shape: Record, levels: Array, price: float, inputs: Array) -> None:
    bids = asks = 0.0
    for level in levels:
        bids, asks = bids + level[BID_SIZE], asks + level[ASK_SIZE]
    inputs[DEEP_IMBALANCE] = imbalance = balance(bids, asks)
    shape.usual_deep_imbalance = follow(shape.usual_deep_imbalance, imbalance, 1 / 20)
    inputs[DEEP_IMBALANCE_CHANGE] = squash(imbalance - shape.usual_deep_imbalance, 1.0)
    for i in range(2):
        inputs[LEVEL_IMBALANCES + i] = balance(levels[i + 1, BID_SIZE], levels[i + 1, ASK_SIZE])
    for i in range(len(_GAP_LEVELS)):  # how far the middle of a deeper level lies from the price
        level = levels[_GAP_LEVELS[i]]
        if level[BID] and level[ASK]:
            inputs[LEVEL_GAPS + i] = 1e4 * squash((level[BID] / 2 + level[ASK] / 2) / price - 1, 1.0)
