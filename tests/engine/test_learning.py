import pickle

import numpy as np
import pandas as pd
import pytest
from river import linear_model, tree

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_engine import Engine
from tests import series
from tests.series import autocorrelated, skill, walk


def test_real_series_beat_the_best_peer_of_each_case(data):
    cases = pd.read_csv(data / "series" / "peers.tsv", sep="\t")
    chances, ups = [], []
    for name, both in cases.groupby("series"):
        ticks = read_ticks(data / "series" / f"{name}.csv.gz")
        for case, horizon in both["horizon"].items():
            signals = Engine(horizon=horizon).replay(ticks)
            assert len(signals) == len(ticks)
            cases.loc[case, "ours"] = skill(signals)
            change = signals["price"].shift(-horizon) / signals["price"] - 1
            chances.append(signals["p_up"][change.abs() >= 1e-12])
            ups.append(change[change.abs() >= 1e-12] > 0)
    thin, rich = cases[cases["best"] < 0.1], cases[cases["best"] >= 0.1]
    assert cases["ours"].mean() >= 0.148
    assert thin["ours"].mean() >= 1.55 * thin["best"].mean()
    assert rich["ours"].mean() >= 1.04 * rich["best"].mean()
    bars = cases[cases["series"].str.startswith("bars")]
    assert bars["ours"].mean() >= bars["best"].mean()
    assert cases["ours"].min() >= -0.0015
    assert series.calibration_error(pd.concat(chances), pd.concat(ups)) <= 0.01


@pytest.mark.parametrize("ratio", [2, 4, 20])
def test_a_rule_that_no_linear_model_sees(ratio):
    signals = Engine(horizon=1).replay(walk(series.large_or_small(30_000, ratio)))[15_000:]
    went_up = np.diff(signals["price"]) > 0
    for column in ("p_network", "p_neighbours", "p_up"):
        assert np.mean((signals[column][:-1] > 0.5) == went_up) >= 0.8, column


def test_random_walks_are_not_called():
    assert series.share_of_walks_called(seeds=12) <= 0.03


def test_a_drift_alone_is_no_skill():
    signals = Engine(horizon=1).replay(walk(autocorrelated(30_000, 0) + 3e-5))
    assert skill(signals) > 0.03
    assert not signals["direction"].any()


def test_calls_come_with_skill_and_go_with_it():
    during, after = series.calls_as_skill_comes_and_goes()
    assert during >= 0.3
    assert after <= 0.02


def test_skill_after_a_long_dry_spell_is_called():
    signals = Engine().replay(walk(np.r_[autocorrelated(200_000, 0), autocorrelated(60_000, seed=1)]))
    assert not signals["direction"][:200_000].any()
    assert signals["direction"][-10_000:].abs().mean() > 0.3


def test_each_reason_means_what_it_says():
    signals = Engine(cost_bps=5, min_confidence=0.6).replay(walk(autocorrelated(20_000)))
    confidence, by_reason = (signals["p_up"] - 0.5).abs() + 0.5, signals.groupby("reason").groups
    assert by_reason.keys() == {"call", "warming_up", "no_skill", "low_confidence", "below_cost"}
    assert confidence[by_reason["low_confidence"]].max() < 0.6 <= confidence[by_reason["call"]].min()
    assert signals["expected_bps"][by_reason["below_cost"]].abs().max() < 5
    assert (signals["direction"] * signals["expected_bps"])[by_reason["call"]].min() >= 5
    assert signals.index[signals["direction"] != 0].equals(by_reason["call"])


@pytest.mark.parametrize("name", ["mixed_BTCUSDT", "mixed_ETHUSDT"])
def test_calls_bring_about_what_they_expect(data, name):
    signals = Engine().replay(read_ticks(data / "series" / f"{name}.csv.gz"))
    calls = signals.assign(move=1e4 * signals["price"].pct_change(10).shift(-10)).query("direction != 0")
    assert len(calls) > 1000
    assert 0.8 < (calls["direction"] * calls["move"]).mean() / calls["expected_bps"].abs().mean() < 1.2


