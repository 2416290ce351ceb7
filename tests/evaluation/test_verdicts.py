"""Verdicts of the whole engine, on markets where the truth is known."""

import numpy as np
import pandas as pd
import pytest

from stream_engine import Engine
from stream_engine.evaluation.card import COSTS_UNKNOWN, EDGE, NO_EDGE, PREDICTABLE
from tests.evaluation import markets
from tests.evaluation.markets import batch_of, card_after, ever_an_edge, quotes, trades, trend
from tests.evaluation.steps import prices

SEEDS = range(20)


def cards_of(market, **settings):
    """One for each seed. They share an engine, which is quicker."""
    engine = Engine(**settings)
    for seed in SEEDS:
        engine.process(batch_of(market(seed))._replace(symbols=[str(seed)]))
    return list(engine.scorecard().values())


def pooled(cards, name):
    return np.mean([card[name] for card in cards])


def test_an_edge_that_lasts_a_second_needs_a_quick_trader():
    for latency, verdict in ("70ms", EDGE), ("30s", PREDICTABLE):
        cards = cards_of(lambda seed: markets.second_long_drift(seed, 10_000), horizon="1s", latency=latency)
        assert {card["verdict"] for card in cards} == {verdict}
        assert pooled(cards, "timing_bps") == pytest.approx(1.6 if verdict == EDGE else 0, abs=0.3)


def test_a_move_that_is_over_within_the_latency_earns_nothing():
    cards = cards_of(markets.sweeps)
    assert {card["verdict"] for card in cards} == {PREDICTABLE}
    assert pooled(cards, "net_bps") == pytest.approx(-3, abs=0.5)


@pytest.mark.parametrize(
    ("unknown", "settings"),
    [([], {}), (["bid", "ask"], {}), (["bid", "ask", "side"], {"spread_bps": 4})],
    ids=["quoted", "sides", "stated"],
)
def test_bounce_is_charged_its_spread_and_not_called(unknown, settings):
    cards = cards_of(
        lambda seed: markets.bounce(seed, 4_000, 0.9 if seed % 2 else 0.5).drop(columns=unknown), **settings
    )
    for card in cards:
        assert card["verdict"] != EDGE
        assert card["coverage"] < 0.01
        assert card["usual_spread_bps"] == pytest.approx(4, rel=0.03)
    if not settings:
        assert pooled(cards, "timing_bps") == pytest.approx(0, abs=0.03)


def test_an_estimated_spread_supports_no_edge():
    ticks = trades(prices(trend(0, 12_000)))
    card = card_after(ticks)
    assert (card["verdict"], card["net_bps_interval"][0] > 0) == (COSTS_UNKNOWN, True)
    assert card_after(ticks, spread_bps=1)["verdict"] == EDGE
    assert card_after(ticks, spread_bps=1, cost_bps=50)["verdict"] == PREDICTABLE


def test_an_edge_on_quotes_that_may_be_snapshots_says_so():
    ticks = quotes(prices(trend(0, 12_000)), 1)
    quick, slow = card_after(ticks), card_after(ticks, latency="1s")
    assert quick["verdict"] == slow["verdict"] == EDGE
    assert "try --latency 1000ms" in quick["notes"][0]
    assert slow["notes"] == []


def test_a_call_expects_more_than_the_quoted_spread_and_the_cost():
    spread = np.random.default_rng(0).uniform(0, 10, 6_000)
    signals = Engine(cost_bps=1).replay(quotes(prices(trend(0, 6_000)), spread))
    judged = signals.reason.isin(["call", "below_cost"])
    assert (signals.reason == "call")[judged].equals((signals.expected_bps.abs() > spread + 1)[judged])
    assert signals.reason[judged].value_counts().min() > 500


@pytest.mark.parametrize("horizon", [1, 10])
def test_small_gains_and_rare_crashes_are_no_edge_even_before_the_first_crash(horizon):
    games = (markets.crashes(seed, 3_000, every=1_000) for seed in SEEDS)
    assert not any(ever_an_edge(ticks, {"horizon": horizon}, looks=12) for ticks in games)


def test_a_sample_of_fair_games_seldom_reaches_an_edge():
    """The benchmark plays 1,000, of which 1% may."""
    assert sum(ever_an_edge(*markets.fair_game(seed, 5_000), looks=12) for seed in range(24)) <= 1


def test_earnings_that_have_turned_to_losses_show_it():
    for card in cards_of(lambda seed: markets.sweeps(seed, 15_000, slow_until=10_000)):
        assert card["net_bps"] > 0 > card["recent"]["net_bps"]
        assert card["max_drawdown_bps"] > 300
        assert "faded" in card["notes"][0]
        assert card["verdict"] != EDGE or card["recent"]["net_bps_interval"][1] > 0


