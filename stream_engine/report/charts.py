"""The numbers behind each chart of a symbol, rounded to what a chart can show."""

from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.evaluation import tallies as t
from stream_engine.evaluation.scorecard import reliability
from stream_engine.report.history import History, Sample

Series = dict[str, Any]

FEWEST_OUTCOMES, FEWEST_HORIZONS = 30, 10  # behind a point; fewer would draw noise
SHAPE_WIDTH, SHAPE_HEIGHT = 120, 56

_GAINS = {
    "engine": t.GAIN,
    "base rate": t.BASE_RATE_GAIN,
    "momentum": t.MOMENTUM_GAIN,
    "reversal": t.REVERSAL_GAIN,
}


def chart_data(history: History, slot: int) -> dict[str, Series]:
    tallies = history.engine.scorekeeper.tallies(slot)
    scored, separate = tallies.blocks[:, [t.SCORED, t.SEPARATE]].sum(axis=0)
    fewest = max(FEWEST_OUTCOMES, round(FEWEST_HORIZONS * scored / max(separate, 1e-9)))
    return {
        "price": price_with_calls(history.trace.spans(slot)),
        "closeUp": close_up(history.trace.close_up(slot)),
        "skill": skill_over_time(tallies.blocks, fewest),
        "reliability": reliability_points(tallies.bins, fewest),
        "accuracy": accuracy_against_coverage(tallies.bins, fewest),
        "models": models_over_time(history.samples(slot)),
    }


def price_with_calls(spans: Array) -> Series:
    return {
        "step": spans["seq"].tolist(),
        "ms": (spans["ts"] // 10**6).tolist(),
        **{name: _prices(spans[name]) for name in ("price", "low", "high")},
        "up": _shares(spans["up_calls"] / spans["steps"]),
        "down": _shares(spans["down_calls"] / spans["steps"]),
    }


def close_up(points: Array) -> Series:
    return {
        "step": points["seq"].tolist(),
        "ms": (points["ts"] // 10**6).tolist(),
        "price": _prices(points["price"]),
        "direction": points["direction"].tolist(),
    }


def skill_over_time(blocks: Array, fewest: int) -> Series:
    """Each forecaster's skill from the first step up to the end of each block."""
    so_far = blocks.cumsum(axis=0)
    so_far = so_far[so_far[:, t.SCORED] >= fewest]
    lines = {name: _shares(so_far[:, column] / so_far[:, t.SCORED]) for name, column in _GAINS.items()}
    return {"step": so_far[:, t.STEPS].astype(int).tolist(), "lines": lines}


def reliability_points(bins: Array, fewest: int) -> Series:
    merged = reliability(bins)
    merged = merged[merged[:, t.FORECASTS] >= fewest]
    counts = merged[:, t.FORECASTS]
    return {
        "forecast": _shares(merged[:, t.P_UP_SUM] / counts),
        "rose": _shares(merged[:, t.UPS] / counts),
        "outcomes": counts.astype(int).tolist(),
    }


def accuracy_against_coverage(bins: Array, fewest: int) -> Series:
    """How often the side of p_up was right, if only forecasts of at least some confidence are kept."""
    half = t.BINS // 2
    bearish, bullish = bins[:half], bins[: half - 1 : -1]  # both from the most confident inwards
    counts = bearish[:, t.FORECASTS] + bullish[:, t.FORECASTS]
    kept = counts.cumsum()
    right = (bearish[:, t.FORECASTS] - bearish[:, t.UPS] + bullish[:, t.UPS]).cumsum()
    shown = (counts > 0) & (kept >= fewest)
    return {
        "coverage": _shares(kept[shown] / kept[-1]),
        "accuracy": _shares(right[shown] / kept[shown]),
        "confidence": _shares(1 - np.arange(1, half + 1)[shown] / t.BINS),
    }


def models_over_time(samples: list[Sample]) -> Series:
    shares = {name: _shares(np.array([each.shares[name] for each in samples])) for name in samples[-1].shares}
    return {
        "step": [each.seq for each in samples],
        "shares": shares,
        "nodes": [each.nodes for each in samples],
    }


def outline(shape: list[list[float]]) -> str:
    """A receptor's (slope, duration) segments as the points of an SVG polyline that fills its box."""
    slopes, durations = np.array(shape).T
    x, y = np.append(0, durations).cumsum(), np.append(0, -slopes * durations).cumsum()
    x, y = x / (x[-1] or 1), (y - y.min()) / (np.ptp(y) or 1)
    return " ".join(f"{a * SHAPE_WIDTH:.1f},{b * SHAPE_HEIGHT:.1f}" for a, b in zip(x, y, strict=True))


def _shares(values: Array) -> list[float]:
    rounded: list[float] = values.round(5).tolist()
    return rounded


def _prices(values: Array) -> list[float]:
    return [float(f"{value:.9g}") for value in values.tolist()]
