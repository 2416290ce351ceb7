"""The inputs that follow every tick, each against a slow, obvious twin."""

import numpy as np
import pandas as pd
import pytest

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.engine.chain import PIECE
from stream_engine.market.inputs import SPANS
from tests.series import autocorrelated, market, walk

COUNT = 900
PACES = dict(zip(("fast", "medium", "slow"), SPANS, strict=True))


def inputs_of(ticks, symbol="A", **settings):
    """A symbol's inputs by the time of their step."""
    engine = Engine(**settings)
    (batch,) = frame_batches(ticks, features=engine.config.features)
    piece, names, parts = engine._chain._workers[0].piece, [each.name for each in engine.network.inputs], []
    for start in range(0, len(batch.rows), PIECE):
        count = len(engine.process(batch.take(slice(start, start + PIECE))).rows)
        own = np.flatnonzero(piece.steps["slot"][:count] == engine.slots[symbol])
        parts.append(pd.DataFrame(piece.inputs[own, : len(names)], piece.steps["ts"][own], names))
    return pd.concat(parts)


def settled(values, memory):
    """The running mean, plain at first and exponential from `memory` values on."""
    mean, means = 0.0, []
    for count, value in enumerate(values, 1):
        means.append(mean := mean + (value - mean) / min(count, memory))
    return np.array(means)


def standardised(values):
    values = np.asarray(values)
    return values / np.sqrt(values**2 + 2.25 * settled(values**2, 500) + 1e-20)


def faded(ticks, amounts, ends, span):
    """At each bar's end, the sum of what came before it, each by its age in seconds."""
    ages = (np.asarray(ends)[:, None] - ticks["ts"].dt.as_unit("ns").astype("int64").to_numpy()) / 1e9
    return (np.exp(-np.abs(ages) / span) * (ages > 0)) @ np.nan_to_num(amounts)


def by_root(amounts):
    """Each signed amount's root, against the usual root."""
    amounts = pd.Series(np.nan_to_num(amounts))
    roots = amounts[amounts != 0].abs() ** 0.5
    return (np.sign(amounts) * roots / pd.Series(settled(roots, 2000), roots.index)).fillna(0)


def order_flow(book, level=""):
    bid, ask, bids, asks = (book[name + level] for name in ("bid", "ask", "bid_size", "ask_size"))
    buying = (bid.diff() >= 0) * bids - (bid.diff() <= 0) * bids.shift()
    return buying - (ask.diff() <= 0) * asks + (ask.diff() >= 0) * asks.shift()


def assert_twins(inputs, twins, tolerance=1e-4, start=0):
    for name, twin in twins.items():
        assert np.ptp(np.asarray(twin)) > 0.1, name
        np.testing.assert_allclose(
            inputs[name][start:], np.asarray(twin)[start:], atol=tolerance, err_msg=name
        )


def test_sums_fade_in_time_and_follow_the_ticks_inside_a_bar():
    ticks = market(COUNT).loc[lambda rows: rows["bid"].notna().cummax()].reset_index(drop=True)
    inputs, book = inputs_of(ticks, bar="1s"), ticks.drop(columns="side").ffill()
    returns = (1e4 * np.log(book["bid"] + book["ask"]).diff()).round(8)
    amounts = {
        "returns": returns,
        "signs": np.sign(returns),
        "trade_flow": by_root(ticks["size"] * np.where(ticks["side"] == "buy", 1, -1)),
        "order_flow": by_root(order_flow(book)),
    }
    for pace, span in PACES.items():
        twins = {f"{name}_{pace}": faded(ticks, each, inputs.index, span) for name, each in amounts.items()}
        # The engine's fading is exponential only to the third order, which shows over long waits.
        twins = {name: standardised(twin) for name, twin in twins.items()}
        assert_twins(inputs, twins, 0.15 if pace == "fast" else 0.01, start=20)


def test_the_shape_of_the_book():
    random, book = np.random.default_rng(0), market(2 * COUNT).dropna(subset="bid")[:COUNT]
    book = book.drop(columns=["price", "size", "side"]).reset_index(drop=True)
    for level, above in (("_2", ""), ("_3", "_2")):
        for side, away in (("bid", -1), ("ask", 1)):
            book[side + level] = (book[side + above] + away * random.integers(1, 4, COUNT) / 100).round(2)
            book[f"{side}_size{level}"] = random.integers(1, 500, COUNT).astype(float)
    book["ts"] = walk(np.zeros(COUNT))["ts"]
    inputs = inputs_of(book)
    bids, asks = (book.filter(like=name).sum(axis=1) for name in ("bid_size", "ask_size"))
    bid, ask = book["bid_size"] ** 0.5, book["ask_size"] ** 0.5
    usual = settled((bid + ask) / 2, 300)
    deep_flow = by_root(order_flow(book, "_2") + order_flow(book, "_3"))
    twins = {
        "deep_imbalance": (bids - asks) / (bids + asks),
        "imbalance_3": (book["bid_size_3"] - book["ask_size_3"]) / (book["bid_size_3"] + book["ask_size_3"]),
        "gaps_2": standardised(((book["bid_2"] + book["ask_2"]) / (book["bid"] + book["ask"]) - 1).round(12)),
        "queue_difference": standardised((bid - ask) / usual),
        "thin_queue": 2 * usual / (usual + ask) - 2 * usual / (usual + bid),
        "deep_order_flow_slow": standardised(faded(book, deep_flow, inputs.index + 1, PACES["slow"])),
    }
    assert_twins(inputs, twins, 2e-3, start=50)
    assert not inputs[["gaps_5", "trade_flow_fast", "close_in_range", "returns_instant"]].any(axis=None)


