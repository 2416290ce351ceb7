"""The inputs that are worked out from the steps alone."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import balance, follow, settling_rate, sign, squash
from stream_engine.market import inputs as at
from stream_engine.market.inputs import CONSTANT
from stream_engine.records.stage import ANY_NUMBER, Limits, Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

_TRENDS = ((at.TREND_2, 2.0), (at.TREND_4, 4.0), (at.TREND_16, 16.0), (at.TREND_128, 128.0))  # spans in steps
_CLOCK_TRENDS = ((at.CLOCK_TREND_FAST, 0.3), (at.CLOCK_TREND_SLOW, 3.0))  # in usual spacings
_RANGES = ((at.RANGE_8, 8.0), (at.RANGE_32, 32.0), (at.RANGE_2, 2.0), (at.RANGE_128, 128.0))
_VOLUME_SPAN = 20.0  # in usual sizes
_DAY, _SLOW_STEPS = 86400 * 10**9, 20e9
_SMALL = 0.3  # the size of an input whose weight is to be shrunk more, since drift is hard to prove

WINDOW = np.dtype(
    [
        ("running", "f8", CONSTANT + 1),  # the sum or average behind each feature that has one
        ("below_high", "f8", len(_RANGES)),
        ("above_low", "f8", len(_RANGES)),
        ("age", "f8"),  # of the last move, in usual spacings
        ("trades", "i8"),
        ("usual_size", "f8"),
        ("usual_root_size", "f8"),
        ("quotes", "i8"),
        ("spread", "f8"),
        ("usual_spread", "f8"),
        ("day_start", "i8"),
    ]
)


class FeatureState(NamedTuple):
    window: Array


class Features(Stage[FeatureState]):
    def __init__(self) -> None:
        super().__init__(_advance, FeatureState(np.zeros((), WINDOW)), None)

    def limits(self) -> Limits:
        return {"window.day_start": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: FeatureState, _: None) -> None:
    for i in range(step_count(piece)):
        step, features = piece.steps[i], piece.inputs[i]
        window = state.window[step.slot]
        _returns(window, step, piece.returns[i], features)
        _trends(window, step, features)
        _ranges(window, step, features)
        _last_move(window, step, features)
        _trades(window, step, features)
        _quotes(window, step, features)
        _time_of_day(window, step, features)
        features[CONSTANT] = _SMALL


@inline
def _time_of_day(window: Record, step: Record, features: Array) -> None:
    """Only slow steps see enough days to learn from. The day starts at the symbol's first such step."""
    sine = cosine = 0.0
    if step.spacing >= _SLOW_STEPS:
        window.day_start = window.day_start or step.ts
        angle = 2 * np.pi * ((step.ts % _DAY - window.day_start % _DAY) / _DAY)
        sine, cosine = np.sin(angle), np.cos(angle)
    features[at.DAY_SINE], features[at.HALF_DAY_SINE] = _SMALL * sine, _SMALL * 2 * sine * cosine
    features[at.DAY_COSINE], features[at.HALF_DAY_COSINE] = _SMALL * cosine, _SMALL * (cosine**2 - sine**2)


@inline
def _returns(window: Record, step: Record, returns: Array, features: Array) -> None:
    features[at.PREVIOUS_RETURN] = window.running[at.RETURN]
    features[at.RETURN] = window.running[at.RETURN] = squash(returns[0], 1.0)
    others = 0.0
    for member in range(1, step.members):
        others += returns[member]
    features[at.BASKET_RETURN] = squash(others, step.members - 1.0)


@inline
def _trends(window: Record, step: Record, features: Array) -> None:
    """The price's distance from moving averages that age by steps, and by the clock."""
    running = window.running
    for feature, span in _TRENDS:
        running[feature] = follow(running[feature] + step.move, 0.0, 1 / span)
        features[feature] = squash(running[feature], step.volatility * np.sqrt(span / 2))
    for feature, span in _CLOCK_TRENDS:
        running[feature] = follow(running[feature], 0.0, step.gap / (step.gap + span)) + step.move
        features[feature] = squash(running[feature], step.volatility * np.sqrt(1 + span))


