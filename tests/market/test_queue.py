"""Horizons on the clock, and several at once."""

import importlib.util

import numpy as np
import pandas as pd
import pytest

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_engine import Engine
from tests.series import START, autocorrelated, market, walk


def with_pauses(count):
    ticks = market(count)
    gaps, quotes = np.zeros(count), np.flatnonzero(ticks["bid"].notna())
    gaps[quotes[270::270]], gaps[quotes[400::400]] = 200, 400
    return ticks.assign(ts=ticks["ts"] + pd.to_timedelta(gaps.cumsum(), unit="s"))


def plain_outcomes(ticks, signals, horizon, time_bars):
    """+1, -1, or 0 for one that is level, void or not known."""
    tracked = ((ticks["bid"] + ticks["ask"]) / 2).ffill().fillna(ticks["price"]).to_numpy()
    times, length, side = (
        pd.DatetimeIndex(ticks["ts"]),
        pd.Timedelta(horizon),
        "left" if time_bars else "right",
    )
    pauses = np.cumsum(np.append(times.diff() > max(pd.Timedelta("5min"), length), True))
    now, then = (times.searchsorted(signals["ts"] + ahead, side) - 1 for ahead in (pd.Timedelta(0), length))
    change = np.round(tracked[then] / signals["price"].to_numpy() - 1, 12)
    return np.sign(change) * (pauses[then + 1] == pauses[now])


@pytest.mark.parametrize("bar", ["tick", "4t", "1s", "700ms"])
def test_the_card_scores_the_price_that_stands_when_the_horizon_ends(bar):
    ticks = with_pauses(3000)
    flat = ticks.dropna(subset="bid")[-1:].loc[lambda last: last.index.repeat(80)]
    ticks = pd.concat([ticks, flat.assign(ts=ticks["ts"].max() + pd.to_timedelta(np.arange(1, 81), "s"))])
    engine = Engine(bar=bar, horizon="1s,2500ms,30s")
    signals = engine.replay(ticks.reset_index(drop=True))
    for horizon, own in signals.groupby("horizon"):
        outcomes, card = plain_outcomes(ticks, own, horizon, bar.endswith("s")), engine.card("A", horizon)
        gains = 1 - 4 * (own["p_up"] - (outcomes > 0)) ** 2
        assert card["scored"] == np.count_nonzero(outcomes) > 100
        assert card["skill"] == pytest.approx(gains[outcomes != 0].mean())


def test_outcomes_agree_with_the_markets_own_method(data):
    spec = importlib.util.spec_from_file_location("score", data / "markets" / "score.py")
    spec.loader.exec_module(method := importlib.util.module_from_spec(spec))
    ticks = read_ticks(data / "markets" / "currencies.parquet").query("symbol == 'oanda:XAUUSD'")
    engine = Engine(bar="1s", horizon="1s,10s,60s")
    for horizon, own in engine.replay(ticks).groupby("horizon"):
        outcomes = method.outcomes(ticks, "1s", horizon)
        outcomes = outcomes[outcomes != 0]
        gains = 1 - 4 * (own.set_index("ts")["p_up"].reindex(outcomes.index) - (outcomes > 0)) ** 2
        card = engine.card("oanda:XAUUSD", horizon)
        assert 0 <= len(outcomes) - card["scored"] <= 3  # the last ones wait for the next step
        assert card["skill"] == pytest.approx(gains.mean(), abs=1e-4)


def test_each_step_gives_a_signal_for_each_horizon_in_order():
    engine = Engine(horizon=["1m", "500ms"])
    first = engine.update("A", ts="2024-01-02T00:00:00Z", price=1)
    assert engine.last_update()[0] == first
    assert [(each.seq, each.horizon, each.expires) for each in engine.last_update()] == [
        (1, "1m", "2024-01-02T00:01:00.000000Z"),
        (1, "500ms", "2024-01-02T00:00:00.500000Z"),
    ]
    assert engine.explain("A", horizon="60s")["signal"]["horizon"] == "1m"
    assert list(engine.scorecard()["A"]["by_horizon"]) == ["1m", "500ms"]
    assert engine.scorecard(horizon="500ms")["A"]["horizon"] == "500ms"
    with pytest.raises(InputError, match="has 1m, 500ms"):
        engine.scorecard(horizon="1s")


def test_a_horizon_in_steps_expires_at_the_symbols_pace():
    signals = Engine(horizon=[3, 12]).replay(walk(autocorrelated(50)))[2:]
    assert ((signals["expires"] - signals["ts"]).dt.total_seconds() == signals["horizon"]).all()


@pytest.mark.parametrize(
    ("horizon", "message"),
    [
        ([5, "5s"], "one kind"),
        ("60s,1m", "twice"),
        (range(1, 10), "1 to 8"),
        ([], "1 to 8"),
        ("5x", "10s, 5m"),
    ],
)
def test_bad_horizons_are_refused(horizon, message):
    with pytest.raises(InputError, match=message):
        Engine(horizon=horizon if isinstance(horizon, str) else list(horizon))


def test_a_day_of_fast_ticks_fits_and_a_crowded_lane_still_learns():
    ticks = walk(autocorrelated(150_000, 0.9995) / 30)
    ticks["ts"] = START + pd.to_timedelta(np.arange(len(ticks)) * 100, unit="us")
    engine = Engine(horizon=["100ms", "1d"])
    engine.replay(ticks)
    assert len(engine.snapshot().to_bytes()) < 2**20
    card = engine.card("A", "100ms")
    assert 256 * 140 < card["scored"] <= 512 * 150
    assert card["skill"] > 0.1


def test_a_night_does_not_void_a_longer_horizon():
    ticks = walk(autocorrelated(3000))
    ticks["ts"] = START + pd.to_timedelta(np.arange(3000) // 100 * 1440 + np.arange(3000) % 100 * 4, unit="m")
    engine = Engine(horizon=["12h", "1d"])
    engine.replay(ticks)
    assert (engine.card("A", "12h")["scored"], engine.card("A", "1d")["scored"] > 2800) == (0, True)


@pytest.mark.parametrize("first", [0, 1])
def test_a_pattern_at_every_second_row_is_called_whichever_row_comes_first(first):
    side, times = np.random.default_rng(0).choice([-1, 1], 1000), 1.7e9 + np.arange(1000)
    mid = 100 + side.cumsum() / 100
    trades = pd.DataFrame({"ts": times, "price": mid - side * 0.009, "size": 1.0})
    trades["side"] = np.where(side > 0, "buy", "sell")
    quotes = pd.DataFrame({"ts": times + 0.5, "bid": mid - 0.001, "ask": mid + 0.001})
    signals = Engine(horizon=2).replay(pd.concat([trades, quotes]).sort_values("ts")[first:], symbol="A")
    assert (signals["direction"] != 0).mean() > 0.3
