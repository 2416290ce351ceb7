"""Generated series with a known answer for the live window matching, run through the whole engine."""

import numpy as np
import pandas as pd

from stream_engine import Engine

START = pd.Timestamp("2024-01-01", tz="UTC")
UNIT = 1e-4


def print_results() -> None:
    print("\n| large ÷ small | spread | `p_neighbours` right | best possible |\n| --- | --- | --- | --- |")
    for ratio, spread in (1.5, 0.05), (3, 0.3), (10, 0.5), (100, 0.3):
        ticks, best = size_rule(ratio, spread)
        right = hit_rate(Engine(horizon=1).replay(ticks), "p_neighbours")
        print(f"| {ratio} | {spread} | {right:.1%} | {best:.1%} |")

    print("\n| follower, right | `p_neighbours` | `p_up` |\n| --- | --- | --- |")
    for name, basket in ("with the basket", ["LEADER", "FOLLOWER"]), ("without", []):
        signals = Engine(horizon=1, basket=basket).replay(leader_and_follower()).query("symbol == 'FOLLOWER'")
        print(f"| {name} | {hit_rate(signals, 'p_neighbours'):.1%} | {hit_rate(signals, 'p_up'):.1%} |")

    print("\n| no lag, 5s bars | skill | calls |\n| --- | --- | --- |")
    engine = Engine(horizon=1, bar="5s", basket=["BUSY", "RARE"])
    engine.replay(busy_and_rare())
    for symbol, card in engine.scorecard().items():
        print(f"| {symbol} | {card['skill']:.2%} | {card['calls']} |")


def size_rule(ratio: float, spread: float, steps: int = 30_000, seed: int = 0) -> tuple[pd.DataFrame, float]:
    """Up follows a large return of either sign and down a small one, but for 10% flipped.

    Sizes are log-normal about their two medians. Also gives the hit rate of the best threshold on size.
    """
    random = np.random.default_rng(seed)
    is_large = random.random(steps) < 0.5
    sizes = np.where(is_large, ratio, 1) * random.lognormal(0, spread, steps)
    is_up = np.roll(is_large, 1) ^ (random.random(steps) < 0.1)
    best = np.mean((np.roll(sizes > ratio**0.5, 1) == is_up)[steps // 2 :])
    return _ticks("RULE", np.where(is_up, sizes, -sizes) / ratio), float(best)


def leader_and_follower(steps: int = 20_000, seed: int = 0) -> pd.DataFrame:
    """The follower repeats the leader's return one step later, plus a fifth as much noise."""
    leader, noise = np.random.default_rng(seed).standard_normal((2, steps))
    return _merged(_ticks("LEADER", leader), _ticks("FOLLOWER", np.roll(leader, 1) + noise / 5))


def busy_and_rare(seconds: int = 200_000, seed: int = 0) -> pd.DataFrame:
    """One random walk, seen every second as one symbol and about every twelve seconds as the other."""
    random = np.random.default_rng(seed)
    busy = _ticks("BUSY", random.standard_normal(seconds))
    return _merged(busy, busy[random.random(seconds) < 1 / 12].assign(symbol="RARE"))


def hit_rate(signals: pd.DataFrame, column: str) -> float:
    """Of one symbol's forecasts at horizon 1, over the second half. An abstention counts as wrong."""
    right = np.sign(signals[column] - 0.5) == np.sign(-signals["price"].diff(-1))
    return float(right.iloc[len(right) // 2 : -1].mean())


def _ticks(symbol: str, returns: np.ndarray) -> pd.DataFrame:
    times = pd.date_range(START, periods=len(returns), freq="s")
    return pd.DataFrame({"ts": times, "symbol": symbol, "price": 100 * np.exp(UNIT * returns.cumsum())})


def _merged(*symbols: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(symbols).sort_values("ts", kind="stable", ignore_index=True)
