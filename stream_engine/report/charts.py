"""The numbers behind the small charts of one symbol and horizon, rounded to what a chart can show."""

from itertools import accumulate
from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.engine.core import Engine
from stream_engine.evaluation import tallies as t
from stream_engine.evaluation.accounts import equity
from stream_engine.evaluation.scorecard import RECENT_SHARE, reliability
from stream_engine.report.history import History
from stream_engine.report.ranking import Lane
from stream_engine.report.samples import Sample
from stream_engine.report.timelines import BPS_DIGITS, Series, gaps, rounded, well_dated

# A point needs this many outcomes and horizons behind it, or it would draw noise.
FEWEST_OUTCOMES, FEWEST_HORIZONS = 30, 10
# The lanes share out the points of their lines, but each gets at least a few.
ALL_POINTS, FEWEST_POINTS = 12_000, 12
MOST_BARS = 10
SHAPE_WIDTH, SHAPE_HEIGHT = 120, 56

_GAINS = {
    "engine": t.GAIN,
    "base rate": t.BASE_RATE_GAIN,
    "momentum": t.MOMENTUM_GAIN,
    "reversal": t.REVERSAL_GAIN,
}
_SOURCES = {
    "price": "its own price",
    "quotes": "best quotes",
    "depth": "deeper book",
    "time_of_day": "time of day",
    "basket": "the basket as a whole",
}


