"""How the cost of `Engine.replay` grows with the work."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.engine import MICROSECONDS, WARM, replay_cost
from scripts.benchmarks.pairs import Row, paired
from stream_connectors import read_ticks


def rows(data: Path) -> Iterator[Row]:
    ticks = read_ticks(data / "series" / "quotes_EURUSD.csv.gz")
    short = partial(replay_cost, lengthened(ticks, WARM + 100_000))
    ours, theirs = paired(partial(replay_cost, lengthened(ticks, WARM + 10_000_000)), short, 3)
    yield Row("10 million ticks", MICROSECONDS, ours, "for 100,000", theirs, 0.85)
    ours, theirs = paired(partial(replay_cost, lengthened(ticks, 8_000_000, 2000), 4_000_000), short, 3)
    yield Row("2,000 interleaved symbols", MICROSECONDS, ours, "for one", theirs, 0.5)
    for members in (4, 32):
        basket = partial(replay_cost, lengthened(ticks, members * 2 * WARM, members), members * WARM)
        ours, theirs = paired(partial(basket, basket="all"), basket, 3)
        yield Row(f"A basket of {members}", MICROSECONDS, ours, "for the same symbols apart", theirs)

    for what, settings in {
        "Time bars of five ticks": {"bar": "5s"},
        "Horizon 10,000": {"horizon": 10_000},
        "Horizon 1d": {"horizon": "1d"},
        "Eight horizons, 1s to 30m": {"horizon": "1s,3s,10s,30s,1m,3m,10m,30m"},
    }.items():
        ours, theirs = paired(partial(short, **settings), short, 3)
        yield Row(what, MICROSECONDS, ours, "by default", theirs)
    yield from horizon_rows(data)


def horizon_rows(data: Path) -> Iterator[Row]:
    stocks = read_ticks(data / "markets" / "stocks.parquet")
    quotes = read_ticks(data / "series" / "quotes_EURUSD.csv.gz")
    for what, cost, one, three in [
        (
            "stocks in a basket, on 1s bars",
            partial(replay_cost, stocks, bar="1s", basket="all"),
            "10s",
            "1s,10s,60s",
        ),
        ("the same on every tick", partial(replay_cost, stocks, basket="all"), "10s", "1s,10s,60s"),
        ("quotes_EURUSD, in steps", partial(replay_cost, quotes), 10, [1, 10, 100]),
    ]:
        ours, theirs = paired(partial(cost, horizon=three), partial(cost, horizon=one), 3)
        yield Row(f"Three horizons: {what}", MICROSECONDS, ours, "for one", theirs, 1 / 1.5)


def lengthened(ticks: pd.DataFrame, count: int, symbols: int = 1) -> pd.DataFrame:
    """The series' mid over and over, with interleaved symbols that each start at another place in it."""
    moves = np.diff(np.log(ticks["bid"] + ticks["ask"]))
    moves = np.r_[moves, -moves]
    places = np.arange(count // symbols)[:, None] + 997 * np.arange(symbols)
    return pd.DataFrame(
        {
            "ts": ticks["ts"][0] + pd.to_timedelta(np.arange(count) // symbols, unit="s"),
            "symbol": pd.Categorical.from_codes(
                np.arange(count) % symbols, [f"S{i}" for i in range(symbols)]
            ),
            "price": np.exp(np.cumsum(moves[places % len(moves)], axis=0)).ravel(),
        }
    )
