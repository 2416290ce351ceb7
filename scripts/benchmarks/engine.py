"""The engine's speed from Python, how it scales, and how soon it starts."""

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
from scripts.benchmarks.peers import outcomes, peer_features
from stream_connectors import read_ticks
from stream_engine import Engine
from stream_engine.estimators import ClusterNetworkRegressor

HORIZON = 10
WARM = 10_000  # ticks that fill the models' memories before the clock starts
MICROSECONDS = "µs a tick"


def rows(data: Path) -> Iterator[Row]:
    series = {path.name[:-7]: read_ticks(path) for path in sorted((data / "series").glob("*.csv.gz"))}
    yield from replay_rows(series)
    yield from update_rows(series)
    yield estimator_row()
    yield from scaling_rows(series["quotes_EURUSD"])
    yield from starting_rows()


def replay_cost(ticks: pd.DataFrame, warm: int = WARM, **settings) -> float:
    engine = Engine(**settings)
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
        yield Row(what, MICROSECONDS, ours, peer, theirs, 2)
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
        yield Row(f"`Engine.update`, {name}", MICROSECONDS, cost, "river's scaler and logistic", peer_cost, 1)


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


def lengthened(ticks: pd.DataFrame, count: int, symbols: int = 1) -> pd.DataFrame:
    """The series' mid over and over, with interleaved symbols that each start at another place in it."""
    moves = np.diff(np.log(ticks["bid"] + ticks["ask"]))
    moves = np.r_[moves, -moves]
    places = np.arange(count // symbols)[:, None] + 997 * np.arange(symbols)
    return pd.DataFrame(
        {
            "ts": ticks["ts"][0] + pd.to_timedelta(np.arange(count) // symbols, unit="s"),
            "symbol": pd.Categorical.from_codes(
                np.arange(count) % symbols, [f"S{i}" for i in range(symbols)]
            ),
            "price": np.exp(np.cumsum(moves[places % len(moves)], axis=0)).ravel(),
        }
    )


def scaling_rows(ticks: pd.DataFrame) -> Iterator[Row]:
    short = partial(replay_cost, lengthened(ticks, WARM + 100_000))
    ours, theirs = paired(partial(replay_cost, lengthened(ticks, WARM + 10_000_000)), short, 3)
    yield Row("10 million ticks", MICROSECONDS, ours, "for 100,000", theirs, 0.85)
    ours, theirs = paired(partial(replay_cost, lengthened(ticks, 6_000_000, 1000), 4_000_000), short, 3)
    yield Row("1,000 interleaved symbols", MICROSECONDS, ours, "for one", theirs, 0.5)
    four = lengthened(ticks, 400_000, 4)
    for what, settings in {
        "A basket of four": {"basket": ["S0", "S1", "S2", "S3"]},
        "Time bars of five ticks": {"bar": "5s"},
        "Horizon 100": {"horizon": 100},
        "Horizon 10,000": {"horizon": 10_000},
    }.items():
        ours, theirs = paired(partial(replay_cost, four, 4 * WARM, **settings), partial(replay_cost, four), 3)
        yield Row(what, MICROSECONDS, ours, "by default", theirs)


def starting_rows() -> Iterator[Row]:
    def run(*arguments: str, **variables: str) -> float:
        command, environment = [sys.executable, *arguments], os.environ | variables
        return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))

    yield Row("`--help`", "s", median(lambda: run("-m", "stream_engine", "--help")), target=0.3)
    with tempfile.TemporaryDirectory() as empty:
        cold = run("-c", "from stream_engine import Engine; Engine()", STREAM_ENGINE_CACHE=empty)
    yield Row("First compile", "s", cold, target=30)
