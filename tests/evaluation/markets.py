"""Made-up markets in which it is known what could be earned."""

import itertools

import numpy as np
import pandas as pd

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.evaluation.card import EDGE
from stream_engine.evaluation.scores import at_horizons
from tests.evaluation.steps import persistent, prices

START = 1_700_000_000 * 10**9
SECOND = 10**9


def trades(price, seconds=None, **more):
    seconds = np.arange(len(price)) if seconds is None else seconds
    ts = pd.to_datetime(START + np.round(1e6 * seconds).astype(int) * 1000, utc=True)
    return pd.DataFrame({"symbol": "A", "ts": ts, "price": price, **more})


def quotes(mid, spread_bps, seconds=None, **more):
    half = mid * spread_bps / 2e4
    return trades(mid, seconds, bid=mid - half, ask=mid + half, **more).drop(columns="price")


def trend(seed, count, correlation=0.8):
    """Returns in basis points, which tend to go on."""
    return 2 * persistent(np.random.default_rng(seed), count, correlation)


def runs(random, count, stay):
    """Signs that stay as they are with this chance."""
    return np.cumprod(np.where(random.random(count) < stay, 1, -1))


def second_long_drift(seed, count=30_000):
    """The queues show which way the price drifts, and each second that is drawn anew."""
    random = np.random.default_rng(seed)
    gaps = random.exponential(0.1, count)
    seconds = np.cumsum(gaps)
    way = random.choice([-1, 1], int(seconds[-1]) + 1)[seconds.astype(int)]
    returns = 6 * np.roll(way, 1) * gaps + 2 * np.sqrt(gaps) * random.normal(size=count)
    return quotes(prices(returns), 0.4, seconds, bid_size=10.0 + 8 * way, ask_size=10.0 - 8 * way)


def sweeps(seed, count=8_000, slow_until=0):
    """The price runs one way for twenty ticks. After `slow_until` they come within one millisecond."""
    random, ticks = np.random.default_rng(seed), np.arange(count)
    way = np.repeat(random.choice([-1, 1], count // 20), 20)
    seconds = np.where(ticks < slow_until, ticks, ticks // 20 * 20 + ticks % 20 * 1e-5)
    return quotes(prices(way * random.uniform(0, 2, count)), 3, seconds)


def bounce(seed, count=8_000, stay=0.9, noise=0.3):
    """Trades at the bid and the ask of a random walk, 4 bps apart."""
    random = np.random.default_rng(seed)
    mid, side = prices(noise * random.normal(size=count)), runs(random, count, stay)
    ticks = quotes(mid, 4, side=np.where(side > 0, "buy", "sell"))
    return ticks.assign(price=mid * (1 + side * 2e-4))


def crashes(seed, count=8_000, crash=0.3, every=300, noise=0.0):
    """Small gains in the way that the queues show, which a rare crash takes back exactly, on average."""
    random = np.random.default_rng(seed)
    way, crashed = runs(random, count, 0.98), random.random(count) < 1 / every
    gain = crash / (every - 1)
    returns = np.roll(way, 1) * np.where(crashed, -crash, gain) + noise * gain * random.normal(size=count)
    return quotes(100 * np.cumprod(1 + returns), 0, bid_size=10.0 + 8 * way, ask_size=10.0 - 8 * way)


def fair_game(seed, count=8_000):
    """Ticks on which nothing can be earned on average, and the settings to try them with."""
    random = np.random.default_rng([seed, 1])
    horizon = [1, 10, (1, 5, 20), ("2s", "10s")][seed // 4 % 4]
    if seed % 4 == 2:
        ticks = bounce(seed, count, random.uniform(0.3, 0.95), random.uniform(0, 1))
        return ticks.drop(columns=["bid", "ask"]), {"horizon": horizon, "spread_bps": 4}
    if seed % 4 == 3:
        every, noise = random.choice([30, 100, 300]), random.choice([0, 0.5, 1])
        return crashes(seed, count, random.choice([0.02, 0.1, 0.3, 0.5]), every, noise), {"horizon": horizon}
    returns = random.standard_t(2.5, count).clip(-1000, 1000)
    if seed % 4 == 1:  # the likely way is foreseeable too, and the other is larger by just as much
        way, against = runs(random, count, 0.98), random.random(count) < 0.25
        returns = abs(returns) * np.exp(persistent(random, count, 0.98)) * way * np.where(against, -3, 1)
    return quotes(100 * np.cumprod(1 + returns.clip(-5000, 5000) / 1e4), 0), {"horizon": horizon}


def batch_of(ticks, **options):
    (batch,) = frame_batches(ticks, None, "UTC", **options)
    return batch


def card_after(ticks, **settings):
    engine = Engine(**settings)
    engine.process(batch_of(ticks, features=engine.config.features))
    return engine.card("A")


def ever_an_edge(ticks, settings, looks=40):
    """Looks at every horizon's verdict often, and also just before each of the largest moves."""
    engine, batch = Engine(**settings), batch_of(ticks)
    price = ticks["bid" if "bid" in ticks else "price"].to_numpy()
    largest = 1 + np.argsort(-abs(np.diff(np.log(price))))[:looks]
    ends = np.unique([*np.linspace(0, len(ticks), looks).astype(int), *largest])
    for start, end in itertools.pairwise(ends):
        engine.process(batch.take(slice(start, end)))
        if any(card["verdict"] == EDGE for card in at_horizons(engine.card("A"))):
            return True
    return False


def beside_a_slow_ticker(seed, count=12_000, every=3.0, delay=0.0):
    """Ten trades a second on a random walk. Its quote is sampled `every` so many seconds, and comes late."""
    random = np.random.default_rng(seed)
    seconds, mid = np.cumsum(random.exponential(0.1, count)), prices(random.normal(size=count))
    sampled = np.arange(seconds[0], seconds[-1], every)
    ticker = quotes(mid[seconds.searchsorted(sampled, "right") - 1], 1, sampled + delay)
    price = mid * (1 + random.choice([-1, 1], count) * 0.5e-4)
    return pd.concat([ticker, trades(price, seconds, size=1.0)]).sort_values("ts", kind="stable")


def sampled_basket(seed, count=40_000, lag=0):
    """Two quotes of one walk in tenths of a second. A is sampled seldom, and shows it `lag` tenths late."""
    random = np.random.default_rng(seed)
    mid, seconds = prices(random.normal(size=count)), np.arange(count) / 10
    follower = quotes(np.r_[np.full(lag, mid[0]), mid][:count], 0.2, seconds)[random.random(count) < 0.15]
    return pd.concat([quotes(mid, 0.2, seconds).assign(symbol="B"), follower]).sort_values(
        "ts", kind="stable"
    )
