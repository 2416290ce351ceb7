"""Forecast skill against the peers', calibration, what each model adds, and the gate on noise."""

from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from river import linear_model, optim, tree

from scripts.benchmarks import markets
from scripts.benchmarks.pairs import Row
from scripts.benchmarks.peers import forecasts, outcomes, peer_features
from scripts.benchmarks.silence import Silence
from stream_connectors import read_ticks
from stream_engine import Engine
from stream_engine.models.registry import MODELS
from stream_engine.research.generated import generate
from tests import series
from tests.series import calibration_error, skill

RICH = 0.1
HELD_OUT = "ETHUSDT|NZDUSD|GC|LKOH"  # the series that took no part in choosing the defaults
ADDED = [f"{model} add" for model in MODELS]


def rows(data: Path) -> Iterator[Row]:
    added: dict[str, pd.Series] = {}
    yield from market_rows(data, added)
    yield from series_rows(data, added)
    for name, measure in generated():
        added[name] = ablation(measure).iloc[0]
    print_table(pd.DataFrame(added).T.rename_axis("skill, %"))
    yield from planted_rows()
    yield from noise_rows()


def market_rows(data: Path, added: dict[str, pd.Series]) -> Iterator[Row]:
    parts, on_clock = [], []
    for name in markets.CHOSEN_ON:
        market = markets.Market(data, name)
        steps = list(market.forecasts())
        skills = ablation(lambda market=market: list(map(market.skill, market.forecasts())))
        parts.append(market.cases.join(skills).assign(last_quarter=list(map(market.late_skill, steps))))
        added[name] = skills.mean()
        on_clock += steps if market.on_clock else []
    cases = pd.concat(parts)
    held_out = cases[cases["held_out"]]
    print_table(cases.set_index(["market", "symbol", "horizon"])[[*markets.PEERS, "engine"]])
    print_table(cases.groupby("market", sort=False)[[*markets.PEERS, "engine"]].mean())
    unseen = held_out.groupby("market", sort=False)[["expert", "engine", "last_quarter"]].mean()
    print_table(unseen.rename_axis("held-out symbols"))

    for name, part in cases.groupby("market", sort=False):
        yield _against(f"Mean skill, {name}", part, "expert", "the expert", 1.0)
    yield Row("Mean of the six ratios", "×", markets.ratios(cases).mean(), target=1.1, is_score=True)
    yield Row("the same on held-out symbols", "×", markets.ratios(held_out).mean(), is_score=True)
    yield Row("Least skill on the markets", "%", 100 * cases["engine"].min(), target=-0.3, is_score=True)
    yield from _calibration_rows(markets.pooled_steps(on_clock), "on the clock", 2, 2)


def series_rows(data: Path, added: dict[str, pd.Series]) -> Iterator[Row]:
    cases = pd.read_csv(data / "series" / "peers.tsv", sep="\t")[["series", "horizon", "best"]]
    results, pooled = [], []
    for name, horizon, _ in cases.itertuples(index=False):
        ticks = read_ticks(data / "series" / f"{name}.csv.gz")
        signals = Engine(horizon=horizon).replay(ticks)
        results.append(
            ablation(_skill_of(ticks, horizon=horizon)).assign(river=best_of_river(ticks, signals))
        )
        pooled.append(signals[:-horizon].assign(outcome=outcomes(signals["price"].to_numpy(), horizon)))
    cases = cases.join(pd.concat(results, ignore_index=True))
    print_table(cases.set_index(["series", "horizon"])[["best", "river", "engine"]])
    thin, rich = cases[cases["best"] < RICH], cases[cases["best"] >= RICH]
    bars, peer = cases[cases["series"].str.startswith("bars")], "best of nine"
    for kind, part, target in (("thin", thin, 1.55), ("rich", rich, 1.04), ("bar", bars, 1.0)):
        yield _against(f"Mean skill, {len(part)} {kind} cases", part, "best", peer, target)
        yield _against(
            "the same on held-out series", part[part["series"].str.contains(HELD_OUT)], "best", peer
        )
    yield _against("Mean skill, thin cases", thin, "river", "best of river's five")
    yield Row("Least skill on the series", "%", 100 * cases["engine"].min(), target=-0.15, is_score=True)
    yield from _calibration_rows(pd.concat(pooled), "on the series", 1)
    yield Row("Slope of the move on `expected_bps`, where called", "", expected_slope(pooled), is_score=True)
    added["thin series"], added["rich series"] = (part[["engine", *ADDED]].mean() for part in (thin, rich))


