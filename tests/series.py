"""Generated series whose predictability is known, and plain measures of forecasts."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from stream_engine import Engine

START = pd.Timestamp("2024-01-02", tz="UTC")


def ticks_at(prices, symbol="A"):
    times = START + pd.to_timedelta(np.arange(len(prices)), unit="s")
    return pd.DataFrame({"ts": times, "symbol": symbol, "price": prices})


def walk(returns, symbol="A"):
    return ticks_at(100 * np.exp(np.cumsum(returns)), symbol)


def autocorrelated(count, correlation=0.8, seed=0):
    returns = np.random.default_rng(seed).normal(size=count) * 1e-4
    for i in range(1, count):
        returns[i] += correlation * returns[i - 1]
    return returns


def large_or_small(count, ratio=4, seed=0):
    """Up after a large return of either sign and down after a small one, with a tenth flipped."""
    random = np.random.default_rng(seed)
    large = random.random(count) < 0.5
    signs = np.where(np.roll(large, 1) ^ (random.random(count) < 0.1), 1, -1)
    return signs * np.where(large, ratio, 1) * random.uniform(0.8, 1.2, count) * 1e-4


def market(count, symbol="A", seed=0):
    """Trades and quotes on a price grid, with sizes, sides and uneven times."""
    random = np.random.default_rng(seed)
    bid = np.round(100 * np.exp(np.cumsum(autocorrelated(count, 0.5, seed))), 2)
    ask = np.round(bid + random.integers(1, 3, count) / 100, 2)
    trade, buy = random.random(count) < 0.4, random.random(count) < 0.5
    sizes = random.integers(1, 500, (3, count)).astype(float)
    trades = {"price": np.where(buy, ask, bid), "size": sizes[0], "side": np.where(buy, "buy", "sell")}
    quotes = {"bid": bid, "ask": ask, "bid_size": sizes[1], "ask_size": sizes[2]}
    times = START + pd.to_timedelta(np.cumsum(random.exponential(500, count).astype(int)), unit="ms")
    return pd.DataFrame(
        {"ts": times, "symbol": symbol}
        | {name: pd.Series(values).where(trade) for name, values in trades.items()}
        | {name: pd.Series(values).where(~trade) for name, values in quotes.items()}
    )


def random_walks(count, seed):
    """Gaussian; heavy-tailed with clustered volatility; on a grid and mostly level."""
    random = np.random.default_rng(seed)
    yield walk(random.normal(size=count) * 1e-4)
    volatility = np.exp(1e3 * autocorrelated(count, 0.99, seed + 10**6))
    yield walk(random.standard_t(3, count) * volatility * 1e-4)
    yield ticks_at((10_000 + np.cumsum(random.choice([-1, 0, 1], count, p=[0.1, 0.8, 0.1]))) / 100)


def share_of_walks_called(seeds, **settings):
    walks = (ticks for seed in range(seeds) for ticks in random_walks(20_000, seed))
    return np.mean([Engine(**settings).replay(ticks)["direction"].any() for ticks in walks])


def calls_as_skill_comes_and_goes():
    returns = np.r_[autocorrelated(20_000), autocorrelated(30_000, 0.0, seed=1)]
    called = Engine().replay(walk(returns))["direction"] != 0
    return called[:20_000].mean(), called[30_000:].mean()


def skill(signals, column="p_up"):
    horizon, prices = signals["horizon"].iloc[0], signals["price"].to_numpy()
    change = prices[horizon:] / prices[:-horizon] - 1
    moved = np.abs(change) >= 1e-12
    return 1 - np.mean((signals[column].to_numpy()[:-horizon][moved] - (change[moved] > 0)) ** 2) / 0.25


def skill_on_the_clock(signals, horizon):
    times, prices = signals["ts"].dt.as_unit("ns").astype("int64").to_numpy(), signals["price"].to_numpy()
    change = prices[np.searchsorted(times, times + pd.Timedelta(horizon).value, "right") - 1] / prices - 1
    return 1 - np.mean((signals["p_up"] - (change > 0))[np.abs(change) >= 1e-12] ** 2) / 0.25


def calibration_error(chances, happened):
    chances = np.asarray(chances)
    bins = np.minimum((chances * 20).astype(int), 19)
    return np.abs(np.bincount(bins, chances - np.asarray(happened))).sum() / len(chances)


def walks_with_a_factor(seed, count=6000, members=10):
    """A basket whose members share half their variance, and tick at from every second to one in ten."""
    random = np.random.default_rng(seed)
    moves = (random.normal(size=count) + random.normal(size=(members, count))) * 1e-4
    parts = [
        walk(moves[member], f"S{member}")[random.random(count) < rate]
        for member, rate in enumerate(np.geomspace(1, 0.1, members))
    ]
    return pd.concat(parts).sample(frac=1, random_state=seed).sort_values("ts", kind="stable")


def with_planted_column(count, disguise=lambda column, random: column, strength=0.4, seed=0):
    """Ticks with ten columns, of which only `c0` foretells the next move; and the best possible `p_up`."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=count)
    ticks = walk((strength * np.roll(signal, 1) + random.normal(size=count)) * 1e-4)
    ticks["c0"] = disguise(signal, random)
    for index in range(1, 10):
        noise = random.standard_t(2, count) * 10.0 ** (index - 5)
        ticks[f"c{index}"] = noise.cumsum() if index % 3 == 0 else noise
    return ticks, norm.cdf(strength * signal)


def timed_drifts(seconds=60_000, length=10, seed=0):
    """A large trade starts a drift that lasts `length` seconds, while the pace of ticks varies."""
    random = np.random.default_rng(seed)
    pace = np.repeat(random.choice([0.2, 1, 5], seconds // 5), 5)
    starts = np.arange(0, seconds, 3 * length)
    times = np.sort(
        np.r_[
            starts,
            np.repeat(np.arange(seconds), counts := random.poisson(pace)) + random.random(counts.sum()),
        ]
    )
    sides = random.choice([-1, 1], len(starts))
    turn, since = np.divmod(times, 3 * length)
    drift = np.r_[0, np.cumsum(sides)][turn.astype(int)] + sides[turn.astype(int)] * np.minimum(
        since / length, 1
    )
    noise = np.cumsum(random.normal(size=len(times)) * np.sqrt(np.diff(times, prepend=0) / length))
    side = np.where(since == 0, sides[turn.astype(int)], random.choice([-1, 1], len(times)))
    ticks = {
        "ts": START + pd.to_timedelta(times, unit="s"),
        "symbol": "A",
        "price": 100 * np.exp(1e-4 * (2 * drift + noise)),
    }
    return pd.DataFrame(ticks | {"size": np.where(since == 0, 400.0, 1.0), "side": side})
