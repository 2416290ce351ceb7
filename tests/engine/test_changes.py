"""Symbols leave and come back, and settings change, and all that still applies is kept."""

import copy

import pandas as pd
import pytest
from river import linear_model

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.engine.changes import describe_changes
from tests.series import market

TICKS = pd.concat([market(1200, name, seed) for seed, name in enumerate("ABCD")])
TICKS = TICKS.sort_values("ts", kind="stable", ignore_index=True)
EARLY, LATE = TICKS[:3000], TICKS[3000:]


def learned(**settings):
    engine = Engine(**settings)
    engine.replay(EARLY)
    return engine


def assert_same(left, right, query="seq > 0"):
    left, right = (each.query(query).reset_index(drop=True) for each in (left, right))
    assert len(left)
    pd.testing.assert_frame_equal(left, right, check_exact=True)


@pytest.mark.parametrize("leaving", ["A", "BC", "ABCD"])
def test_symbols_that_are_put_away_come_back_as_they_were(leaving):
    settings = {"horizon": "2s,9s", "bar": "1s", "basket": ["B", "C"]}
    engine = learned(**settings)
    away = engine.snapshot(leaving)
    engine.forget(leaving)
    assert sorted(engine.symbols) == sorted(set("ABCD") - set(leaving))
    assert engine.update("new", ts=1.7e9, price=1) is None
    engine.adopt(away)
    assert_same(engine.replay(LATE), learned(**settings).replay(LATE))


@pytest.mark.parametrize(
    ("old", "new", "kept"), [([3, 30], [9, 30], 30), ("5s", "1s,5s", "5s"), ("1s,5s", "5s", "5s")]
)
def test_a_horizon_that_stays_keeps_its_seq_and_its_record(old, new, kept):
    before = learned(horizon=old)
    after = Engine.restore(before.snapshot(), Config.build({"horizon": new}))
    assert after.scorecard(kept) == before.scorecard(kept)
    got, expected = (
        engine.replay(LATE).loc[lambda rows: rows["horizon"] == kept] for engine in (after, before)
    )
    assert got["seq"].tolist() == expected["seq"].tolist()
    assert abs(got["p_up"].to_numpy() - expected["p_up"].to_numpy()).mean() < 0.015  # its teacher may be new
    assert after.card("A", kept)["scored"] == before.card("A", kept)["scored"]


@pytest.mark.parametrize(
    ("old", "new"), [([], ["A", "B"]), (["A", "B"], ["A", "B", "C"]), (["A", "B", "C"], [])]
)
def test_a_change_of_basket_leaves_other_symbols_untouched(old, new):
    before = learned(basket=old)
    after = Engine.restore(before.snapshot(), Config.build({"basket": new}))
    assert after.scorecard() == before.scorecard()
    assert_same(after.replay(LATE), before.replay(LATE), "symbol == 'D'")


def test_a_state_opens_again_after_its_widest_basket_is_dropped():
    before = learned(basket=[["A", "B"], ["C", "D", "E"]])
    after = Engine.restore(before.snapshot(), Config.build({"basket": ["A", "B"]}))
    assert_same(copy.copy(after).replay(LATE), after.replay(LATE))


def test_changes_are_told_in_words():
    old, new = Config(horizon=("60s", "1s")), Config(horizon=("1m", "5s"), features=("mood",))
    assert describe_changes(old, new) == [
        "The horizon '5s' starts afresh.",
        "The horizon '1s' is dropped.",
        "The feature 'mood' starts afresh.",
    ]


def test_the_basket_all_is_the_symbols_of_the_first_table():
    assert_same(Engine(basket="all").replay(TICKS), Engine(basket=list("ABCD")).replay(TICKS))
    with pytest.raises(InputError, match="list them"):
        Engine(basket="all").update("A", ts=1.7e9, price=1)


class Interrupted(linear_model.LogisticRegression):
    patience = None

    def learn_one(self, x, y):
        if Interrupted.patience is not None and (left := Interrupted.patience.pop()) == 0:
            raise KeyboardInterrupt(left)
        super().learn_one(x, y)


def test_an_interrupted_replay_leaves_the_engine_as_it_was(monkeypatch):
    engine, unbroken = learned(extra=Interrupted()), learned(extra=Interrupted())
    ticks = pd.concat([LATE, market(50, "new")])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Interrupted, "patience", list(range(700)))
        engine.replay(ticks)
    assert engine.snapshot().to_bytes() == unbroken.snapshot().to_bytes()
    assert_same(engine.replay(ticks), unbroken.replay(ticks))


@pytest.mark.parametrize("copy_of", [copy.copy, copy.deepcopy])
def test_a_copy_with_a_classifier_gives_the_signals_of_its_original(copy_of):
    engine = Engine(horizon=[1, 4], extra=linear_model.LogisticRegression())
    engine.replay(EARLY.query("symbol == 'A'"))
    twin = copy_of(engine)
    assert_same(twin.replay(LATE), engine.replay(LATE))
    assert twin.explain("B", horizon=4)["opinions"]["extra"]["p_up"] != 0.5
