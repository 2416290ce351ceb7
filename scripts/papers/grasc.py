"""The GRASC-F paper's Figures 4 and 5 and Table 1, and the live model on planted patterns."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from stream_connectors import read_ticks
from stream_engine import Engine
from stream_engine.research.breakpoints import fit_breakpoints
from stream_engine.research.generated import generate
from stream_engine.research.study import EDGE, study
from tests.models.receptors.planted import READINGS, WINDOW, planted

SEEDS = range(3)
BARS = ("bars30m_LKOH", "bars5m_GAZP", "bars60m_MICEX")
BARS_WINDOW = 75  # 60,000 bars then give the paper's 200 test windows
SERIES = WALKS = 10


def main(data: Path, figures: Path) -> None:
    breakpoints(data)
    live_model()
    ablation(data)
    default_series()
    curve("eta", np.arange(1, 11) / 10, {"mu": 0.0}, figures / "receptors-eta.svg")
    curve("mu", np.arange(8) / 10, {"eta": 0.7}, figures / "receptors-mu.svg")
    real_bars(data)
    random_walks()


def breakpoints(data: Path) -> None:
    line = fit_breakpoints(*np.loadtxt(data / "breakpoints.csv", delimiter=",", skiprows=1, unpack=True), 2)
    print(f"Breakpoints {line.breakpoints.round(3)} (R: 7.152, 12.161), residual {line.residual:.3f}")


def live_model() -> None:
    by_prices: dict[str, list[float]] = {}
    for index, reading in enumerate(READINGS):
        shares = by_prices.setdefault(reading["prices"], [])
        for seed in SEEDS:
            prices, classes = planted(1000 + index * len(SEEDS) + seed, 600, **reading)
            ticks = pd.DataFrame({"symbol": "A", "ts": 1.6e9 + np.arange(len(prices)), "price": prices})
            p_up = Engine(horizon=WINDOW).replay(ticks)["p_receptors"].to_numpy(float, na_value=np.nan)
            shares.append(np.mean(np.sign(p_up[WINDOW - 1 :: 2 * WINDOW] - 0.5)[300:] == classes[300:]))
    print("\n| trends | mean right | worst series |\n| --- | --- | --- |")
    for name, shares in by_prices.items():
        print(f"| {name} | {np.mean(shares):.1%} | {min(shares):.1%} |", flush=True)


def ablation(data: Path) -> None:
    silenced = {"capacity": 1, "radius": 0.0, "forgetting": 1.0}  # each receptor dies at birth
    skills = []
    for path in sorted((data / "series").glob("*.csv.gz")):
        ticks = read_ticks(path)
        for horizon in (1, 10) if path.name.startswith("bars") else (10, 100):
            skills.append([_skill(ticks, horizon=horizon, receptors=each) for each in ({}, silenced)])
    gains = np.subtract(*np.transpose(skills)) * 100
    print(
        f"\nOver {len(gains)} real cases the receptors add {gains.mean():+.2f} points of skill "
        f"({gains.min():+.2f} to {gains.max():+.2f})"
    )


def _skill(ticks: pd.DataFrame, **settings: object) -> float:
    engine = Engine(**settings)
    engine.replay(ticks)
    return engine.scorecard()[engine.symbols[0]]["skill"]


def default_series() -> None:
    right, called, _ = np.transpose([_scores(seed=seed) for seed in range(SERIES)])
    print(
        f"\nStudy of {SERIES} default series, patterned test windows: {right.mean():.1%} right (worst "
        f"{right.min():.1%}), {called.mean():.1%} called (worst {called.min():.1%})"
    )


def curve(name: str, values: np.ndarray, fixed: dict[str, float], path: Path) -> None:
    print(f"\n| {name} | patterned: right | patterned: called | all: right |\n| --- | --- | --- | --- |")
    points = []
    for value in values:
        points.append(_scores(**fixed, **{name: value}))
        print(f"| {value:g} | {' | '.join(f'{share:.1%}' for share in points[-1])} |", flush=True)

    letters = {"eta": "η", "mu": "µ"}
    labels = (
        "right, of patterned windows called",
        "patterned windows called",
        "right, of all windows called",
    )
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for shares, label, style in zip(100 * np.transpose(points), labels, ("o-", "s--", "^:"), strict=True):
        axes.plot(values, shares, style, label=label, markersize=4)
    title = ", ".join(f"{letters[other]} = {value:g}" for other, value in fixed.items())
    axes.set(xlabel=letters[name], ylabel="% of test windows", ylim=(40, 102), title=title)
    axes.legend(loc="lower right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "figure"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _scores(**recipe: float) -> tuple[float, float, float]:
    prices, _, window = generate(**recipe)
    result = study(prices, window)
    patterned, called = result.windows % 2 == 0, result.directions != 0
    right = result.directions == result.actual
    return right[patterned & called].mean(), called[patterned].mean(), right[called].mean()


def real_bars(data: Path) -> None:
    print("\n| series | bars | error (95% interval) | majority's error | test windows | called | verdict |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in BARS:
        ticks = read_ticks(data / "series" / f"{name}.csv.gz")
        found = study(ticks, BARS_WINDOW).summary()
        low, high = found["accuracy_interval"]
        print(
            f"| {name} | {len(ticks):,} | {1 - found['accuracy']:.1%} ({1 - high:.0%} to {1 - low:.0%}) "
            f"| {1 - found['baseline']:.1%} | {found['test_windows']} | {found['called']} "
            f"| {found['verdict']} |",
            flush=True,
        )


def random_walks() -> None:
    walks = (np.exp(np.random.default_rng(seed).normal(0, 1e-3, 40_000).cumsum()) for seed in range(WALKS))
    found = [study(prices, 100).summary() for prices in walks]
    print(
        f"\nRandom walks: skill claimed on {sum(each['verdict'] == EDGE for each in found)} of {WALKS}; "
        f"mean validation fitness {np.mean([each['validation_fitness'] or 0 for each in found]):.1%}, "
        f"mean test accuracy {np.mean([each['accuracy'] or 0 for each in found]):.1%}"
    )
