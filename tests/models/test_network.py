"""How the engine's networks learn: in blocks of lessons, and from the other members of a basket."""

import numpy as np
import pandas as pd
import pytest

from stream_engine import Config, Engine
from tests.series import autocorrelated, skill, walk


def alike(names, count, correlation):
    """Symbols that follow the same rule, and are otherwise independent."""
    parts = [walk(autocorrelated(count, correlation, seed), name) for seed, name in enumerate(names)]
    return pd.concat(parts).sort_values("ts", kind="stable", ignore_index=True)


def test_blocks_count_every_lesson_and_find_a_rare_input():
    random, count = np.random.default_rng(0), 40_000
    events = (random.random(count) < 0.02) * random.choice([-1.0, 1.0], count)
    ticks = walk(1e-4 * (random.normal(size=count) + np.roll(events, 1)))[-count:].assign(event=events)
    engine = Engine(horizon=1, features=["event"], network={"forgetting": 1})
    signals = engine.replay(ticks)
    state = engine.network.state
    assert state.counts["samples"][0, 0] < count / 5
    late = (signals["p_up"] - 0.5) * events
    assert late[count // 2 :].sum() / abs(events[count // 2 :]).sum() == pytest.approx(0.34, abs=0.05)

    # The constant input is 0.3, and each lesson adds a quarter of its square to its weight's precision.
    used = np.flatnonzero(state.ridges[0, 0])
    precision = np.linalg.inv(state.covariance[0, 0][np.ix_(used, used)].astype(float)).diagonal()
    terms = {engine.network.inputs[index].name: term for term, index in engine.network.terms(0).items()}
    constant = engine.config.network.max_nodes + terms["constant"]
    from_lessons = precision[list(used).index(constant)] - state.ridges[0, 0, constant]
    assert from_lessons == pytest.approx(count * 0.3**2 / 4, rel=0.1)


def test_a_newcomer_starts_from_what_its_basket_has_learned():
    ticks = alike("ABCD", 3000, 0.6)
    ticks = ticks[(ticks["symbol"] != "D") | (ticks.index >= 4 * 2800)]
    together, apart = (
        skill(Engine(horizon=1, **settings).replay(ticks).query("symbol == 'D' and seq > 64"))
        for settings in ({"basket": "all"}, {})
    )
    assert together > apart + 0.02


def test_a_member_that_is_ahead_in_time_lends_nothing():
    def forecasts(correlation):
        engine, leader = Engine(horizon=1, basket=["A", "B"]), walk(autocorrelated(2000, correlation), "B")
        engine.replay(leader)
        return engine.replay(walk(autocorrelated(500, 0, seed=1), "A"))["p_up"]

    pd.testing.assert_series_equal(forecasts(0.8), forecasts(-0.8), check_exact=True)


@pytest.mark.parametrize(("old", "new"), [([], list("ABC")), (list("ABC"), [])])
def test_joining_or_leaving_a_basket_neither_doubles_nor_halves_the_forecasts(old, new):
    ticks, before = alike("ABC", 3300, 0.3), Engine(horizon=1, basket=old)
    before.replay(ticks[:9000])
    after = Engine.restore(before.snapshot(), Config.build({"horizon": 1, "basket": new}))
    changed, unchanged = (engine.replay(ticks[9000:])["p_network"].std() for engine in (after, before))
    assert changed == pytest.approx(unchanged, rel=0.1)
