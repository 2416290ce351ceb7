"""One fair price, seen through two feeds whose timing differs."""

import numpy as np
import pandas as pd
import pytest

from stream_engine import Engine
from stream_engine.evaluation.card import EDGE
from tests.evaluation.markets import batch_of, card_after, quotes, trades
from tests.evaluation.steps import prices

SECONDS = 2000
PATH = prices(0.15 * np.random.default_rng(0).normal(size=100 * SECONDS))
OTHERS = {"member": {"basket": ["A", "B"]}, "feature": {"features": ["rise"]}}


def price_at(seconds):
    return PATH[(100 * seconds).astype(int)]


def times(rate):
    return np.sort(np.random.default_rng(rate).uniform(5, SECONDS, rate * SECONDS))


def other_feed(kind, stamp=np.positive):
    at = times(10)
    if kind == "member":
        return quotes(price_at(at), 0.4, stamp(at)).assign(symbol="B")
    return trades(np.nan * at, stamp(at), rise=price_at(at) - price_at(at - 1))


def in_order(*feeds):
    return pd.concat(feeds).sort_values("ts", kind="stable")


@pytest.mark.parametrize("kind", OTHERS)
def test_stamps_in_whole_seconds_foretell_nothing(kind):
    at = times(5)
    card = card_after(in_order(quotes(price_at(at), 0.4, at), other_feed(kind, np.floor)), **OTHERS[kind])
    assert card["skill"] < 0.005 and not card["calls"]


def test_features_from_after_a_bars_last_price_foretell_nothing():
    at = np.arange(5, SECONDS) + 0.3
    ticks = in_order(quotes(price_at(at), 0.4, at), other_feed("feature"))
    card = card_after(ticks, bar="1s", horizon="1s", **OTHERS["feature"])
    assert card["skill"] < 0.005 and not card["calls"]


@pytest.mark.parametrize("kind", OTHERS)
def test_no_verdict_rests_on_a_cached_quote_that_is_polled(kind):
    at = np.arange(5, SECONDS, 0.1) + 0.013
    card = card_after(in_order(quotes(price_at(np.floor(at)), 0.4, at), other_feed(kind)), **OTHERS[kind])
    assert card["net_bps_interval"][0] > 0 and card["verdict"] != EDGE


def test_no_verdict_rests_on_a_side_that_the_other_has_passed():
    at = times(30)
    ticks, is_bid = quotes(price_at(at), 0.1, at), np.random.default_rng(0).random(len(at)) < 0.5
    ticks = ticks.assign(bid=ticks["bid"].where(is_bid), ask=ticks["ask"].mask(is_bid))
    card = card_after(ticks, latency="0")
    assert card["net_bps_interval"][0] > 0 and card["verdict"] != EDGE


def test_a_true_lead_is_found_although_the_follower_arrives_late():
    at = times(5)
    follower, leader = quotes(price_at(at - 2), 0.4, at), other_feed("member")
    arrivals = np.r_[at + 0.5, times(10)]
    engine = Engine(basket=["A", "B"])
    ticks = batch_of(in_order(follower, leader))
    engine.process(ticks.take(np.argsort(arrivals[np.argsort(np.r_[at, times(10)])])))
    assert engine.card("A")["verdict"] == EDGE
    assert engine.leads()[0]["sure"]