def test_the_chance_and_size_of_moves_are_calibrated():
    random = np.random.default_rng(0)
    busy = np.repeat(random.choice([0.02, 0.5], 200), 500)
    signals = Engine().replay(walk(autocorrelated(100_000, 0.95) * (random.random(100_000) < busy)))
    actual = (1e4 * (signals["price"].shift(-10) / signals["price"] - 1))[:-10]
    p_move, expected = signals["p_move"][:-10], signals["expected_bps"][:-10]
    assert series.calibration_error(p_move, actual != 0) < 0.02
    assert p_move.std() > 0.25
    assert expected @ actual / (expected @ expected) == pytest.approx(1, abs=0.15)


def bad_print(ticks):
    ticks.loc[5000, "price"] *= 100


def split(ticks):
    ticks.loc[5000:, "price"] /= 4


def weekend(ticks):
    ticks.loc[5000:, "ts"] += pd.Timedelta("2D")
    ticks.loc[5000:, "price"] *= 1.0015


@pytest.mark.parametrize("event", [bad_print, split, weekend])
def test_a_break_keeps_its_step_and_disturbs_no_model(event):
    ticks = walk(autocorrelated(7000))
    clean = Engine().replay(ticks)
    event(ticks)
    broken = Engine().replay(ticks)
    assert broken["price"].equals(ticks["price"])
    assert (broken["p_up"] - clean["p_up"])[5020:].abs().mean() < 0.01
    assert broken["expected_bps"][5000:].abs().max() < 1.2 * clean["expected_bps"].abs().max()


def test_gaps_over_pauses_teach_nothing():
    returns = autocorrelated(6000, 0)
    returns[::100] = 1e-3
    ticks = walk(returns)
    ticks["ts"] += pd.to_timedelta(ticks.index // 100, unit="h")
    assert Engine(horizon=50).replay(ticks)["p_network"][3000:].mean() == pytest.approx(0.5, abs=0.05)


def test_a_million_flat_ticks_leave_the_network_bounded_and_it_learns_again():
    engine = Engine(horizon=1)
    returns = np.r_[autocorrelated(3000), np.zeros(1_000_000), autocorrelated(10_000, -0.8)]
    signals = engine.replay(walk(returns))
    variances = np.linalg.eigvalsh(engine.network.state.covariance[0, 0, :64, :64].astype(float))
    assert -1e-9 < variances.min() <= variances.max() < 10
    assert skill(signals[-2000:]) > 0.3


def test_an_extra_classifier_is_trained_and_heard():
    ticks = pd.concat([walk(series.large_or_small(4000)), walk(autocorrelated(50), "B")])
    blunted = {"horizon": 1, "network": {"max_nodes": 1}, "neighbours": {"selector": "correlation"}}
    model = tree.HoeffdingTreeClassifier(grace_period=50)
    engine = Engine(extra=model, **blunted)
    engine.replay(ticks)
    assert engine.explain("A")["opinions"]["extra"]["share"] > 0.3
    assert engine.extra.by_symbol["A"] is model is not engine.extra.by_symbol["B"]
    assert model.n_nodes > 1
    with pytest.raises(InputError, match="classifier"):
        Engine(extra=linear_model.LinearRegression())


def test_extra_classifiers_go_on_when_their_owner_stores_them(tmp_path):
    ticks = pd.concat([walk(autocorrelated(400)), walk(autocorrelated(400, seed=1), "B")]).sort_values("ts")
    engine = Engine(extra=linear_model.LogisticRegression())
    engine.replay(ticks[:500])
    engine.save(tmp_path / "state")
    loaded = Engine.load(tmp_path / "state", extra=pickle.loads(pickle.dumps(engine.extra.by_symbol)))
    assert loaded.replay(ticks[500:]).equals(engine.replay(ticks[500:]))


def test_explain_matches_the_latest_signal():
    engine = Engine()
    last = engine.replay(walk(autocorrelated(5000))).iloc[-1]
    explained = engine.explain("A")
    assert explained["signal"]["p_up"] == last["p_up"]
    assert explained["opinions"]["network"]["p_up"] == last["p_network"]
    assert sum(engine.mixer.shares(0).values()) == pytest.approx(1)
    assert explained["network"]["linear_weights"]["return"] > 0
    slopes = dict(
        zip((each.name for each in engine.network.inputs), engine.network.state.slopes[0, 0], strict=False)
    )
    assert explained["network"]["linear_weights"] == {name: slope for name, slope in slopes.items() if slope}
    assert explained["neighbours"]["matches"] and explained["receptors"]["strongest"]
    with pytest.raises(InputError, match="no tick"):
        engine.explain("B")
