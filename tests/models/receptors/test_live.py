import json

import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.models.receptors.model import Receptors
from stream_engine.records.steps import blank_steps
from tests.models.receptors.planted import READINGS, WINDOW, planted


def steps_of(prices, horizon):
    steps = blank_steps(len(prices))
    steps.rows["seq"] = 1 + np.arange(len(prices))
    steps.rows["move"][1:] = np.diff(np.log(prices))
    steps.rows["teaches"][horizon:] = True
    steps.rows["outcome"][horizon:] = np.sign(prices[horizon:] - prices[:-horizon])
    return steps


def new_model(horizon, symbols=1, **settings):
    model = Receptors(Config.build({"horizon": horizon, "receptors": settings}))
    model.reserve(symbols)
    return model


def part(steps, rows):
    return steps._make(each[rows] for each in steps)


def walk(seed, count):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 1e-4, count).cumsum())


@pytest.mark.parametrize("reading", [0, 7])
def test_planted_patterns_are_called_with_only_the_horizon_set(reading):
    prices, classes = planted(reading, 600, **READINGS[reading])
    ticks = pd.DataFrame({"symbol": "A", "ts": 1.6e9 + np.arange(len(prices)), "price": prices})
    p_up = Engine(horizon=WINDOW).replay(ticks)["p_receptors"].to_numpy(float, na_value=np.nan)
    assert np.mean(np.sign(p_up[WINDOW - 1 :: 2 * WINDOW] - 0.5)[300:] == classes[300:]) >= 0.95


def test_batch_cuts_and_other_symbols_change_nothing():
    alone = steps_of(walk(0, 20_000), 10)
    new_model(10).advance(alone)
    mixed = blank_steps(40_000)
    mixed.rows[::2], mixed.rows[1::2] = steps_of(walk(1, 20_000), 10).rows, alone.rows
    mixed.rows["slot"][1::2], mixed.rows["p_receptors"] = 1, 0
    model = new_model(10, symbols=2)
    for start in range(0, 40_000, 37):
        model.advance(part(mixed, slice(start, start + 37)))
    assert np.isfinite(alone.rows["p_receptors"]).mean() > 0.2
    np.testing.assert_array_equal(mixed.rows["p_receptors"][1::2], alone.rows["p_receptors"])


@pytest.mark.parametrize("horizon", [1, 10, 33, 401])
def test_a_histogram_gets_the_outcome_of_its_own_step(horizon):
    steps, model = steps_of(walk(2, 12_000), horizon), new_model(horizon, radius=0.2, histograms=4096)
    stored_at = []
    for row in range(12_000):
        model.advance(part(steps, slice(row, row + 1)))
        stored_at += [row] * (model.state.clock["stored"][0] - len(stored_at))
    due = [row + horizon for row in stored_at if row + horizon < 12_000]
    assert len(due) > 50
    assert model.state.outcomes[0, : len(due)].tolist() == steps.rows["outcome"][due].tolist()
    assert not model.state.outcomes[0, len(due) :].any()


def test_a_dead_receptor_leaves_nothing_to_its_heir():
    steps, model, deaths = steps_of(walk(3, 8000), 10), new_model(10, radius=0.1, forgetting=0.02), 0
    for row in range(8000):
        held = model.state.counts[0].any(axis=1)
        model.advance(part(steps, slice(row, row + 1)))
        free = model.state.strengths[0] == 0
        deaths += (held & free).sum()
        assert not model.state.counts[0, free].any() and not model.state.matches[0][:, free].any()
    assert deaths > 10


def test_on_a_random_walk_the_opinion_stays_near_a_coin():
    steps = steps_of(walk(4, 100_000), 10)
    new_model(10).advance(steps)
    assert np.nanstd(steps.rows["p_receptors"]) < 0.1


def test_explain_gives_plain_values_in_the_symbols_units():
    model = new_model(WINDOW)
    assert model.explain(0) == {"fired": [], "strongest": [], "count": 0}
    model.advance(steps_of(planted(0, 100)[0][:-WINDOW], WINDOW))
    told = json.loads(json.dumps(model.explain(0), allow_nan=False))
    assert told["fired"] and all(each["matches"] > 0 for each in told["fired"])
    strongest = told["strongest"][0]
    assert set(strongest) == {"shape", "firing_strength", "ups", "downs"}
    assert all(abs(slope) < 2.5 and 3 < duration < 60 for slope, duration in strongest["shape"])
    agreement = [max(one["ups"], one["downs"]) / (one["ups"] + one["downs"]) for one in told["strongest"]]
    assert np.mean(agreement) > 0.7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shortest": 7}, "at most longest"),
        ({"min_strength": 0.5}, "dies at birth"),
        ({"k": 0}, "receptors.k"),
    ],
)
def test_impossible_settings_are_explained(settings, words):
    with pytest.raises(InputError, match=words):
        Config.build({"receptors": settings})