def test_candles_and_trades_years_apart_share_no_spread_and_the_gap_is_named():
    close = prices(np.random.default_rng(0).normal(size=3_000)) * (1 + 0.002 * (-1) ** np.arange(3_000))
    candles = trades(close, 60 * np.arange(3_000) - 1e8, open=close, high=close, low=close)
    later, engine = markets.bounce(0, 1_000).drop(columns=["bid", "ask"]), Engine(candle_time="close")
    engine.replay(candles)
    assert engine.card("A")["usual_spread_bps"] == pytest.approx(40, rel=0.05)
    engine.replay(later)
    card = engine.card("A")
    assert card["usual_spread_bps"] == pytest.approx(4, rel=0.05)
    assert f"from {candles.ts.max():%Y-%m-%d} to {later.ts.min():%Y-%m-%d}" in card["notes"][1]


def test_monthly_prices_have_no_gap():
    ticks = trades(prices(trend(0, 100))).assign(ts=pd.date_range("1960", periods=100, freq="MS"))
    assert not any("gap" in note for note in card_after(ticks)["notes"])


@pytest.mark.parametrize(
    ("ticker", "settings"),
    [({}, {}), ({}, {"bar": "1s", "horizon": "1s"}), ({"every": 0.3, "delay": 2}, {"spread_bps": 1})],
    ids=["sampled", "on bars", "delayed"],
)
@pytest.mark.parametrize("carried", [False, True], ids=["own rows", "carried on each trade"])
def test_quotes_that_lag_the_trades_of_a_random_walk_get_no_calls(ticker, settings, carried):
    ticks = markets.beside_a_slow_ticker(0, **ticker)
    card = card_after(ticks.ffill().dropna() if carried else ticks, **settings)
    assert (card["verdict"], card["calls"]) == (PREDICTABLE, 0)


def test_no_verdict_rests_on_quotes_that_a_trade_has_passed():
    """Too few are passed, and by too little, to stop the calls."""
    mid = prices(trend(0, 12_000))
    ticks = quotes(mid, 1)
    passing = trades(mid * (1 + np.sign(trend(0, 12_000)) * 0.51e-4), np.arange(len(mid)) + 0.01)
    card = card_after(pd.concat([ticks, passing]).sort_values("ts"))
    assert card["net_bps_interval"][0] > 0
    assert card["verdict"] == PREDICTABLE
    assert "quotes that trades had already passed" in card["summary"]


@pytest.mark.parametrize(("lag", "verdict"), [(0, PREDICTABLE), (20, EDGE)])
def test_a_quote_that_only_catches_up_with_its_basket_is_no_edge(lag, verdict):
    card = card_after(markets.sampled_basket(0, lag=lag), basket=["A", "B"], bar="1s", horizon="2s")
    assert card["net_bps_interval"][0] > 0
    assert card["verdict"] == verdict


def test_an_old_last_price_on_each_quote_stops_no_call():
    mid = prices(trend(0, 6_000))
    ticks, last = quotes(mid, 1), np.repeat(np.r_[mid[0], mid[19:-1:20]], 20)
    assert card_after(ticks.assign(price=last))["coverage"] > 0.5


@pytest.mark.parametrize(("gap", "dearer"), [(0.001, 0.5), (0.001, 0.05), (10, 0.5)])
@pytest.mark.parametrize("market", [trades, lambda price: quotes(price, 1)], ids=["trades", "quotes"])
def test_two_markets_under_one_symbol_get_no_calls(market, gap, dearer):
    random = np.random.default_rng(0)
    price = prices(0.3 * random.normal(size=5_000)) * (1 + gap * (random.random(5_000) < dearer))
    card = card_after(market(price))
    assert card["coverage"] == 0
    if market is not trades or gap > 1:
        assert any("several instruments" in note for note in card["notes"])


def test_quotes_that_truly_revert_are_still_an_edge():
    returns = trend(0, 12_000) * (-1) ** np.arange(12_000)
    assert card_after(quotes(prices(returns), 0.2), horizon=1)["verdict"] == EDGE


def test_a_card_forgets_the_skill_of_bounce_once_quotes_begin():
    ticks, engine = markets.bounce(0, 8_000, stay=0.5), Engine()
    engine.replay(ticks[:6_000].drop(columns=["bid", "ask"]))
    assert engine.card("A")["verdict"] == COSTS_UNKNOWN
    engine.replay(ticks[6_000:])
    card = engine.card("A")
    assert (card["verdict"], card["steps"], card["quoted"]) == (NO_EDGE, 8_000, 1)
    assert card["scored"] == 1_990
