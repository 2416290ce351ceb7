"""No look-ahead, one path however ticks arrive, and a restart that equals never having stopped."""

import copy
import json
import signal
import threading
import time
from itertools import pairwise

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import linear_model

from stream_engine import Engine
from tests.series import autocorrelated, market, skill, ticks_at, walk

TICKS = pd.concat([market(900, "A"), market(600, "B", 1), market(300, "C", 2)])
TICKS = TICKS.sort_values("ts", kind="stable", ignore_index=True)
SETTINGS = [
    {},
    {"horizon": 1, "basket": ["A", "B"]},
    {"horizon": 25, "bar": "2t"},
    {"horizon": 3, "bar": "1s", "basket": ["B", "C"]},
    {"horizon": [2, 100, 7], "basket": ["A", "C"]},
    {"horizon": ["500ms", "5s", "3m"], "basket": ["A", "B", "C"]},
    {"horizon": "1s,10s", "bar": "1s", "basket": ["A", "B"]},
    {"horizon": "1500ms", "bar": "3t"},
]
any_settings, any_cut = st.sampled_from(SETTINGS), st.integers(0, len(TICKS))


def assert_same(left, right):
    pd.testing.assert_frame_equal(left.reset_index(drop=True), right.reset_index(drop=True), check_exact=True)


@given(any_settings, any_cut)
def test_a_prefix_of_the_ticks_gives_a_prefix_of_the_signals(options, cut):
    early = Engine(**options).replay(TICKS[:cut])
    assert_same(early, Engine(**options).replay(TICKS)[: len(early)])


@given(any_settings, st.lists(any_cut, max_size=6))
def test_batch_cuts_change_nothing(options, cuts):
    engine, edges = Engine(**options), [0, *sorted(cuts), len(TICKS)]
    parts = [engine.replay(TICKS[start:end]) for start, end in pairwise(edges)]
    assert_same(pd.concat(parts), Engine(**options).replay(TICKS))


@settings(max_examples=12)
@given(any_settings, any_cut)
def test_a_saved_engine_goes_on_as_if_it_had_not_stopped(tmp_path, options, cut):
    first, unbroken = Engine(**options), Engine(**options)
    before = first.replay(TICKS[:cut])
    first.save(tmp_path / "model.state")
    second = Engine.load(tmp_path / "model.state")
    assert_same(pd.concat([before, second.replay(TICKS[cut:])]), unbroken.replay(TICKS))
    assert second.scorecard() == unbroken.scorecard()
    assert second.explain("A") == unbroken.explain("A")


@pytest.mark.parametrize("options", SETTINGS)
def test_unrelated_symbols_change_nothing(options):
    crowd = pd.concat([market(700, "other", 5), TICKS]).sort_values("ts", kind="stable")
    signals = Engine(**options).replay(crowd)
    assert_same(signals[signals["symbol"] != "other"], Engine(**options).replay(TICKS))


@pytest.mark.parametrize("options", SETTINGS)
def test_update_gives_the_signals_of_replay(options):
    engine, signals = Engine(**options), []
    for tick in TICKS.to_dict("records"):
        own = engine.update(**tick)
        signals += engine.last_update()
        assert own == next((each for each in engine.last_update() if each.symbol == tick["symbol"]), None)
    expected = Engine(**options).replay(TICKS)
    updated = pd.DataFrame(msgspec.to_builtins(signals)).astype(expected.dtypes)
    assert_same(updated, expected)


def test_a_copy_goes_on_apart_from_its_original():
    engine = Engine()
    engine.replay(TICKS[:900])
    twin = copy.deepcopy(engine)
    assert twin.update("A", ts=1.8e9, price=100) == engine.update("A", ts=1.8e9, price=100)
    assert_same(twin.replay(TICKS[900:]), engine.replay(TICKS[900:]))


@pytest.mark.parametrize("settings", [{}, {"basket": "all", "bar": "1s", "horizon": "1s,5s"}])
def test_threads_change_nothing(settings, monkeypatch):
    monkeypatch.setattr("stream_engine.engine.chain._WORTH_THREADS", 0)
    ticks = pd.concat([market(3000, name, seed) for seed, name in enumerate("ABCDE")]).sort_values("ts")
    shared, alone = Engine(**settings), Engine(**settings)
    shared.threads, alone.threads = 3, 1
    assert_same(shared.replay(ticks), alone.replay(ticks))
    assert shared.snapshot().to_bytes() == alone.snapshot().to_bytes()


def test_a_fault_in_one_thread_stops_the_replay_and_changes_nothing(monkeypatch):
    class Faulty(linear_model.LogisticRegression):
        def learn_one(self, x, y):
            raise ZeroDivisionError

    monkeypatch.setattr("stream_engine.engine.chain._WORTH_THREADS", 0)
    engine = Engine(extra=Faulty())
    engine.threads = 3
    with pytest.raises(ZeroDivisionError):
        engine.replay(market(5000))
    assert not engine.symbols