def of(engine: Engine, history: History, lane: Lane, samples: list[Sample], lanes: int) -> Series:
    tallies, card = engine.scorekeeper.tallies(lane.slot, lane.horizon), lane.card
    scored, separate = tallies.blocks[:, [t.SCORED, t.SEPARATE]].sum(axis=0)
    fewest = max(FEWEST_OUTCOMES, round(FEWEST_HORIZONS * scored / max(separate, 1e-9)))
    points = max(ALL_POINTS // lanes, FEWEST_POINTS)
    ends = np.append(tallies.starts[1 : len(tallies.blocks)], tallies.record["ts"])
    return {
        "skill": recent_skill(tallies.blocks, ends, fewest, points),
        "latency": history.latencies.chart(lane.slot, lane.horizon),
        "cost": {
            "gross": card["gross_bps"],
            "interval": card["gross_bps_interval"],
            "stated": card["cost_bps"],
        },
        "reliability": reliability_points(tallies.bins, fewest),
        "accuracy": accuracy_against_coverage(tallies.bins, fewest, points),
        "models": models_over_time(samples),
    } | ({} if lane.has_every_trade else stored_earnings(engine, lane, points))


def stored_earnings(engine: Engine, lane: Lane, points: int) -> Series:
    """Of the whole record, as coarsely as the engine keeps them. They stand in for the history's."""
    _, blocks = engine.backtest.account(lane.slot, lane.horizon)
    total = equity(blocks, engine.config.cost_bps)
    curves = {"equity": total, "drawdown": total - np.maximum.accumulate(np.maximum(total, 0))}
    shown = _evenly(np.flatnonzero((blocks["trades"] > 0) & well_dated(blocks["ts"])), points)
    ms = gaps(blocks["ts"][shown] // 10**6)
    return {name: {"ms": ms, "value": rounded(curve[shown], BPS_DIGITS)} for name, curve in curves.items()}


def recent_skill(blocks: Array, ends: Array, fewest: int, points: int) -> Series:
    """Each forecaster's skill over the latest blocks, at the time when each block ended."""
    so_far = np.vstack([np.zeros(blocks.shape[1]), blocks.cumsum(axis=0)])
    starts = np.maximum(np.arange(1, len(so_far)) - (len(blocks) - int(len(blocks) * (1 - RECENT_SHARE))), 0)
    recent = so_far[1:] - so_far[starts]
    shown = _evenly(np.flatnonzero((recent[:, t.SCORED] >= fewest) & well_dated(ends)), points)
    lines = {
        name: _shares(recent[shown, column] / recent[shown, t.SCORED]) for name, column in _GAINS.items()
    }
    return {"ms": gaps(ends[shown] // 10**6), "lines": lines}


def reliability_points(bins: Array, fewest: int) -> Series:
    merged = reliability(bins)
    merged = merged[merged[:, t.FORECASTS] >= fewest]
    counts = merged[:, t.FORECASTS]
    return {
        "forecast": _shares(merged[:, t.P_UP_SUM] / counts),
        "rose": _shares(merged[:, t.UPS] / counts),
        "outcomes": counts.astype(int).tolist(),
    }


def accuracy_against_coverage(bins: Array, fewest: int, points: int) -> Series:
    """How often the side of p_up was right, if only forecasts of at least some confidence are kept."""
    half = t.BINS // 2
    bearish, bullish = bins[:half], bins[: half - 1 : -1]  # both from the most confident inwards
    counts = bearish[:, t.FORECASTS] + bullish[:, t.FORECASTS]
    kept = counts.cumsum()
    right = (bearish[:, t.FORECASTS] - bearish[:, t.UPS] + bullish[:, t.UPS]).cumsum()
    shown = _evenly(np.flatnonzero((counts > 0) & (kept >= fewest)), points)
    return {
        "coverage": _shares(kept[shown] / kept[-1]),
        "accuracy": _shares(right[shown] / kept[shown]),
        "confidence": _shares(1 - np.arange(1, half + 1)[shown] / t.BINS),
    }


def models_over_time(samples: list[Sample]) -> Series:
    ms = np.array([each.ms for each in samples], np.int64)
    samples = [each for each, sound in zip(samples, well_dated(ms), strict=True) if sound]
    names = samples[-1].shares if samples else {}
    return {
        "ms": gaps(ms[well_dated(ms)]),
        "shares": {name: [round(each.shares.get(name, 0), 2) for each in samples] for name in names},
        "nodes": [each.nodes for each in samples],
    }


def pushes(engine: Engine, lane: Lane) -> dict[str, list[tuple[str, float]]]:
    """Shares of all pushes: by kind of input, with the other symbols as one kind, and by other symbol."""
    influences = engine.influences(lane.symbol, lane.card["horizon"])
    total = sum(sum(part.values()) for part in influences.values())
    inputs = {_SOURCES.get(name, name): size for name, size in influences["sources"].items()}
    inputs |= {f"your column “{name}”": size for name, size in influences["features"].items()}
    if influences["symbols"]:
        inputs["single other symbols"] = sum(influences["symbols"].values())
    return {"inputs": _largest(inputs, total), "symbols": _largest(influences["symbols"], total)}


def _largest(sizes: dict[str, float], total: float) -> list[tuple[str, float]]:
    shares = sorted(((name, size / total) for name, size in sizes.items()), key=lambda pair: -pair[1])
    rest = [share for _, share in shares[MOST_BARS:]]
    return shares[:MOST_BARS] + [(f"{len(rest):,} more", sum(rest))] * bool(rest)


def outline(shape: list[list[float]]) -> str:
    """A receptor's (slope, duration) segments as the points of an SVG polyline that fills its box."""
    xs = [0, *accumulate(duration for _, duration in shape)]
    ys = [0, *accumulate(-slope * duration for slope, duration in shape)]
    across, down, top = SHAPE_WIDTH / (xs[-1] or 1), SHAPE_HEIGHT / (max(ys) - min(ys) or 1), min(ys)
    return " ".join(f"{x * across:.0f},{(y - top) * down:.0f}" for x, y in zip(xs, ys, strict=True))


def sketches(receptors: list[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """Each one's outline, what followed it, and its length and strength."""
    return [
        (
            outline(each["shape"]),
            f"{each['ups']} up, {each['downs']} down",
            f"{sum(steps for _, steps in each['shape']):.0f} steps, strength {each['firing_strength']:.2f}",
        )
        for each in receptors
    ]


def _shares(values: Array) -> list[float]:
    short: list[float] = values.round(4).tolist()
    return short


def _evenly(places: Array, most: int) -> Array:
    """At most so many, and the last among them."""
    return places[::-1][:: len(places) // most + 1][::-1]
