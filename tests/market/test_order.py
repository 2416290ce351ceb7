"""Time does not run backwards, no tick counts twice, and a candle is known at its close."""

import copy

import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.ticks import LOSS, STALE, TickBatch, blank_ticks
from stream_engine import Engine
from stream_engine.market.repeats import REMEMBERED
from tests.series import START, autocorrelated, market, walk

T = 1_700_000_100


def updates(engine, ticks):
    return list(filter(None, (engine.update(**tick) for tick in ticks.to_dict("records"))))


def candles(count, seconds, symbol="A"):
    close = 100 + np.random.default_rng(0).normal(size=count).cumsum() / 10
    times = START + pd.to_timedelta(np.arange(count) * seconds, unit="s")
    parts = {"open": close - 0.1, "high": close + 0.2, "low": close - 0.2, "price": close, "size": 5.0}
    return pd.DataFrame({"ts": times, "symbol": symbol, **parts})


@pytest.mark.parametrize("ticks", [market(1500), candles(1500, 60)], ids=["ticks", "candles"])
def test_overlapping_windows_give_the_signals_of_one_pass(ticks):
    engine = Engine()
    parts = [engine.replay(ticks[max(end - 500, 0) : end]) for end in range(100, 1501, 100)]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), Engine().replay(ticks))


def test_a_long_table_given_again_teaches_nothing_even_after_a_restart():
    engine, ticks = Engine(), market(3 * REMEMBERED)
    engine.replay(ticks)
    engine = copy.deepcopy(engine)
    assert engine.replay(ticks).empty
    assert engine.duplicates == len(ticks)


def test_equal_rows_count_until_time_moves_on():
    engine = Engine()
    taken = [
        engine.update("A", ts=T + seconds, price=1, size=2) is not None for seconds in (0, 0, 1, 0, 2, 2)
    ]
    assert taken == [True, True, True, False, True, True]
    assert engine.duplicates == 1


def test_trades_that_lag_far_behind_the_quotes_all_count():
    engine = Engine()
    engine.update("A", ts=T, price=1)
    for i in range(2 * REMEMBERED):
        engine.update("A", ts=T + i / 1000, bid=1, ask=2)
    assert all(engine.update("A", ts=T + 0.5, price=1) for _ in range(3))


def test_a_late_tick_sets_no_price_and_is_dated_at_the_latest_time():
    engine = Engine()
    engine.update("A", ts=T, bid=9, ask=11)
    engine.update("A", ts=T + 5, price=11)
    newer_than_the_last_quote = engine.update("A", ts=T + 3, bid=19, ask=21)
    late = engine.update("A", ts=T + 2, bid=29, ask=31)
    assert (newer_than_the_last_quote.price, late.price) == (20, 20)
    assert late.ts == newer_than_the_last_quote.ts == "2023-11-14T22:15:05.000000Z"


@pytest.mark.parametrize("bar", ["tick", "5s"])
@pytest.mark.parametrize(("place", "strays"), [(0, 1), (3, 1), (300, 1), (300, 3)])
def test_a_tick_dated_far_ahead_does_not_make_the_rest_late(bar, place, strays):
    ticks = walk(autocorrelated(600))
    wrong = ticks.copy()
    wrong.loc[place : place + strays - 1, "ts"] += pd.Timedelta("2h")
    got, expected = (updates(Engine(bar=bar), each)[-40:] for each in (wrong, ticks))
    assert [(each.ts, each.price) for each in got] == [(each.ts, each.price) for each in expected]


def test_two_stretches_of_time_are_not_followed_back_and_forth():
    random = np.random.default_rng(0)
    early, late = (walk(random.normal(size=2000) * 1e-4) for _ in range(2))
    late = late.assign(ts=late["ts"] + pd.Timedelta("25D"), price=late["price"] + 0.05)
    engine = Engine(horizon=1)
    signals = updates(engine, pd.concat([early, late]).sort_index(kind="stable"))
    assert engine.scorecard()["A"]["verdict"] == "no edge"
    assert not any(signal.direction for signal in signals)


def test_a_table_from_before_what_was_learned_is_refused():
    engine, ticks = Engine(), market(1000)
    engine.replay(ticks[500:])
    before = engine.snapshot().to_bytes()
    with pytest.raises(InputError, match="oldest first"):
        engine.replay(ticks[:500])
    assert engine.snapshot().to_bytes() == before


def test_ids_may_start_again_each_day():
    engine = Engine()
    assert all(engine.update("A", ts=T + day * 86_400 + i, price=1, id=i) for day in (0, 1) for i in (1, 2))


def test_a_revised_candle_makes_no_step():
    engine, candle = Engine(), {"open": 1, "high": 2, "low": 1}
    assert engine.update("A", ts=T, price=1.5, size=1, **candle)
    assert engine.update("A", ts=T, price=1.7, size=2, **candle) is None
    assert engine.update("A", ts=T + 60, price=1.2, **candle).seq == 2
    assert engine.update("A", ts=T, price=1.8, size=3, **candle) is None