def test_no_thread_outlives_a_replay_that_is_interrupted_twice(monkeypatch, request):
    asked, usual = [], signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))

    class Impatient(linear_model.LogisticRegression):
        def predict_proba_one(self, x):
            asked.append(x)
            if len(asked) in (2000, 2001):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.1)
            return {True: 0.5}

    monkeypatch.setattr("stream_engine.engine.chain._WORTH_THREADS", 0)
    engine, ticks, threads = Engine(extra=Impatient()), market(20_000), set(threading.enumerate())
    engine.threads = 2
    engine.replay(ticks[:100])
    before = engine.snapshot().to_bytes()
    with pytest.raises(KeyboardInterrupt):
        engine.replay(ticks[100:])
    assert set(threading.enumerate()) <= threads and len(asked) < 10_000
    assert engine.snapshot().to_bytes() == before


def test_a_tick_is_taken_whole_although_the_users_classifier_fails():
    class Faulty(linear_model.LogisticRegression):
        def predict_proba_one(self, x):
            raise ZeroDivisionError

    faulty, plain = Engine(extra=Faulty()), Engine()
    for minute in range(30):
        candle = {"ts": 1.7e9 + 60 * minute, "price": 100 + minute % 4, "open": 100, "high": 110, "low": 90}
        for symbol, tick in (("A", candle), ("B", {"ts": candle["ts"], "price": 7})):
            plain.update(symbol, **tick)
            with pytest.raises(ZeroDivisionError):
                faulty.update(symbol, **tick)
    assert faulty.snapshot().to_bytes() == plain.snapshot().to_bytes()


def test_no_member_sees_the_rest_of_a_rounded_second():
    moves = 1e-4 * np.random.default_rng(0).normal(size=(160, 2, 4))  # A's last step asks the peers

    def forecasts():
        prices = 100 * np.exp(moves.transpose(1, 0, 2).reshape(2, -1).cumsum(axis=1)).reshape(2, -1, 4)
        engine = Engine(horizon=1, basket=["A", "B"])
        for second in range(160):
            for symbol, own in zip("BA", prices[:, second].tolist(), strict=True):
                signals = [engine.update(symbol, 1_700_000_000 + second, price) for price in own]
        return signals

    before = forecasts()
    moves[-1, 0] *= -1
    assert forecasts() == before


def test_the_least_ridge_gives_no_nan():
    ticks = pd.concat([market(6000, name, seed) for seed, name in enumerate("AB")]).sort_values("ts")
    engine = Engine(network={"ridge": 1e-6}, basket=["A", "B"], horizon=[1, 300])
    assert engine.replay(ticks)["p_up"].notna().all()
    assert np.diagonal(engine.network.state.covariance, axis1=2, axis2=3).min() >= 0


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_prices_does_not_matter(factor):
    ticks = market(20_000)
    scaled = ticks.assign(**{name: ticks[name] * factor for name in ("price", "bid", "ask")})
    plain = skill(Engine().replay(ticks))
    assert plain > 0.005
    assert skill(Engine().replay(scaled)) == pytest.approx(plain, abs=2e-4)


def assert_well_formed(signals):
    assert signals[["p_up", "p_move"]].stack().between(0, 1).all()
    assert np.isfinite(signals[["p_up", "p_move", "expected_bps", "p_network"]]).all(axis=None)


@given(st.floats(1e-300, 1e14))
def test_flat_prices_say_nothing_and_never_give_nan(price):
    signals = Engine().replay(ticks_at(np.full(300, price)))
    assert_well_formed(signals)
    assert (signals["p_up"] == 0.5).all()
    assert not signals["direction"].any()
    assert signals["p_move"].iloc[-1] < 0.01


def test_prices_whose_ratio_overflows_give_no_nan():
    assert_well_formed(Engine().replay(ticks_at(np.resize([1e-300, 1e14], 3000))))


@pytest.mark.parametrize("seed", range(20))
def test_no_accepted_tick_poisons_the_models(seed):
    random = np.random.default_rng(seed)
    extremes = random.choice([5e-324, 1e-200, 1e-9, 1.0, 1.0001, 1e6, 1e12, 1e14], 3)
    engine, wild = Engine(horizon=2, basket=["A", "B"]), []
    for _ in range(random.choice([5, 1000])):
        fields = ["price", *random.choice(["size", "bid", "ask", "bid_size", "ask_size"], 4)]
        tick = {name: random.choice(extremes) for name in fields}
        wild.append(engine.update("AB"[random.integers(2)], ts=random.choice([1e9, 1.1e9, 1.5e9]), **tick))
    assert_well_formed(pd.DataFrame(msgspec.to_builtins(list(filter(None, wild)))))
    signals = engine.replay(walk(autocorrelated(15_000)))
    assert_well_formed(signals)
    assert skill(signals[-3000:]) > 0.1
    json.dumps([engine.scorecard(), engine.explain("A")], allow_nan=False)
