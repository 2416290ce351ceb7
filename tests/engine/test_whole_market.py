"""What the engine learns from other symbols, the user's columns and the clock, and what it says of that."""

import numpy as np
import pandas as pd
import pytest

from scripts.benchmarks.markets import Market
from stream_engine import Config, Engine
from stream_engine.models.network.forecasts import RECORD_EVERY
from stream_engine.records.lanes import Lanes
from tests import series
from tests.series import autocorrelated, market, skill, walk, with_planted_column

COLUMNS = [f"c{index}" for index in range(10)]
DISGUISES = {
    "in large units": lambda column, _: 5e12 + 1e9 * column,
    "heavy-tailed": lambda column, _: np.exp(3 * column),
    "on a trend": lambda column, _: column + np.arange(len(column)) / 20,
    "summed up": lambda column, _: column.cumsum(),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_planted_column_is_used_among_useless_ones_and_is_no_leak(disguise):
    ticks, best = with_planted_column(30_000, DISGUISES[disguise])
    engine = Engine(horizon=1, features=COLUMNS)
    signals = engine.replay(ticks)
    assert skill(signals) >= 0.9 * skill(signals.assign(p_up=best))
    assert next(iter(engine.influences("A")["features"])) == "c0"
    assert "leak" not in str(engine.card("A")["notes"])


@pytest.mark.parametrize("ahead", [1, 10])
def test_a_column_that_holds_the_future_is_named(ahead):
    ticks, _ = with_planted_column(3000, strength=0)
    engine = Engine(features=COLUMNS)
    engine.replay(ticks.assign(c4=ticks["price"].shift(-ahead) / ticks["price"]))
    assert [note.split(":")[0] for note in engine.card("A")["notes"] if "leak" in note] == [
        "The feature 'c4' is a likely leak"
    ]


def test_a_column_keeps_what_it_has_learned_when_others_come_and_go():
    ticks, _ = with_planted_column(7000, strength=1)
    before = Engine(horizon=[1, 12], features=["c1", "c2", "c0"])
    before.replay(ticks[:6000])
    after = Engine.restore(before.snapshot(), Config.build({"horizon": 1, "features": ["c0", "c5"]}))
    assert after.influences("A")["features"] == {"c0": before.influences("A")["features"]["c0"]}
    unchanged = before.replay(ticks[6000:]).query("horizon == 1")
    assert skill(after.replay(ticks[6000:])) > 0.97 * skill(unchanged) > 0.25


def test_a_stored_state_goes_on_under_the_new_defaults():
    ticks = market(3000)
    before = Engine(neighbours={"k": [32, 256]}, network={"forgetting": 0.99999})
    before.replay(ticks[:2000])
    after = Engine.restore(before.snapshot(), Config())
    assert after.explain("A")["neighbours"]["stored"] == before.explain("A")["neighbours"]["stored"]
    assert (after.replay(ticks[2000:])["p_up"] - before.replay(ticks[2000:])["p_up"]).abs().max() < 0.02


def test_the_one_leader_of_a_large_basket_is_found():
    moves = np.random.default_rng(0).normal(size=(32, 1500)) * 1e-4
    moves[0] += np.roll(moves[25], 2)
    ticks = pd.concat([walk(each, f"S{index:02}") for index, each in enumerate(moves)])
    engine = Engine(horizon=1, basket="all")
    signals = engine.replay(ticks.sort_values("ts", kind="stable"))
    assert skill(signals.query("symbol == 'S00'")) > 0.15
    assert [(row["leader"], row["follower"]) for row in engine.leads() if row["sure"]] == [("S25", "S00")]
    assert next(iter(engine.influences("S00")["symbols"])) == "S25"
    assert skill(signals.query("symbol == 'S00'")[700:].dropna(), "p_neighbours") > 0.05
    assert any(name.startswith("S25.") for name in engine.explain("S00")["pushes"]["inputs"])


@pytest.mark.parametrize("settings", [{}, {"bar": "5s", "horizon": "5s,30s"}])
def test_a_shared_factor_at_unequal_rates_is_no_edge(settings):
    engine = Engine(basket="all", **settings)
    assert not engine.replay(series.walks_with_a_factor(0, 12_000))["direction"].any()
    assert not any(row["sure"] for row in engine.leads())


@pytest.mark.parametrize("bar", [{}, {"bar": "1s", "horizon": "1s"}])
@pytest.mark.parametrize("source", ["feature", "member", "both"])
def test_a_feed_that_is_quicker_than_the_prices_is_no_edge(source, bar):
    """All stamps are true, but A's quotes arrive 0.8 s after the rest."""
    prices = (100 * np.exp(np.random.default_rng(0).normal(0, 2e-4, 6000).cumsum())).tolist()
    engine = Engine(features=["trend"], basket=["A", "B"], **bar)
    for now in range(10, len(prices)):
        if source != "feature":
            engine.update("B", 1.7e9 + now / 10, prices[now])
        if source != "member":
            engine.update("A", 1.7e9 + now / 10, trend=prices[now] - prices[now - 8])
        engine.update("A", 1.7e9 + (now - 8) / 10, bid=prices[now - 8] - 0.002, ask=prices[now - 8] + 0.002)
    card = engine.card("A")
    assert card["scored"] > 500 and card["skill"] < 0.01 and not card["calls"]


def test_a_feature_that_comes_early_is_used_once_the_prices_reach_it():
    moves = np.random.default_rng(0).normal(0, 1e-4, 4000)
    drifts = np.repeat(np.random.default_rng(1).choice([-1e-4, 1e-4], 100), 40)
    engine = Engine(features=["drift"], horizon=1)
    for now, price in enumerate((100 * np.exp((moves + drifts).cumsum()))[:-3].tolist()):
        engine.update("A", 1.7e9 + now + 3, drift=drifts[now + 3])
        engine.update("A", 1.7e9 + now, price)
    assert engine.influences("A")["features"]["drift"] > 0.1


def test_a_quote_that_is_seldom_sampled_borrows_no_skill_from_its_basket():
    ticks = series.walks_with_a_factor(0, 20_000)
    quotes = ticks.assign(bid=ticks["price"] - 0.005, ask=ticks["price"] + 0.005).drop(columns="price")
    assert not Engine(basket="all", bar="5s", horizon=1).replay(quotes)["direction"].any()


@pytest.mark.parametrize("settings", [{"horizon": [100, 2]}, {"network": {"literal": True}}])
def test_the_pushes_add_up_to_the_forecast_and_to_the_record(settings):
    ticks = pd.concat([market(340, "A"), market(340, "B", 1)]).sort_values("ts", kind="stable")
    ticks["mood"] = np.random.default_rng(0).normal(size=len(ticks))
    engine, sizes = Engine(basket=["A", "B"], features=["mood"], **settings), []
    for tick in ticks.to_dict("records"):
        signal = engine.update(**tick)
        if signal.symbol == "A" and signal.seq % RECORD_EVERY == 0:
            pushes = engine.explain("A")["pushes"]
            log_odds = pytest.approx(np.log(signal.p_network / (1 - signal.p_network)), abs=1e-6)
            assert sum(pushes.pop("inputs").values()) == log_odds
            sizes.append(pushes["sources"] | pushes["symbols"] | pushes["features"])
            assert sum(sizes[-1].values()) == log_odds
    record = {name: size for part in engine.influences("A").values() for name, size in part.items()}
    assert record == pytest.approx(pd.DataFrame(sizes).fillna(0).abs().mean().to_dict(), abs=1e-6)
    assert ({"B", "mood", "quotes"} <= record.keys()) == ("network" not in settings)


def test_a_drift_of_fixed_duration_is_found_best_on_the_clock():
    ticks = series.timed_drifts(20_000)
    on_clock = series.skill_on_the_clock(Engine(horizon="10s").replay(ticks), "10s")
    assert on_clock > max(skill(Engine(horizon=steps).replay(ticks)) for steps in (3, 10, 20, 40, 100)) > 0.05


@pytest.mark.parametrize(
    ("settings", "rungs"),
    [
        ({"horizon": 10}, [3]),
        ({"horizon": [1, 10, 100]}, []),
        ({"horizon": 400}, [4, 20]),
        ({"horizon": "60s", "bar": "1s"}, [3e9, 8e9]),
        ({"horizon": "60s"}, [3]),
    ],
)
def test_each_long_horizon_has_a_shorter_one_under_it(settings, rungs):
    assert [rung.length for rung in Lanes(Config.build(settings)).rungs] == rungs


def test_a_feed_has_weights_only_for_the_inputs_that_it_has():
    engine = Engine()
    engine.replay(pd.concat([walk(autocorrelated(300), "bare"), market(300, "full")]))
    bare, full = (engine.explain(symbol)["network"]["linear_weights"].keys() for symbol in ("bare", "full"))
    assert {"order_flow_fast", "trade_flow_slow", "thin_queue"} <= full - bare
    assert not {"deep_imbalance", "close_in_range", "day_sine"} & full


def test_32_bit_covariances_stay_positive_on_a_long_and_easy_series():
    engine = Engine(horizon=1)
    signals = engine.replay(walk(autocorrelated(300_000, 0.99)))
    used = np.flatnonzero(engine.network.state.ridges[0, 0])
    assert (
        np.linalg.eigvalsh(engine.network.state.covariance[0, 0][np.ix_(used, used)].astype(float)).min() > 0
    )
    assert skill(signals[-10_000:]) > 0.8


@pytest.mark.parametrize("name", ["candles_moscow", "depth"])
def test_real_markets_beat_the_expert(data, name):
    real = Market(data, name)
    skills = list(map(real.skill, real.forecasts()))
    assert np.mean(skills) >= real.cases["expert"].mean()
    assert min(skills) >= -0.003


@pytest.mark.parametrize("seed", range(6))
def test_no_wild_candle_book_or_column_poisons_the_models(seed):
    random = np.random.default_rng(seed)
    extremes = random.choice([5e-324, 1e-200, 1e-9, 1.0, 1.0001, 1e9, 1e14], 3)
    engine = Engine(horizon=2, basket=["A", "B"], features=["mood"], candle_time="close")
    for second in range(400):
        low, price, high, size, other = (
            *sorted(random.choice(extremes, 3)),
            *random.choice([*extremes, 1.7e308], 2),
        )
        candle = {
            "open": low,
            "high": high,
            "low": low,
            "price": price,
            "size": size,
            "buy_size": min(size, other),
        }
        book = {"bids": [[price, size], [low, other]], "asks": [[price, other], [high, size]]}
        fields = (candle if seed % 2 else book) | {"mood": other * random.choice([-1, 1])}
        signal = engine.update("AB"[second % 2], ts=1e9 + second, **fields)
        assert signal is None or 0 <= signal.p_up <= 1
    assert engine.card("A")["steps"] > 20
    assert skill(engine.replay(walk(autocorrelated(8000)).assign(mood=1.0))[-2000:]) > 0.1