def test_the_shape_of_candles():
    random, candles = np.random.default_rng(0), walk(autocorrelated(COUNT, 0))
    close = candles["price"]
    candles["open"] = opened = close.shift().fillna(100)
    candles["high"] = high = np.maximum(opened, close) + random.choice([0, 0.01, 0.02], COUNT)
    candles["low"] = low = np.minimum(opened, close) - random.choice([0, 0.01], COUNT)
    candles["size"], takers = 10.0, random.uniform(-1, 1, COUNT)
    candles["buy_size"] = 5 + 5 * takers
    inputs = inputs_of(candles, candle_time="close")
    highest, lowest = high.rolling(4, 1).max(), low.rolling(4, 1).min()
    twins = {
        "close_in_range": (2 * close - high - low) / (high - low),
        "close_at_edge": (close == high) * 1.0 - (close == low),
        "close_in_four": (2 * close - highest - lowest) / (highest - lowest),
        "wicks": standardised(((high + low - opened - close) / close).round(12)),
        "trade_flow_slow": standardised(faded(candles, takers, inputs.index + 1, PACES["slow"])),
    }
    assert_twins(inputs, twins, 1e-3)


def pair(quoted):
    """A ticks early in each second, and B late."""
    early, late = (walk(autocorrelated(COUNT, 0, seed), name) for seed, name in enumerate("AB"))
    late["ts"] += pd.Timedelta("700ms")
    ticks = pd.concat([early, late]).sort_values("ts", ignore_index=True)
    paths = [1e4 * np.log(each["price"] / each["price"][0]) for each in (early, late)]
    if quoted:
        ticks = ticks.assign(bid=ticks["price"] - 0.01, ask=ticks["price"] + 0.01).drop(columns="price")
    return ticks, *paths


def test_a_quote_sees_its_basket_until_the_bar_ends():
    ticks, own, other = pair(quoted=True)
    inputs, gap = inputs_of(ticks, bar="1s", basket=["A", "B"]), (other - own)[:-1]
    twins = {"gap_fast": gap - settled(gap, 20), "gap_slow": gap - settled(gap, 200)}
    twins["unanswered"] = other.diff().fillna(0)[:-1]
    assert_twins(inputs, {f"seat_1.{name}": standardised(twin) for name, twin in twins.items()})


def test_a_last_trade_sees_its_basket_only_as_it_was_then():
    ticks, own, other = pair(quoted=False)
    inputs, gap = inputs_of(ticks, bar="1s", basket=["A", "B"]), (other.shift() - own)[1:-1]
    assert_twins(inputs[1:], {"seat_1.gap_fast": standardised(gap - settled(gap, 20))})
    assert not inputs["seat_1.unanswered"].any()


@pytest.mark.parametrize("bar", ["tick", "1s"])
def test_a_member_that_is_ahead_in_time_is_seen_only_as_it_was(bar):
    ticks, *_ = pair(quoted=True)
    ticks.loc[ticks["symbol"] == "B", "ts"] += pd.Timedelta("3s")  # which leaves the order of arrival
    engine = Engine(bar=bar, basket=["A", "B"])
    (batch,) = frame_batches(ticks)
    engine.process(batch)
    seen = engine.stages["leaders"].state.seen[:2, 0]
    reached = np.maximum(engine.latest_times(), engine.gate.state.latest["ts"][:2, 0])  # a bar's end, too
    assert seen["known"].all() and (seen["ts"] <= reached).all()


def test_a_column_is_ranked_among_its_earlier_values():
    values = pd.Series(np.random.default_rng(0).standard_cauchy(128) * 1e12)
    values[:3] = values[5::7] = np.nan
    inputs = inputs_of(walk(autocorrelated(128)).assign(mood=values), features=["mood"])
    standing = values.ffill()[3:].to_numpy()

    def ranked(series):
        ranks = np.array([np.sign(value - series[:i]).sum() / (i + 1) for i, value in enumerate(series)])
        return np.r_[0, 0, 0, 0.5 * ranks / np.sqrt(1.25 - ranks**2)]

    surprise = standing - np.r_[standing[0], settled(standing, 24)[:-1]]
    twins = {"level": standing, "surprise": surprise, "change": np.diff(standing, prepend=standing[0])}
    assert_twins(inputs, {f"mood.{name}": ranked(twin) for name, twin in twins.items()})