@pytest.mark.parametrize("other", [market(500, "B"), candles(300, 60, "B")], ids=["ticks", "shorter"])
def test_undated_candles_among_finer_data_are_refused_until_their_time_is_stated(other):
    ticks = pd.concat([candles(60, 300), other]).sort_values("ts", kind="stable")
    with pytest.raises(InputError, match="--candle-time"):
        updates(Engine(basket=["A", "B"]), ticks)
    assert len(updates(Engine(basket=["A", "B"], candle_time="close"), ticks)) == len(ticks)
    assert len(updates(Engine(), ticks)) == len(ticks)


def test_a_stamp_at_the_open_is_moved_to_the_close():
    signals = updates(Engine(candle_time="open"), candles(4, 60))
    assert [signal.ts[11:19] for signal in signals[1:]] == ["00:02:00", "00:03:00", "00:04:00"]


def test_sparse_candles_of_one_length_share_a_basket():
    sparse = candles(2000, 60, "B").sample(frac=0.2, random_state=0)
    ticks = pd.concat([candles(2000, 60), sparse]).sort_values("ts", kind="stable")
    assert len(Engine(basket=["A", "B"]).replay(ticks)) == len(ticks)


@pytest.mark.parametrize("horizon", [5, "5s"])
def test_no_outcome_spans_a_loss_and_a_stale_tick_makes_no_call(horizon):
    rows = blank_ticks(41)
    rows["ts"], rows["price"] = (T + np.arange(41)) * 10**9, 100 + np.arange(41) / 1000
    rows["kind"][20], rows["kind"][30] = LOSS, STALE
    engine = Engine(horizon=horizon)
    signals = engine.process(TickBatch(["A"], rows)).signals()
    assert [signal.seq for signal in signals if signal.reason == "stale"] == [30]
    # On the clock an outcome waits for the next tick, since more may come at the very time that it is due.
    assert engine.scorecard()["A"]["scored"] == (30 if horizon == 5 else 28)


@pytest.mark.parametrize("bar", ["tick", "1s"])
@pytest.mark.parametrize(
    "times",
    [
        [86_400, 86_400 * 30, *range(100, 400)],
        [86_400, *range(100, 120), 86_400 * 2, *range(120, 400)],
        [86_400 * 9, *range(1000, 1400)],
    ],
    ids=["two in a row", "two close together", "one before a pause"],
)
def test_wrong_dates_never_freeze_a_symbol(times, bar):
    engine = Engine(bar=bar)
    for seconds in [*range(100), *times]:
        last = engine.update("A", ts=T + seconds, price=100 + seconds % 7)
    assert pd.Timestamp(last.ts).timestamp() == T + times[-1]
    assert last.price == 100 + times[-1 if bar == "tick" else -2] % 7


@pytest.mark.parametrize("first_gap", [3, 4000])
def test_candles_stamped_at_the_open_may_begin_with_a_gap(first_gap):
    table = candles(first_gap + 20, 60).drop(index=range(1, first_gap))
    signals = updates(Engine(candle_time="open"), table)
    assert len(signals) == len(table)
    assert [signal.price for signal in signals[-10:]] == table["price"][-10:].tolist()
    assert pd.Timestamp(signals[-1].ts) == table["ts"].iloc[-1] + pd.Timedelta(minutes=1)


@pytest.mark.parametrize("overlap", [0, 1, 30])
def test_live_candles_stamped_at_the_open_go_on_from_replayed_ones(overlap):
    table, engine = candles(60, 60), Engine(candle_time="open")
    engine.replay(table[:30])
    live, whole = updates(engine, table[30 - overlap :]), Engine(candle_time="open").replay(table)
    assert [signal.p_up for signal in live] == whole["p_up"][30:].tolist()


def test_candles_of_two_lengths_cannot_share_a_symbol_if_stamped_at_the_open():
    engine, long = Engine(candle_time="open"), candles(1, 300)
    updates(engine, long)
    with pytest.raises(InputError, match="each length a symbol of its own"):
        updates(engine, long.assign(size=1.0))


@pytest.mark.parametrize(("lag", "predictable"), [(0, False), (20, True)])
def test_a_member_gives_away_nothing_of_a_second_whose_order_is_unknown(lag, predictable):
    """Two symbols' files with whole-second stamps are merged a second at a time, one symbol first."""
    random, count = np.random.default_rng(0), 16_000
    path, follows = 100 + random.normal(size=count).cumsum() / 100, random.random(count) < 0.5
    ticks = pd.DataFrame({"ts": T + np.arange(count) // 10, "symbol": np.where(follows, "B", "A")})
    ticks["price"] = np.where(follows, np.roll(path, lag), path)
    engine = Engine(basket=["A", "B"], horizon=3)
    engine.replay(ticks[lag:].sort_values(["ts", "symbol"], kind="stable"))
    card = engine.scorecard()["B"]
    assert (card["verdict"] != "no edge", card["skill"] > 0.01) == (predictable, predictable)
