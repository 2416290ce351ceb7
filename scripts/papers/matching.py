"""Final wealth of the pattern-matching portfolios, built from `select_similar` and a log-optimal step."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from scripts.benchmarks.pairs import Row, paired, seconds
from scripts.papers import live_matching
from stream_engine import select_similar

Expert = Callable[[np.ndarray], np.ndarray]  # from the history so far to the rows that it selects

# Computed apart from this code, in plain NumPy, for the same experts.
REFERENCE = {
    "kernel": {"djia": 0.689, "msci": 2.589, "sp500": 2.241, "tse": 1.619},
    "nearest": {"djia": 0.905, "msci": 13.39, "sp500": 3.028, "tse": 2.246},
    "correlation": {"djia": 0.835, "msci": 26.22, "sp500": 6.435, "tse": 3.666, "nyse_o": 1.479e13},
}
TOLERANCE = 0.05
WINDOWS, LEVELS = range(1, 6), range(1, 11)

# universal-portfolios needs an older pandas, so this variable names the Python of an environment of its own.
PEER_PYTHON = "UNIVERSAL_PORTFOLIOS_PYTHON"
_PEER_PROGRAM = """
import sys, time, pandas
from universal.algos import CORN
prices = pandas.read_csv(sys.argv[1]).cumprod()
start = time.perf_counter()
CORN(window=5, rho=0.1).run(prices)
print(time.perf_counter() - start)
"""


def main(data: Path, figures: Path) -> None:
    _print_wealth(data)
    live_matching.print_results()
    if row := against_universal_portfolios(data):
        print(f"\n{row.what}: {row.ours:.3f} s; {row.peer}: {row.theirs:.1f} s; {row.ratio:.0f} times faster")


def _print_wealth(data: Path) -> None:
    print("| selector | market | final wealth | reference | difference |\n| --- | --- | --- | --- | --- |")
    worst = 0.0
    for method, markets in REFERENCE.items():
        for market, reference in markets.items():
            ours = final_wealth(read_relatives(data, market), method)
            worst = max(worst, abs(difference := ours / reference - 1))
            print(f"| {method} | {market} | {ours:.4g} | {reference:.4g} | {difference:+.1%} |", flush=True)
    if worst > TOLERANCE:
        raise SystemExit(f"a final wealth is {worst:.1%} from its reference; {TOLERANCE:.0%} is allowed")


def against_universal_portfolios(data: Path, runs: int = 1) -> Row | None:
    """One correlation expert on DJIA, selection and optimisation together. None if the peer is missing."""
    if PEER_PYTHON not in os.environ:
        print(f"Set {PEER_PYTHON} to time universal-portfolios; see docs/performance.md.", file=sys.stderr)
        return None
    command = [os.environ[PEER_PYTHON], "-c", _PEER_PROGRAM, str(data / "portfolios" / "djia.csv.gz")]
    run = partial(expert_wealth, read_relatives(data, "djia"), experts("correlation")[-1])
    run()  # compiles
    ours, theirs = paired(
        lambda: seconds(run), lambda: float(subprocess.check_output(command).split()[-1]), runs
    )
    return Row("one correlation expert on DJIA", "s", ours, "universal-portfolios' CORN", theirs, target=50)


def read_relatives(data: Path, market: str) -> np.ndarray:
    return np.ascontiguousarray(pd.read_csv(data / "portfolios" / f"{market}.csv.gz"), np.float64)


def final_wealth(relatives: np.ndarray, method: str) -> float:
    """The capital is split evenly among the experts at the start, and never moved between them."""
    return float(np.mean([expert_wealth(relatives, expert) for expert in experts(method)]))


def experts(method: str) -> list[Expert]:
    if method == "correlation":
        return [partial(select_similar, window=window, method=method, rho=0.1) for window in WINDOWS]
    select = {"kernel": _within_radius, "nearest": _nearest_share}[method]
    return [_everything, *(partial(select, window, level) for window in WINDOWS for level in LEVELS)]


def expert_wealth(relatives: np.ndarray, expert: Expert) -> float:
    wealth = 1.0
    for day, today in enumerate(relatives):
        wealth *= log_optimal(relatives[expert(relatives[:day])]) @ today
    return wealth


def _everything(history: np.ndarray) -> np.ndarray:
    return np.arange(len(history))


def _within_radius(window: int, level: int, history: np.ndarray) -> np.ndarray:
    return select_similar(history, window, "kernel", radius=1 / level)


def _nearest_share(window: int, level: int, history: np.ndarray) -> np.ndarray:
    return select_similar(history, window, "nearest", k=int((0.02 + 0.5 * (level - 1) / 9) * len(history)))


@numba.njit(fastmath={"reassoc", "contract"})
def log_optimal(days: np.ndarray) -> np.ndarray:
    """The long-only portfolio with the greatest mean log growth over these days; uniform if there are none.

    Pairwise Frank-Wolfe: move capital from the held asset with the least marginal growth to the asset with
    the most, by a Newton step, until the two agree. Their gap bounds what growth is left to gain.
    """
    count, assets = days.shape
    if not count:
        return np.full(assets, 1 / assets)
    portfolio = np.zeros(assets)
    first = np.argmax(_marginal_growth(days, np.ones(count)))
    portfolio[first] = 1.0
    growth = days[:, first].copy()
    for _ in range(10_000):
        marginal = _marginal_growth(days, growth)
        best, worst = np.argmax(marginal), np.argmin(np.where(portfolio > 0, marginal, np.inf))
        gap = marginal[best] - marginal[worst]
        if gap <= 1e-10 * count:
            break
        shift = days[:, best] - days[:, worst]
        step = min(gap / np.sum((shift / growth) ** 2), portfolio[worst])
        portfolio[best] += step
        portfolio[worst] -= step
        growth += step * shift
    return portfolio


@numba.njit(fastmath={"reassoc", "contract"})
def _marginal_growth(days: np.ndarray, growth: np.ndarray) -> np.ndarray:
    marginal = np.zeros(days.shape[1])
    for day in range(len(days)):
        weight = 1 / growth[day]
        for asset in range(len(marginal)):
            marginal[asset] += weight * days[day, asset]
    return marginal
