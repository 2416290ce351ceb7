import json

import numpy as np
import pandas as pd
import pytest

from scripts.papers.live_matching import busy_and_rare, hit_rate, leader_and_follower, size_rule
from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.models.neighbours.model import Neighbours
from stream_engine.models.neighbours.selectors import SELECTORS
from tests.models.neighbours.twins import LiveNeighbours
from tests.rig import Rig, steps_at


def steps_of(returns):
    returns = returns.reshape(len(returns), -1)
    steps = steps_at(1e6 + returns[:, 0].cumsum(), returns.shape[1])
    steps.returns[:] = returns
    return steps


def model_after(steps, horizon=1, **settings):
    basket = [f"S{member}" for member in range(steps.returns.shape[1])]
    config = Config.build(
        {"horizon": horizon, "basket": basket if basket[1:] else [], "neighbours": settings}
    )
    return Rig(config, Neighbours(config, 0)).advance(steps), config


def trending(shape, level_share=0.0):
    random = np.random.default_rng(1)
    noise = random.standard_normal(shape)
    return (noise + 0.8 * np.roll(noise, 1, axis=0)) * (random.random(shape) >= level_share)


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize(("horizon", "members", "level_share"), [(1, 1, 0.0), (4, 1, 0.6), (2, 3, 0.5)])
def test_agrees_with_the_twin(selector, horizon, members, level_share):
    steps = steps_of(trending((160, members), level_share))
    sizes = {"k": [3, 12], "radius": [0.13, 0.37], "rho": [0.21, 0.83], "cells": [2, 8], "shrinkage": 1}
    _, config = model_after(steps, horizon, selector=selector, capacity=37, windows=[1, 3, 4], **sizes)
    twin = LiveNeighbours(config, members)
    expected = np.array(list(map(twin.step, steps.returns, steps.outcomes(horizon))))
    np.testing.assert_allclose(steps.opinions, expected, atol=1e-5)
    assert np.nanstd(expected) > 0.002  # far above the tolerance


@pytest.mark.parametrize(("ratio", "spread"), [(1.5, 0.05), (3, 0.3), (100, 0.3)])
def test_learns_a_rule_about_sizes(ratio, spread):
    ticks, best = size_rule(ratio, spread)
    assert hit_rate(Engine(horizon=1).replay(ticks), "p_neighbours") > max(0.8, best - 0.01)


@pytest.mark.parametrize("horizon", [1, 10, 100])
def test_stays_near_a_coin_on_noise(horizon):
    steps = steps_of(np.random.default_rng(horizon).standard_normal(30_000))
    model_after(steps, horizon)
    assert np.nanmean((steps.opinions - 0.5) ** 2) * 4 < 0.003


def test_finds_a_bounce_among_level_steps():
    trades = np.random.default_rng(0).random(20_000) < 0.1
    steps = steps_of(np.diff(trades.cumsum() % 2, prepend=0) * 3.0)
    model_after(steps)
    forecasts, outcomes = steps.opinions[9_999:-1], steps.outcomes(1)[10_000:]
    assert (forecasts[outcomes > 0] > 0.95).all() and (forecasts[outcomes < 0] < 0.05).all()


def test_a_drift_is_not_counted_by_both_panels():
    random = np.random.default_rng(0)
    steps = steps_of(np.where(random.random(20_000) < 0.8, 1, -1) * random.lognormal(0, 0.3, 20_000))
    model_after(steps)
    assert steps.opinions[10_000:].mean() == pytest.approx(0.8, abs=0.02)


def test_abstains_on_flat_prices():
    steps = steps_of(np.zeros(100))
    model, _ = model_after(steps)
    assert np.isnan(steps.opinions).all()
    assert model.explain(0) == {"stored": 0, "matches": []}


def test_the_widest_windows_do_not_overflow():
    extremes = np.where(np.arange(200) % 2, 8.0, -8.0)[:, None] * np.ones(5)
    extremes[:, 0] = 8  # so that no window is turned over
    model, _ = model_after(steps_of(extremes), windows=[63])
    assert 0 <= model.state.distances.min() < 20_000 < model.state.distances.max()


def test_explains_with_the_times_and_outcomes_of_past_windows():
    pattern = [0.5, -2.0, 1.0]
    returns = np.r_[trending(300), pattern, -1, trending(50), np.negative(pattern), 1, trending(50), pattern]
    model, _ = model_after(steps_of(returns))
    explained = json.loads(json.dumps(model.explain(0), allow_nan=False))
    mirrored, same, other, *_ = explained["matches"]
    assert explained["stored"] == len(returns) - 3
    assert (pd.Timestamp(same["ts"]).timestamp(), same["outcome"], same["mirrored"]) == (303, -1, False)
    assert (pd.Timestamp(mirrored["ts"]).timestamp(), mirrored["outcome"], mirrored["mirrored"]) == (
        357,
        1,
        True,
    )
    assert same["window"] == pytest.approx(pattern, rel=0.1) == np.negative(mirrored["window"])
    assert same["distance"] == mirrored["distance"] == 0 < other["distance"]


@pytest.mark.parametrize(("basket", "low", "high"), [(["LEADER", "FOLLOWER"], 0.88, 1), ([], 0.47, 0.53)])
def test_a_follower_is_forecast_only_in_a_basket(basket, low, high):
    signals = Engine(horizon=1, basket=basket).replay(leader_and_follower()).query("symbol == 'FOLLOWER'")
    assert low < hit_rate(signals, "p_neighbours") < high
    assert low < hit_rate(signals, "p_up") < high


def test_a_rare_symbol_borrows_no_skill_from_a_busy_twin():
    engine = Engine(horizon=1, bar="5s", basket=["BUSY", "RARE"])
    engine.replay(busy_and_rare(60_000))
    cards = engine.scorecard()
    assert [(cards[name]["skill"] < 0.003, cards[name]["calls"]) for name in ("BUSY", "RARE")] == [
        (True, 0)
    ] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"capacity": 40}, "raise neighbours.capacity"),
        ({"selector": "correlation", "windows": [1]}, "2 or more"),
        ({"windows": []}, "neighbours.windows"),
        ({"selector": "closest"}, "neighbours.selector"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Config.build({"neighbours": settings})


def test_a_panel_that_is_wrong_for_long_does_not_blow_up():
    swings = np.resize(np.repeat([1.0, -1.0], 10), 60_000)  # the stored outcomes lean the wrong way
    steps = steps_of(swings)
    model, _ = model_after(steps, capacity=16, k=[8, 16])
    assert np.isfinite(steps.opinions[100:]).all()
    assert model.state.weights[0, 0].sum(axis=1) == pytest.approx([1, 1], abs=1e-8)
