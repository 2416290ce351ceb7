import json

import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.models.receptors.model import Receptors
from tests.models.receptors.planted import READINGS, WINDOW, planted
from tests.rig import Rig, steps_at


def new_rig(horizon, symbols=1, **settings):
    config = Config.build({"horizon": horizon, "receptors": settings})
    return Rig(config, Receptors(config, 0), symbols)


def walk(seed, count):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 1e-4, count).cumsum())


@pytest.mark.parametrize("reading", [0, 7])
def test_planted_patterns_are_called_with_only_the_horizon_set(reading):
    prices, classes = planted(reading, 600, **READINGS[reading])
    ticks = pd.DataFrame({"symbol": "A", "ts": 1.6e9 + np.arange(len(prices)), "price": prices})
    p_up = Engine(horizon=WINDOW).replay(ticks)["p_receptors"].to_numpy(float, na_value=np.nan)
    assert np.mean(np.sign(p_up[WINDOW - 1 :: 2 * WINDOW] - 0.5)[300:] == classes[300:]) >= 0.95


def test_batch_cuts_and_other_symbols_change_nothing():
    alone = steps_at(walk(0, 20_000))
    new_rig(10).advance(alone)
    mixed = steps_at(np.ones(40_000))
    mixed.rows[::2], mixed.rows[1::2] = steps_at(walk(1, 20_000)).rows, alone.rows
    mixed.rows["slot"][1::2] = 1
    rig = new_rig(10, symbols=2)
    for start in range(0, 40_000, 37):
        rig.advance(mixed.part(slice(start, start + 37)))
    assert np.isfinite(alone.opinions).mean() > 0.2
    np.testing.assert_array_equal(mixed.opinions[1::2], alone.opinions)


@pytest.mark.parametrize("horizon", [1, 10, 33, 401])
def test_a_histogram_gets_the_outcome_of_its_own_step(horizon):
    steps, rig = steps_at(walk(2, 12_000)), new_rig(horizon, radius=0.2, histograms=4096)
    stored_at = []
    for row in range(12_000):
        rig.advance(steps.part(slice(row, row + 1)))
        stored_at += [row] * (rig.stage.state.clock["stored"][0] - len(stored_at))
    due = [row + horizon for row in stored_at if row + horizon < 12_000]
    assert len(due) > 50
    assert rig.stage.state.outcomes[0, 0, : len(due)].tolist() == steps.outcomes(horizon)[due].tolist()
    assert not rig.stage.state.outcomes[0, 0, len(due) :].any()


def test_a_dead_receptor_leaves_nothing_to_its_heir():
    steps, rig, deaths = steps_at(walk(3, 8000)), new_rig(10, radius=0.1, forgetting=0.02), 0
    for row in range(8000):
        held = rig.stage.state.counts[0].any(axis=1)
        rig.advance(steps.part(slice(row, row + 1)))
        free = rig.stage.state.strengths[0] == 0
        deaths += (held & free).sum()
        assert not rig.stage.state.counts[0, free].any() and not rig.stage.state.matches[0][:, free].any()
    assert deaths > 10


def test_on_a_random_walk_the_opinion_stays_near_a_coin():
    steps = steps_at(walk(4, 100_000))
    new_rig(10).advance(steps)
    assert np.nanstd(steps.opinions) < 0.1


def test_explain_gives_plain_values_in_the_symbols_units():
    rig = new_rig(WINDOW)
    assert rig.stage.explain(0) == {"fired": [], "strongest": [], "count": 0}
    rig.advance(steps_at(planted(0, 100)[0][:-WINDOW]))
    told = json.loads(json.dumps(rig.stage.explain(0), allow_nan=False))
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
