import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.ticks import CLOSE_BAR, TickBatch, blank_ticks
from stream_engine import Engine
from stream_engine.market.repeats import REMEMBERED
from tests.series import autocorrelated, market, walk

T = 1_700_000_100  # on a minute


def test_steps_agree_with_pandas():
    ticks = market(3000)
    mid = ((ticks["bid"] + ticks["ask"]) / 2).ffill()
    tracked = mid.fillna(ticks["price"])
    assert Engine().replay(ticks)["price"].tolist() == tracked.tolist()
    assert Engine(bar="7t").replay(ticks)["price"].tolist() == tracked[6::7].tolist()

    closes = tracked.groupby(ticks["ts"].dt.floor("1s") + pd.Timedelta("1s")).last()[:-1]
    bars = Engine(bar="1s").replay(ticks)
    assert bars["price"].tolist() == closes.tolist()
    assert bars["ts"].tolist() == closes.index.tolist()
    assert bars["seq"].tolist() == list(range(1, len(closes) + 1))


def test_tracked_price():
    engine = Engine()
    for seconds, tick, expected in [
        (0, {"bid": 99}, 99),
        (1, {"price": 100}, 100),
        (2, {"ask": 103, "bid": 0}, 101),
        (3, {"bid": 105}, 104),  # crossed
        (303, {"price": 50}, 104),
        (304, {"price": 106}, 106),
        (305, {"bid": 106, "ask": 106}, 106),
    ]:
        assert engine.update("A", ts=T + seconds, **tick).price == expected


def test_first_signal_knows_nothing():
    signal = Engine().update("A", ts=T + 0.25, price=5)
    assert (signal.seq, signal.ts, signal.horizon) == (1, "2023-11-14T22:15:00.250000Z", 10)
    assert (signal.p_up, signal.expected_bps, signal.direction, signal.reason) == (0.5, 0, 0, "warming_up")
    assert signal.p_receptors is signal.p_neighbours is None


def test_a_late_tick_joins_the_open_bar_and_sets_no_price():
    engine = Engine(bar="5s")
    for seconds, price in [(0, 1), (6, 2), (1, 3)]:
        engine.update("A", ts=T + seconds, price=price)
    closed = engine.update("A", ts=T + 60, price=4)
    assert (closed.seq, closed.ts, closed.price) == (2, "2023-11-14T22:15:10.000000Z", 2)


def test_a_timer_closes_a_bar_once_and_a_late_tick_opens_the_next():
    engine = Engine(bar="5s")
    assert engine.update("A", ts=T + 1, price=1) is None
    timer = blank_ticks(2)
    timer["kind"], timer["ts"] = CLOSE_BAR, engine.open_bars()["A"]
    assert [signal.price for signal in engine.process(TickBatch(["A"], timer)).signals()] == [1]
    assert engine.open_bars() == {}
    engine.update("A", ts=T + 2, price=2)
    assert engine.open_bars() == {"A": (T + 10) * 10**9}


def test_a_basket_closes_together_and_other_symbols_wait():
    engine = Engine(bar="5s", basket=["A", "B"])
    for symbol in "ABC":
        engine.update(symbol, ts=T, price=1)
    engine.update("B", ts=T + 5, price=2)
    assert [signal.symbol for signal in engine.last_update()] == ["B", "A"]
    assert engine.open_bars().keys() == {"B", "C"}


def test_a_member_whose_clock_runs_ahead_leaves_the_others_at_their_own_time():
    engine, ends = Engine(bar="1s", basket=["A", "B"]), []
    for tenth in range(200):
        for symbol, ahead in (("A", 3600), ("B", 0)):
            engine.update(symbol, ts=T + ahead + tenth / 10, price=100 + tenth % 3)
            ends += [pd.Timestamp(each.ts).timestamp() for each in engine.last_update() if each.symbol == "B"]
    assert ends == list(range(T + 1, T + 20))


def test_a_recent_trade_id_is_a_duplicate_within_its_symbol():
    engine = Engine()
    ids = np.random.default_rng(0).permutation(REMEMBERED + 1).tolist()
    assert all(engine.update("A", ts=T, price=1, id=each) for each in ids)
    assert engine.update("A", ts=T, price=2, id=str(ids[1])) is None
    assert engine.update("A", ts=T, bid=1, id=ids[1])
    assert engine.update("B", ts=T, price=1, id=ids[1])
    assert engine.update("A", ts=T, price=1, id=ids[0])
    assert engine.duplicates == 1


@pytest.mark.parametrize("tick", [{"price": -1}, {"price": "x"}, {}, {"price": 1, "side": "up"}])
def test_a_bad_tick_changes_nothing(tick):
    engine = Engine()
    with pytest.raises(InputError):
        engine.update("A", ts=T, **tick)
    assert engine.symbols == []


def test_symbols_beyond_the_limit_are_refused():
    engine = Engine(max_symbols=2)
    with pytest.raises(InputError, match="max_symbols"):
        engine.replay(pd.DataFrame({"ts": T, "symbol": list("ABC"), "price": 1}))
    assert engine.symbols == []

    rows = blank_ticks(4)
    rows["price"], rows["symbol"] = 1, [2, 1, 0, 0]
    assert [signal.symbol for signal in engine.process(TickBatch("ABC", rows)).signals()] == ["C", "B"]
    assert (engine.refused, engine.admits("A"), engine.admits("B")) == (2, False, True)
    with pytest.raises(InputError, match="max_symbols"):
        engine.update("A", ts=T, price=1)


@pytest.mark.parametrize(("half_spread", "trend", "proven"), [(0.03, 0.0, False), (0.0001, 0.9, True)])
def test_skill_at_bounce_does_not_vouch_for_the_mid(half_spread, trend, proven):
    mid = walk(autocorrelated(8000, trend))
    sides = np.random.default_rng(1).choice([-1, 1], len(mid))
    engine = Engine(horizon="2s", spread_bps=0)
    trades = engine.replay(mid.assign(price=mid["price"] + sides * half_spread)[:6000])
    quotes = mid.assign(bid=mid["price"] - half_spread, ask=mid["price"] + half_spread).drop(columns="price")
    assert trades["direction"][-200:].any()
    assert engine.replay(quotes[6000 : 6030 if proven else None])["direction"].any() == proven


def test_a_locked_quote_does_not_make_a_call_free():
    mid = walk(autocorrelated(4000))
    half_spread = np.where(np.arange(len(mid)) % 10, 0.2, 0.0)
    quotes = mid.assign(bid=mid["price"] - half_spread, ask=mid["price"] + half_spread).drop(columns="price")
    reasons = Engine(horizon=1).replay(quotes)["reason"]
    assert (reasons == "below_cost").mean() > 0.8
    assert not (reasons == "call").any()