def planted_rows() -> Iterator[Row]:
    for strength, target in ((0.4, 0.9), (0.15, None)):
        ticks, best = series.with_planted_column(30_000, strength=strength)
        signals = Engine(horizon=1, features=[f"c{index}" for index in range(10)]).replay(ticks)
        ours, possible = 100 * skill(signals), 100 * skill(signals.assign(p_up=best))
        yield Row("A planted column among nine useless ones", "%", ours, "possible", possible, target, True)
    ticks = series.timed_drifts()
    ours = series.skill_on_the_clock(Engine(horizon="10s").replay(ticks), "10s")
    in_steps = [Engine(horizon=steps).replay(ticks) for steps in (1, 3, 10, 20, 30, 50, 100)]
    best = max(map(skill, in_steps))
    yield Row("A drift of 10 s on irregular ticks", "%", 100 * ours, "best step horizon", 100 * best, 1, True)
    best = max(series.skill_on_the_clock(signals, "10s") for signals in in_steps)
    yield Row(
        "the same, all scored on the clock", "%", 100 * ours, "best step horizon", 100 * best, None, True
    )


def noise_rows() -> Iterator[Row]:
    called = round(150 * series.share_of_walks_called(50))
    yield Row("Random walks that ever get a call, of 150", "", called, target=3)
    eight = {"horizon": "1s,2s,5s,10s,30s,1m,2m,5m", "spread_bps": 0}  # so that no cost holds a call back
    called = round(150 * series.share_of_walks_called(50, **eight))
    yield Row("The same with eight horizons", "", called, target=3)
    for what, settings in (("ticks", {}), ("5s bars", {"bar": "5s", "horizon": "5s,30s"})):
        baskets = (series.walks_with_a_factor(seed, 20_000) for seed in range(15))
        signals = (Engine(basket="all", **settings).replay(ticks) for ticks in baskets)
        called = sum(each.groupby("symbol")["direction"].any().sum() for each in signals)
        yield Row(f"the same in baskets of ten that share a factor, on {what}", "", called, target=3)
    during, after = series.calls_as_skill_comes_and_goes()
    yield Row("Steps called at autocorrelation 0.8", "%", 100 * during, target=30, is_score=True)
    yield Row("Steps called from 10,000 after that ends", "%", 100 * after, target=2)


def _against(what: str, cases: pd.DataFrame, column: str, peer: str, target: float | None = None) -> Row:
    return Row(what, "%", 100 * cases["engine"].mean(), peer, 100 * cases[column].mean(), target, True)


def _calibration_rows(steps: pd.DataFrame, where: str, up: float, move: float | None = None) -> Iterator[Row]:
    moved = steps[steps["outcome"] != 0]
    error = calibration_error(moved["p_up"], moved["outcome"] > 0)
    yield Row(f"Calibration error of `p_up` {where}", "%", 100 * error, target=up)
    error = calibration_error(steps["p_move"], steps["outcome"] != 0)
    yield Row(f"Calibration error of `p_move` {where}", "%", 100 * error, target=move)


def best_of_river(ticks: pd.DataFrame, signals: pd.DataFrame) -> float:
    prices, horizon = signals["price"].to_numpy(), int(signals["horizon"][0])
    features, known = peer_features(ticks, prices), outcomes(prices, horizon).tolist()
    models = [
        linear_model.LogisticRegression(optim.SGD(rate), intercept_lr=rate / 10)
        for rate in (0.0003, 0.001, 0.003, 0.01)
    ]
    models.append(tree.HoeffdingTreeClassifier(leaf_prediction="mc"))
    return max(skill(signals.assign(p_up=forecasts(model, features, known, horizon))) for model in models)


def ablation(measure: Callable[[], list[float]]) -> pd.DataFrame:
    """The skills that `measure` gives, and how much of them goes when one model always says 0.5."""
    skills = pd.DataFrame({"engine": measure()})
    for model, column in zip(MODELS, ADDED, strict=True):
        with patch.dict(MODELS, {model: Silence}):
            skills[column] = skills["engine"] - measure()
    return skills


def _skill_of(ticks: pd.DataFrame, **settings: object) -> Callable[[], list[float]]:
    """Of the symbol A, if there is a basket."""

    def measure() -> list[float]:
        signals = Engine(**settings).replay(ticks)
        return [skill(signals.query("symbol == 'A'") if "basket" in settings else signals)]

    return measure


def generated() -> Iterator[tuple[str, Callable[[], list[float]]]]:
    patterns = series.ticks_at(generate(pairs=600, eta=0.7, mu=0.3, seed=1).prices)
    yield "planted patterns, horizon 400", _skill_of(patterns, horizon=400)
    yield (
        "large or small returns, horizon 1",
        _skill_of(series.walk(series.large_or_small(30_000)), horizon=1),
    )
    moves = np.random.default_rng(0).normal(size=(2, 30_000)) * 1e-4
    leader, follower = series.walk(moves[0], "B"), series.walk(np.roll(moves[0], 3) + moves[1] / 5)
    pair = pd.concat([leader, follower]).sort_values("ts", kind="stable")
    yield "a basket's follower, three steps late", _skill_of(pair, horizon=1, basket=["A", "B"])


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
