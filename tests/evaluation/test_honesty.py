"""Verdicts and intervals, on forecasts whose true worth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stream_engine import Engine
from stream_engine.evaluation import tallies
from stream_engine.evaluation.card import COSTS_UNKNOWN, NO_EDGE
from stream_engine.evaluation.intervals import Z_95, Average
from tests.evaluation.steps import advance, keeper, make_steps, persistent, prices, score


def guesses(random, count, boldness):
    """A heavy-tailed random walk, with guesses that drift slowly and are called in bursts."""
    returns = random.standard_t(3, count) * np.exp(persistent(random, count, 0.95) / 2)
    hunch = persistent(random, count, 0.97)
    direction = np.sign(hunch) * (persistent(random, count, 0.98) > 0.3)
    return make_steps(prices(returns), 0.5 + boldness * np.sign(hunch), direction)


def trending(count=20_000):
    returns = persistent(np.random.default_rng(1), count, 0.8)
    return make_steps(prices(returns), 0.5 + 0.25 * np.tanh(returns), np.sign(returns))


@pytest.mark.parametrize("horizon", [1, 10, 100])
def test_guesses_get_no_verdict_however_often_they_are_looked_at(horizon):
    """The guesses are so timid that being wrong costs almost nothing: the hardest case."""
    random = np.random.default_rng(horizon)
    fooled = 0
    for _ in range(80):
        steps, scorekeeper = guesses(random, 8_000, 1e-4), keeper(horizon=horizon)
        looks = np.unique(np.geomspace(20, 8_000, 50).astype(int))
        cards = map(lambda *ends: advance(scorekeeper, steps, slice(*ends)), [0, *looks], looks)
        fooled += any(card["verdict"] != NO_EDGE or "beat a coin," in card["summary"] for card in cards)
    assert fooled <= 1


@pytest.mark.parametrize("horizon", [1, 50])
def test_intervals_hold_the_truth_despite_overlap_and_bursts(horizon):
    random = np.random.default_rng(horizon)
    cards = [score(guesses(random, 6_000, 0.1), horizon=horizon) for _ in range(200)]
    for name, truth in {"skill": -0.04, "hit_rate": 0.5}.items():
        held = np.mean([low <= truth <= high for low, high in (card[f"{name}_interval"] for card in cards)])
        assert 0.91 <= held < 1, name


@pytest.mark.parametrize("freedom", [4, 9, 30, 120])
@pytest.mark.parametrize("z", [Z_95, 3.5, 4.5])
def test_few_blocks_widen_a_margin_as_student_says(freedom, z):
    exact = stats.t.isf(stats.norm.sf(z), freedom)
    assert 0.99 * exact <= Average(0, 1, 1000, freedom + 1)._student(z) <= 1.25 * exact


def test_drift_alone_is_no_edge():
    card = score(make_steps(prices(np.random.default_rng(0).normal(0.1, 1, 30_000)), 0.62, 1))
    assert card["skill_interval"][0] > 0
    assert card["verdict"] == NO_EDGE
    assert "share of rises" in card["summary"]


def test_blocks_keep_the_whole_history_in_bounded_room():
    scorekeeper = keeper()
    advance(scorekeeper, trending(100_000))
    steps = scorekeeper.stage.tallies(0).blocks[:, tallies.STEPS]
    assert steps.sum() == 100_000
    assert len(set(steps[:-1])) == 1
    assert sum(part[0].nbytes for part in scorekeeper.stage.state) < 30 * 1024


def test_the_engine_claims_nothing_on_random_walks():
    random, engine = np.random.default_rng(3), Engine()
    walks = prices(random.normal(size=(12, 6_000)))
    for part in np.array_split(np.arange(6_000), 12):
        ticks = {"symbol": np.repeat(list("ABCDEFGHIJKL"), len(part)), "price": walks[:, part].ravel()}
        engine.replay(pd.DataFrame(ticks | {"ts": np.tile(1_700_000_000 + part, 12)}))
        assert {card["verdict"] for card in engine.scorecard().values()} == {NO_EDGE}


@pytest.mark.parametrize("cost", [0, 5])
def test_bank_of_america_trades_are_not_presented_as_money(data, cost):
    engine = Engine(cost_bps=cost)
    signals = engine.replay(pd.read_csv(data / "series" / "trades_BAC.csv.gz"))
    card = engine.scorecard()["BAC"]
    assert card["verdict"] == COSTS_UNKNOWN
    assert (card["net_bps"] or 0) <= 0
    assert "bid-ask bounce" in card["notes"][0]

    change = signals.price.shift(-10) / signals.price - 1
    errors = (signals.p_up - (change > 0))[change.abs() >= 1e-12]
    assert card["skill"] == pytest.approx(1 - np.mean(errors**2) / 0.25)
