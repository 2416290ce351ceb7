"""Forecast skill against the peers', calibration, what each model adds, and the gate on noise."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from river import linear_model, optim, tree

from scripts.benchmarks.pairs import Row
from scripts.benchmarks.peers import forecasts, outcomes, peer_features
from stream_connectors import read_ticks
from stream_engine import Config, Engine
from stream_engine.decision.mixer import Mixer
from stream_engine.records.steps import blank_steps
from stream_engine.research.generated import generate
from tests import series
from tests.series import skill

MODELS = ("receptors", "network", "neighbours")
RICH = 0.1


def rows(data: Path) -> Iterator[Row]:
    cases = pd.read_csv(data / "series" / "peers.tsv", sep="\t")[["series", "horizon", "best"]]
    results, pooled = [], []
    for name, horizon, _ in cases.itertuples(index=False):
        ticks = read_ticks(data / "series" / f"{name}.csv.gz")
        signals = Engine(horizon=horizon).replay(ticks)
        results.append({"river": best_of_river(ticks, signals), **ablation(signals)})
        ended = outcomes(signals["price"].to_numpy(), horizon)
        pooled.append(signals[:-horizon].assign(outcome=ended))
    cases = cases.join(pd.DataFrame(results))
    thin, rich = cases[cases["best"] < RICH], cases[cases["best"] >= RICH]
    print_table(cases.set_index(["series", "horizon"]))
    means = {"thin cases": thin.iloc[:, 4:].mean(), "rich cases": rich.iloc[:, 4:].mean()}
    print_table(pd.DataFrame(means | {name: ablation(signals) for name, signals in generated()}).T)

    for kind, part, target in (("thin", thin, 1.2), ("rich", rich, 1.0)):
        ours = 100 * part["engine"].mean()
        for column, peer in (("best", "best of nine"), ("river", "best of river's five")):
            yield Row(
                f"Mean skill, {len(part)} {kind} cases",
                "%",
                ours,
                peer,
                100 * part[column].mean(),
                target,
                True,
            )
    yield Row("Mean skill, all cases", "%", 100 * cases["engine"].mean(), target=14.8, is_score=True)
    yield Row("Least skill", "%", 100 * cases["engine"].min(), target=-0.15, is_score=True)

    steps = pd.concat(pooled)
    moved = steps[steps["outcome"] != 0]
    error = series.calibration_error
    yield Row("Calibration error of `p_up`", "%", 100 * error(moved["p_up"], moved["outcome"] > 0), target=1)
    yield Row("Calibration error of `p_move`", "%", 100 * error(steps["p_move"], steps["outcome"] != 0))
    yield Row("Slope of the move on `expected_bps`, where called", "", expected_slope(pooled), is_score=True)
    yield Row(
        "Random walks that ever get a call, of 150", "%", 100 * series.share_of_walks_called(50), target=3
    )
    during, after = series.calls_as_skill_comes_and_goes()
    yield Row("Steps called at autocorrelation 0.8", "%", 100 * during, target=30, is_score=True)
    yield Row("Steps called from 10,000 after that ends", "%", 100 * after, target=2)


def best_of_river(ticks: pd.DataFrame, signals: pd.DataFrame) -> float:
    prices, horizon = signals["price"].to_numpy(), int(signals["horizon"][0])
    features, known = peer_features(ticks, prices), outcomes(prices, horizon).tolist()
    models = [
        linear_model.LogisticRegression(optim.SGD(rate), intercept_lr=rate / 10)
        for rate in (0.0003, 0.001, 0.003, 0.01)
    ]
    models.append(tree.HoeffdingTreeClassifier(leaf_prediction="mc"))
    return max(skill(signals.assign(p_up=forecasts(model, features, known, horizon))) for model in models)


def ablation(signals: pd.DataFrame) -> dict[str, float]:
    """The engine's skill, and how much of it goes when the mixer is denied one model's opinion."""
    whole = skill(remixed(signals, None))
    return {"engine": skill(signals)} | {f"{m} add": whole - skill(remixed(signals, m)) for m in MODELS}


def remixed(signals: pd.DataFrame, muted: str | None) -> pd.DataFrame:
    horizon, steps = int(signals["horizon"][0]), blank_steps(len(signals))
    steps.rows["seq"] = signals["seq"]
    steps.rows["outcome"][horizon:] = outcomes(signals["price"].to_numpy(), horizon)
    for model in MODELS:
        steps.rows[f"p_{model}"] = 0.5 if model == muted else signals[f"p_{model}"]
    steps.rows["p_extra"] = np.nan
    mixer = Mixer(Config(horizon=horizon))
    mixer.reserve(1)
    mixer.advance(steps)
    return signals.assign(p_up=steps.rows["p_up"])


def generated() -> Iterator[tuple[str, pd.DataFrame]]:
    patterns = generate(pairs=600, eta=0.7, mu=0.3, seed=1).prices
    yield "planted patterns, horizon 400", Engine(horizon=400).replay(series.ticks_at(patterns))
    yield (
        "large or small returns, horizon 1",
        Engine(horizon=1).replay(series.walk(series.large_or_small(30_000))),
    )
    moves = np.random.default_rng(0).normal(size=(2, 30_000)) * 1e-4
    leader, follower = series.walk(moves[0], "A"), series.walk(np.roll(moves[0], 3) + moves[1] / 5, "B")
    pair = pd.concat([leader, follower]).sort_values("ts", kind="stable")
    signals = Engine(horizon=1, basket=["A", "B"]).replay(pair)
    yield "a basket's follower, three steps late", signals[signals["symbol"] == "B"].reset_index(drop=True)


def expected_slope(cases: list[pd.DataFrame]) -> float:
    """The median over cases of the regression of the actual move on the expected one; 1 is calibrated."""
    slopes = []
    for steps in cases:
        actual = 1e4 * (steps["price"].shift(-steps["horizon"][0]) / steps["price"] - 1)
        expected = steps["expected_bps"][(steps["direction"] != 0) & actual.notna()]
        if len(expected) > 1000:
            slopes.append(expected @ actual[expected.index] / (expected @ expected))
    return float(np.median(slopes))


def print_table(skills: pd.DataFrame) -> None:
    table = (100 * skills).map("{:.2f}".format).reset_index().astype(str)
    print()
    for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print(f"| {' | '.join(cells)} |")
