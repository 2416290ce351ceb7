"""Receptor matching against dtaidistance, breakpoints against piecewise-regression, and `study`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import piecewise_regression
from dtaidistance import dtw_ndim

from scripts.benchmarks.pairs import Row, paired, seconds
from stream_engine.config.receptors import ReceptorConfig
from stream_engine.models.receptors.alphabet import blank_alphabet, rules_of
from stream_engine.models.receptors.dtw import shape_in
from stream_engine.models.receptors.segments import SEGMENTER
from stream_engine.models.receptors.windows import cut, scan
from stream_engine.research.breakpoints import fit_breakpoints


def rows(data: Path) -> Iterator[Row]:
    series = data / "series" / "bars5m_GAZP.csv.gz"
    log_prices = np.log(pd.read_csv(series)["price"].to_numpy())
    yield matching(np.diff(log_prices))
    x, y = np.loadtxt(data / "breakpoints.csv", delimiter=",", skiprows=1, unpack=True)
    yield breakpoints("2 breakpoints in 200 points", x, y, 2)
    yield breakpoints("5 breakpoints in 400 prices", np.arange(400.0), log_prices[:400], 5)
    with tempfile.TemporaryDirectory() as folder:
        planted = Path(folder, "planted.csv")
        _command("synth", "--out", planted)
        _command("study", planted, "--window", 400, "--generations", 1)  # compiles
        for what, file, window in (("200 generated pairs", planted, 400), ("53,000 real bars", series, 75)):
            yield Row(f"`study`, {what}", "s", _command("study", file, "--window", window), target=60)


def matching(moves: np.ndarray) -> Row:
    """The peer gets its fastest form: one call into C for a whole block of pairs."""
    config = ReceptorConfig()
    alphabet, rules = blank_alphabet(config), rules_of(config)
    segments = np.empty((len(moves), 2), np.int16)
    count = cut(moves, np.zeros(1, SEGMENTER), 1.0, segments)
    bounds, lengths = np.array([0, count]), range(config.shortest, config.longest + 1)
    scan(segments, bounds, alphabet, rules, learning=True)
    shapes = [shape_in(alphabet.shapes, each).astype(float) for each in np.flatnonzero(alphabet.strengths)]
    pieces = [segments[start : start + length].astype(float) for start in range(300) for length in lengths]
    everything = [np.ascontiguousarray(each) for each in pieces + shapes]
    block = ((0, len(pieces)), (len(pieces), len(everything)))

    def ours() -> float:
        took = seconds(lambda: scan(segments, bounds, alphabet, rules, learning=False))
        return took * 1e9 / (sum(count - length + 1 for length in lengths) * len(shapes))

    def theirs() -> float:
        took = seconds(
            lambda: dtw_ndim.distance_matrix_fast(everything, 2, block=block, compact=True, parallel=False)
        )
        return took * 1e9 / (len(pieces) * len(shapes))

    our_cost, their_cost = paired(ours, theirs)
    what = "receptor matching, for each subsequence and receptor"
    return Row(what, "ns", our_cost, "dtaidistance's C DTW", their_cost, 10)


def breakpoints(what: str, x: np.ndarray, y: np.ndarray, count: int) -> Row:
    """Both with their default restarts."""
    residual, fits = fit_breakpoints(x, y, count).residual, []
    np.random.seed(0)  # the peer draws from NumPy's global generator
    ours, theirs = paired(
        lambda: 1e3 * seconds(lambda: fit_breakpoints(x, y, count)),
        lambda: 1e3 * seconds(lambda: fits.append(piecewise_regression.Fit(x, y, n_breakpoints=count))),
        runs=3,
    )
    their_residual = min(fit.get_results()["rss"] or np.inf for fit in fits)
    if residual > their_residual * (1 + 1e-9):
        raise SystemExit(f"{what}: our residual, {residual}, is above the peer's, {their_residual}")
    return Row(what, "ms", ours, "piecewise-regression", theirs, 20)


def _command(*arguments: object) -> float:
    command = [sys.executable, "-m", "stream_engine", *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))
