"""What the network sees of each step. No feature depends on the scale of prices, sizes or time."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import balance, follow, settling_rate, sign
from stream_engine.records.stage import Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

FEATURE_NAMES = (
    *("return", "previous_return", "trend_4", "trend_2", "trend_16", "trend_128"),
    *("clock_trend_fast", "clock_trend_slow", "volume_trend", "signed_volume", "basket_return"),
    *("range_8", "range_32", "last_move", "last_move_by_age", "last_move_by_gap", "last_move_by_size"),
    *("flow", "imbalance", "imbalance_change", "last_move_by_spread", "trend_by_spread", "spread_change"),
    "constant",
)
FEATURE_COUNT = len(FEATURE_NAMES)
(
    RETURN, PREVIOUS_RETURN, TREND_4, TREND_2, TREND_16, TREND_128,
    CLOCK_TREND_FAST, CLOCK_TREND_SLOW, VOLUME_TREND, SIGNED_VOLUME, BASKET_RETURN,
    RANGE_8, RANGE_32, LAST_MOVE, LAST_MOVE_BY_AGE, LAST_MOVE_BY_GAP, LAST_MOVE_BY_SIZE,
    FLOW, IMBALANCE, IMBALANCE_CHANGE, LAST_MOVE_BY_SPREAD, TREND_BY_SPREAD, SPREAD_CHANGE,
    CONSTANT,
) = range(FEATURE_COUNT)  # fmt: skip

_TRENDS = ((TREND_2, 2.0), (TREND_4, 4.0), (TREND_16, 16.0), (TREND_128, 128.0))  # spans in steps
_CLOCK_TRENDS = ((CLOCK_TREND_FAST, 0.3), (CLOCK_TREND_SLOW, 3.0))  # in usual spacings
_RANGES = ((RANGE_8, 8.0), (RANGE_32, 32.0))
_VOLUME_SPAN = 20.0  # in usual sizes

WINDOW = np.dtype(
    [
        ("running", "f8", FEATURE_COUNT),  # the sum or average behind each feature that has one
        ("below_high", "f8", len(_RANGES)),
        ("above_low", "f8", len(_RANGES)),
        ("age", "f8"),  # of the last move, in usual spacings
        ("trades", "i8"),
        ("usual_size", "f8"),
        ("usual_root_size", "f8"),
        ("quotes", "i8"),
        ("spread", "f8"),
        ("usual_spread", "f8"),
    ]
)


class FeatureState(NamedTuple):
    window: Array


class Features(Stage[FeatureState]):
    def __init__(self) -> None:
        super().__init__(_advance, FeatureState(np.zeros((), WINDOW)), None)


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
        features[CONSTANT] = 0.3  # small, so that its weight is shrunk more: drift is hard to prove


@inline
def _squash(value: float, scale: float) -> float:
    """value / scale, bent into ±1. What is too small to be more than rounding is 0."""
    return float(value / np.sqrt(scale * scale + value * value)) if abs(value) > LEVEL else 0.0


@inline
def _returns(window: Record, step: Record, returns: Array, features: Array) -> None:
    features[PREVIOUS_RETURN] = window.running[RETURN]
    features[RETURN] = window.running[RETURN] = _squash(returns[0], 1.0)
    others = 0.0
    for member in range(1, step.members):
        others += returns[member]
    features[BASKET_RETURN] = _squash(others, step.members - 1.0)


@inline
def _trends(window: Record, step: Record, features: Array) -> None:
    """The price's distance from moving averages that age by steps, and by the clock."""
    running = window.running
    for feature, span in _TRENDS:
        running[feature] = follow(running[feature] + step.move, 0.0, 1 / span)
        features[feature] = _squash(running[feature], step.volatility * np.sqrt(span / 2))
    for feature, span in _CLOCK_TRENDS:
        running[feature] = follow(running[feature], 0.0, step.gap / (step.gap + span)) + step.move
        features[feature] = _squash(running[feature], step.volatility * np.sqrt(1 + span))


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
    direction = window.running[LAST_MOVE] = sign(step.move) if step.move else window.running[LAST_MOVE]
    features[LAST_MOVE] = direction
    features[LAST_MOVE_BY_AGE] = direction * balance(np.sqrt(window.age + 0.1), 1.0)
    features[LAST_MOVE_BY_GAP] = direction * balance(np.sqrt(step.gap + 0.01), np.sqrt(1.01))


@inline
def _trades(window: Record, step: Record, features: Array) -> None:
    running = window.running
    side = relative_size = worn = 0.0
    if step.trade_price > 0:
        side = step.side or running[LAST_MOVE]  # the tick rule, where the feed names no taker
    if step.volume > 0:
        window.trades += 1
        rate = settling_rate(window.trades, 500.0)
        size = min(step.volume, 100 * window.usual_size) if window.trades > 1 else step.volume
        window.usual_size = follow(window.usual_size, size, rate)
        window.usual_root_size = follow(window.usual_root_size, np.sqrt(size), rate)
        relative_size = np.sqrt(size) / window.usual_root_size
        worn = size / (size + _VOLUME_SPAN * window.usual_size)
    features[LAST_MOVE_BY_SIZE] = running[LAST_MOVE] * balance(relative_size**2, 1.0) if worn else 0.0
    features[FLOW] = running[FLOW] = _settled(follow(running[FLOW], side, 1 / 20))
    running[SIGNED_VOLUME] = follow(running[SIGNED_VOLUME], side * min(relative_size, 5.0), 1 / 3)
    features[SIGNED_VOLUME] = _squash(running[SIGNED_VOLUME], 0.5)
    running[VOLUME_TREND] = follow(running[VOLUME_TREND] + step.move, 0.0, worn) if window.trades else 0.0
    features[VOLUME_TREND] = _squash(running[VOLUME_TREND], step.volatility * np.sqrt(_VOLUME_SPAN / 2))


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
        stretch = _squash(spread - window.usual_spread, step.usual_move)
        if step.move:
            running[SPREAD_CHANGE] = running[LAST_MOVE] * _squash(spread - window.spread, step.usual_move)
        window.spread = spread
    features[SPREAD_CHANGE] = running[SPREAD_CHANGE] if step.bid > 0 else 0.0
    features[LAST_MOVE_BY_SPREAD] = running[LAST_MOVE] * stretch
    features[TREND_BY_SPREAD] = features[TREND_16] * stretch
    running[IMBALANCE] = _settled(follow(running[IMBALANCE], step.imbalance, 1 / 20))
    features[IMBALANCE] = step.imbalance
    features[IMBALANCE_CHANGE] = step.imbalance - running[IMBALANCE]


@inline
def _settled(average: float) -> float:
    return average if abs(average) > LEVEL else 0.0