@inline
def _ranges(window: Record, step: Record, features: Array) -> None:
    """Where the price stands between a high and a low that each fade towards it."""
    for i in range(len(_RANGES)):
        feature, span = _RANGES[i]
        below = window.below_high[i] = follow(max(window.below_high[i] - step.move, 0.0), 0.0, 0.5 / span)
        above = window.above_low[i] = follow(max(window.above_low[i] + step.move, 0.0), 0.0, 0.5 / span)
        features[feature] = balance(above + 0.05 * step.usual_move, below + 0.05 * step.usual_move)


@inline
def _last_move(window: Record, step: Record, features: Array) -> None:
    window.age = 0.0 if step.move else window.age + step.gap
    direction = window.running[at.LAST_MOVE] = sign(step.move) if step.move else window.running[at.LAST_MOVE]
    features[at.LAST_MOVE] = direction
    features[at.LAST_MOVE_BY_AGE] = direction * balance(np.sqrt(window.age + 0.1), 1.0)
    features[at.LAST_MOVE_BY_GAP] = direction * balance(np.sqrt(step.gap + 0.01), np.sqrt(1.01))


@inline
def _trades(window: Record, step: Record, features: Array) -> None:
    running = window.running
    side = relative_size = worn = 0.0
    if step.trade_price > 0:
        side = step.side or running[at.LAST_MOVE]  # the tick rule, where the feed names no taker
    if step.volume > 0:
        window.trades += 1
        rate = settling_rate(window.trades, 500.0)
        size = min(step.volume, 100 * window.usual_size) if window.trades > 1 else step.volume
        window.usual_size = follow(window.usual_size, size, rate)
        window.usual_root_size = follow(window.usual_root_size, np.sqrt(size), rate)
        relative_size = np.sqrt(size) / window.usual_root_size
        worn = size / (size + _VOLUME_SPAN * window.usual_size)
    features[at.LAST_MOVE_BY_SIZE] = running[at.LAST_MOVE] * balance(relative_size**2, 1.0) if worn else 0.0
    features[at.FLOW] = running[at.FLOW] = _settled(follow(running[at.FLOW], side, 1 / 20))
    running[at.SIGNED_VOLUME] = follow(running[at.SIGNED_VOLUME], side * min(relative_size, 5.0), 1 / 3)
    features[at.SIGNED_VOLUME] = squash(running[at.SIGNED_VOLUME], 0.5)
    running[at.VOLUME_TREND] = (
        follow(running[at.VOLUME_TREND] + step.move, 0.0, worn) if window.trades else 0.0
    )
    features[at.VOLUME_TREND] = squash(running[at.VOLUME_TREND], step.volatility * np.sqrt(_VOLUME_SPAN / 2))


@inline
def _quotes(window: Record, step: Record, features: Array) -> None:
    """A move that only stretched the spread tends to be undone."""
    running = window.running
    stretch = 0.0
    if step.bid > 0:
        window.quotes += 1
        spread = (step.ask - step.bid) / step.price
        if abs(spread - window.usual_spread) > 20 * step.usual_move > 0 and window.quotes > 50:
            spread = window.usual_spread + 20 * step.usual_move * sign(spread - window.usual_spread)
        window.usual_spread = follow(window.usual_spread, spread, settling_rate(window.quotes, 50.0))
        stretch = squash(spread - window.usual_spread, step.usual_move)
        if step.move:
            running[at.SPREAD_CHANGE] = running[at.LAST_MOVE] * squash(
                spread - window.spread, step.usual_move
            )
        window.spread = spread
    features[at.SPREAD_CHANGE] = running[at.SPREAD_CHANGE] if step.bid > 0 else 0.0
    features[at.LAST_MOVE_BY_SPREAD] = running[at.LAST_MOVE] * stretch
    features[at.TREND_BY_SPREAD] = features[at.TREND_16] * stretch
    running[at.IMBALANCE] = _settled(follow(running[at.IMBALANCE], step.imbalance, 1 / 20))
    features[at.IMBALANCE] = step.imbalance
    features[at.IMBALANCE_CHANGE] = step.imbalance - running[at.IMBALANCE]


@inline
def _settled(average: float) -> float:
    return average if abs(average) > LEVEL else 0.0
