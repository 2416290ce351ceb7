"""The engine's speed from Python, and how soon it starts."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import padasip
import pandas as pd
from river import forest, linear_model

from scripts.benchmarks.glued import Forecaster
from scripts.benchmarks.pairs import Row, median, paired, seconds
from scripts.benchmarks.peers import glued_market, outcomes, peer_features
from stream_connectors import read_ticks
from stream_engine import Engine
from stream_engine.estimators import ClusterNetworkRegressor

HORIZON = 10
WARM = 10_000  # ticks that fill the models' memories before the clock starts
_ON_BARS = {"bar": "1s", "horizon": ["1s", "10s", "60s"], "basket": "all"}
_CANDLES = {"horizon": [1, 3, 12], "basket": "all"}
MARKETS = {
    **dict.fromkeys(["stocks", "currencies", "perpetuals"], _ON_BARS),
    "depth": {"horizon": [1, 5, 20]},
    **dict.fromkeys(["candles_moscow", "candles_coins"], _CANDLES),
}
MICROSECONDS = "µs a tick"


def rows(data: Path) -> Iterator[Row]:
    series = {path.name[:-7]: read_ticks(path) for path in sorted((data / "series").glob("*.csv.gz"))}
    yield from replay_rows(series)
    yield from update_rows(series)
    yield from market_rows(data)
    yield estimator_row()
    yield from starting_rows()


def on_one_core(**settings) -> Engine:
    engine = Engine(**settings)
    engine.threads = 1
    return engine


def replay_cost(ticks: pd.DataFrame, warm: int = WARM, **settings) -> float:
    engine = on_one_core(**settings)
    engine.replay(ticks[:warm])
    return seconds(lambda: engine.replay(ticks[warm:])) / (len(ticks) - warm) * 1e6


def river_cost(make, lessons: list, warm: int = 0) -> float:
    model = make()

    def run(part: list) -> None:
        for x, up in part:
            model.predict_proba_one(x)
            model.learn_one(x, up)

    run(lessons[:warm])
    return seconds(lambda: run(lessons[warm:])) / (len(lessons) - warm) * 1e6


def replay_rows(series: dict[str, pd.DataFrame]) -> Iterator[Row]:
    logistic, forests, small = {}, [], []
    for name, ticks in series.items():
        prices = Engine().replay(ticks)["price"].to_numpy()
        ups = (outcomes(prices, HORIZON) > 0).tolist()
        lessons = list(zip(peer_features(ticks, prices), ups, strict=False))
        ours, theirs = (
            partial(replay_cost, ticks),
            partial(river_cost, linear_model.LogisticRegression, lessons),
        )
        logistic[name] = paired(ours, theirs)
        small.append(
            paired(
                partial(replay_cost, ticks[: WARM + 5000]),
                partial(theirs.func, theirs.args[0], lessons[:5000]),
            )
        )
        forests.append(paired(ours, partial(river_cost, forest.ARFClassifier, lessons[:3000], 2000), 3))

    peer = "river's logistic regression"
    worst = min(logistic, key=lambda name: logistic[name][1] / logistic[name][0])
    for what, (ours, theirs) in {
        f"`Engine.replay`, mean of {len(series)} real series": np.mean(list(logistic.values()), axis=0),
        f"the same, on the worst of them ({worst})": logistic[worst],
        "the same, 5,000 ticks a call": np.mean(small, axis=0),
    }.items():
        yield Row(what, MICROSECONDS, ours, peer, theirs, 4 if "mean" in what else 2)
    ours, theirs = np.mean(forests, axis=0)
    yield Row("`Engine.replay`, the same series", MICROSECONDS, ours, "river's adaptive forest", theirs, 25)


def update_rows(series: dict[str, pd.DataFrame]) -> Iterator[Row]:
    def ours(ticks: list[tuple[float, float]]) -> float:
        engine = Engine()

        def run(part: list[tuple[float, float]]) -> None:
            for ts, price in part:
                engine.update("A", ts=ts, price=price)

        run(ticks[:WARM])
        return seconds(lambda: run(ticks[WARM:])) / (len(ticks) - WARM) * 1e6

    def theirs(ticks: list[tuple[float, float]]) -> float:
        forecaster = Forecaster()

        def run() -> None:
            for _, price in ticks:
                forecaster.update(price)

        return seconds(run) / len(ticks) * 1e6

    for name in ("trades_SPY", "bars5m_GAZP"):
        times = series[name]["ts"].dt.as_unit("us").astype("int64") / 1e6
        ticks = list(zip(times, series[name]["price"], strict=True))
        cost, peer_cost = paired(partial(ours, ticks), partial(theirs, ticks))
        yield Row(
            f"`Engine.update`, {name}", MICROSECONDS, cost, "river's scaler and logistic", peer_cost, 2.5
        )


def market_rows(data: Path) -> Iterator[Row]:
    """Each side starts from the same DataFrame, with nothing learned."""
    totals = np.zeros(3)
    for name, settings in MARKETS.items():
        ticks = read_ticks(data / "markets" / f"{name}.parquet")
        ours = partial(seconds, lambda: Engine(**settings).replay(ticks))  # noqa: B023
        theirs = partial(seconds, partial(glued_market, ticks, settings.get("bar"), settings["horizon"]))
        cost, peer_cost = paired(ours, theirs, 3)
        alone = partial(seconds, lambda: on_one_core(**settings).replay(ticks))  # noqa: B023
        totals += cost, peer_cost, median(alone, 3)
        yield Row(f"`Engine.replay`, {name}, three horizons", "s", cost, "river, the same job", peer_cost)
    yield Row("the six markets together", "s", totals[0], "river, the same job", totals[1], 10)
    yield Row("the same on one core", "s", totals[2], "river, the same job", totals[1])


def estimator_row() -> Row:
    nodes, features = 24, 7
    inputs = np.random.default_rng(0).random((20_000, nodes + features + 1))
    samples = [(dict(enumerate(row[:features])), math.sin(6 * row[0])) for row in inputs.tolist()]

    def ours() -> None:
        model = ClusterNetworkRegressor(max_nodes=nodes)
        for x, y in samples:
            model.predict_one(x)
            model.learn_one(x, y)

    def theirs() -> None:
        model = padasip.filters.FilterRLS(inputs.shape[1], mu=0.999)
        for x, (_, y) in zip(inputs, samples, strict=True):
            model.predict(x)
            model.adapt(y, x)

    cost, peer_cost = np.array(paired(partial(seconds, ours), partial(seconds, theirs))) / len(samples) * 1e6
    return Row("Network estimator, 32 weights", "µs a sample", cost, "padasip's RLS", peer_cost, 3)


def starting_rows() -> Iterator[Row]:
    def run(*arguments: str, **variables: str) -> float:
        command, environment = [sys.executable, *arguments], os.environ | variables
        return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))

    yield Row("`--help`", "s", median(lambda: run("-m", "stream_engine", "--help")), target=0.3)
    with tempfile.TemporaryDirectory() as empty:
        cold = run("-c", "from stream_engine import Engine; Engine()", STREAM_ENGINE_CACHE=empty)
    yield Row("First compile", "s", cold, target=30)
