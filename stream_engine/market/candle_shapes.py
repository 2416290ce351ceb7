"""What candles say beyond their closes."""

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline
from stream_engine.compiled.maths import balance, follow, settling_rate, squash
from stream_engine.market.book import amount
from stream_engine.market.inputs import (
    CLOSE_AT_EDGE,
    CLOSE_IN_FOUR,
    CLOSE_IN_RANGE,
    HEAVY_RETURNS,
    RETURN,
    RETURN_BY_EDGE,
    RETURNS_BY_VOLUME,
    WICKS,
)

FEW = 4
MEMORY, HEAVY_SPAN = 200.0, 25.0  # candles

CANDLE_SHAPE = np.dtype(
    [
        ("candles", "i8"),
        ("highs", "f8", FEW),  # rings of the last few
        ("lows", "f8", FEW),
        ("close_in_range", "f8"),
        ("close_in_few", "f8"),
        ("wicks", "f8"),  # the upper less the lower, in basis points
        ("usual_volume", "f8"),
        ("usual_square", "f8"),  # of the returns
        ("heaviness", "f8"),  # of the volume, from -1 to 1
        ("heavy_returns", "f8"),  # a fading sum of returns times that
        ("known", "?"),  # whether the latest tick was a candle
    ],
    align=True,
)


@inline
def take_candle(shape: Record, candle: Record, tick: Record, side: float, move: float) -> float:
    """Gives the takers' side, from -1 to 1, which is the given one if the candle does not say."""
    close, volume = tick.price, amount(tick.size)
    top, bottom = max(close, candle.open), min(close, candle.open)
    high, low = candle.high if candle.high > top else top, candle.low if candle.low < bottom else bottom
    shape.close_in_range = balance(close - low, high - close)
    shape.wicks = 1e4 * squash(((high - top) - (bottom - low)) / close, 1.0)
    shape.highs[shape.candles % FEW], shape.lows[shape.candles % FEW] = high, low
    shape.candles += 1
    for i in range(min(shape.candles, FEW)):
        high, low = max(high, shape.highs[i]), min(low, shape.lows[i])
    shape.close_in_few = balance(close - low, high - close)

    rate = settling_rate(shape.candles, MEMORY)
    volume = min(volume, 100 * shape.usual_volume) if shape.usual_volume > 1e-30 else volume
    shape.usual_volume = follow(shape.usual_volume, volume, rate)
    shape.usual_square = follow(shape.usual_square, move * move, rate)
    shape.heaviness = balance(volume, shape.usual_volume) if volume else 0.0
    heavy = shape.heaviness * squash(move, 2 * np.sqrt(shape.usual_square))
    shape.heavy_returns = follow(shape.heavy_returns, 0.0, 1 / HEAVY_SPAN) + heavy
    return (
        balance(candle.buy_size, tick.size - candle.buy_size) if 0 <= candle.buy_size <= tick.size else side
    )


@inline
def describe_candle(shape: Record, last_returns: float, inputs: Array) -> None:
    inputs[CLOSE_IN_RANGE], inputs[CLOSE_AT_EDGE] = shape.close_in_range, int(shape.close_in_range)
    inputs[CLOSE_IN_FOUR], inputs[WICKS] = shape.close_in_few, shape.wicks
    inputs[HEAVY_RETURNS], inputs[RETURNS_BY_VOLUME] = shape.heavy_returns, shape.heaviness * last_returns
    inputs[RETURN_BY_EDGE] = inputs[RETURN] * (4 * abs(shape.close_in_few) - 2)
