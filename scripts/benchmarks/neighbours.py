"""Window matching through each of its interfaces, and `tune`."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import stumpy

from scripts.benchmarks.pairs import Row, median, paired, seconds
from scripts.papers.matching import against_universal_portfolios
from stream_connectors import read_ticks
from stream_connectors.files.reader import TickReader
from stream_engine import Config, Engine
from stream_engine.estimators import WindowMatchClassifier
from stream_engine.models.neighbours.model import Neighbours
from stream_engine.models.neighbours.selectors import SELECTORS
from tests.rig import Rig, Steps, steps_at

STORED = 2048
PEER_UPDATES = 500


def rows(data: Path) -> Iterator[Row]:
    file = data / "series" / "quotes_EURUSD.csv.gz"  # nearly every step moves, and so costs a search
    steps = _steps(file)
    returns = steps.returns[:, 0].astype(np.float64)

    ours, theirs = paired(partial(_stage, steps, capacity=STORED), partial(_stumpy, returns))
    yield Row(f"window matching, {STORED:,} stored windows", "µs a step", ours, "stumpy's stumpi", theirs, 50)
    ours, theirs = paired(partial(_estimator, returns), partial(_stumpy, returns))
    yield Row(
        "the same through WindowMatchClassifier.learn_one", "µs a step", ours, "stumpy's stumpi", theirs
    )
    for selector in SELECTORS:
        cost = median(partial(_stage, steps, selector=selector))
        yield Row(f"window matching, {selector} selector", "µs a step", cost)
    if row := against_universal_portfolios(data):
        yield row
    yield _tune(file)


def _steps(file: Path) -> Steps:
    steps = steps_at(Engine().replay(read_ticks(file))["price"].to_numpy())
    steps.returns[:, 0] = steps.rows["move"] / steps.rows["move"].std()
    return steps


def _stage(steps: Steps, **settings: object) -> float:
    """Storing, searching and mixing, with the queue of outcomes. A first pass fills the memory."""
    config, half = Config.build({"neighbours": settings}), len(steps.rows) // 2
    rig = Rig(config, Neighbours(config, 0))
    rig.advance(steps.part(slice(half)))
    return 1e6 * seconds(partial(rig.advance, steps.part(slice(half, None)))) / (len(steps.rows) - half)


def _estimator(returns: np.ndarray) -> float:
    length = max(Config().neighbours.windows)
    runs = np.lib.stride_tricks.sliding_window_view(returns[: 10 * STORED], length + 1).tolist()
    samples = [(dict(enumerate(run[:-1])), run[-1] > 0) for run in runs]
    model = WindowMatchClassifier(capacity=STORED)
    list(itertools.starmap(model.learn_one, samples[:STORED]))
    return 1e6 * seconds(lambda: list(itertools.starmap(model.learn_one, samples))) / len(samples)


def _stumpy(returns: np.ndarray) -> float:
    """Plain Euclidean distances as ours are, which is the peer's faster mode, at our longest window."""
    length = max(Config().neighbours.windows)
    filled = STORED + length - 1
    profile = stumpy.stumpi(returns[:filled], length, normalize=False)
    profile.update(returns[filled])  # compiles
    arriving = returns[filled + 1 :][:PEER_UPDATES]
    return 1e6 * seconds(lambda: list(map(profile.update, arriving))) / len(arriving)


def _tune(file: Path) -> Row:
    """Against the work that it cannot avoid: the searched ticks, replayed once for each candidate."""
    batches = list(TickReader([file]))
    replay = median(lambda: seconds(lambda: list(map(Engine().process, batches))))
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "stream_engine",
            "tune",
            file,
            "--out",
            f"{folder}/tuned.toml",
            "--json",
        ]
        started = time.perf_counter()
        found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        taken = time.perf_counter() - started
    work = 0.7 * replay * found["candidates"]
    return Row("tune command, 60,000 ticks", "s", taken, "as many default replays, one core", work)
