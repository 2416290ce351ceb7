"""The demo's generated market: one symbol with patterns to find, and one with nothing to find."""

import itertools
from collections.abc import Iterator

import numpy as np

from stream_connectors.ticks import TickBatch, blank_ticks
from stream_engine.research.generated import generate

SYMBOLS = ("PATTERNS", "WALK")
HORIZON = 20  # about half of the drift that follows a pattern

# Both symbols together tick briskly while the engine learns, and then slowly enough to read.
_BRISK_TICKS, _BRISK_RATE, _CALM_RATE = 6400, 800, 160
_SEED = 8  # its patterns are found within ten seconds


def generated_ticks() -> Iterator[TickBatch]:
    """The two symbols in turn, without end. Their times only set the pace."""
    series = generate(
        pairs=1000, shortest=3, longest=6, per_window=1, patterns=2, length=7, eta=0.8, mu=0.1, seed=_SEED
    )
    moves, random = np.diff(np.log(series.prices)), np.random.default_rng(_SEED)
    moves -= moves.mean()  # the series goes round, and must end where it starts
    levels = np.zeros(2)
    for first in itertools.count(0, 2 * len(moves)):
        paths = levels + np.column_stack([moves, random.normal(0, moves.std(), len(moves))]).cumsum(axis=0)
        levels = paths[-1]
        rows = blank_ticks(paths.size)
        rows["symbol"], rows["price"] = np.tile([0, 1], len(paths)), (100 * np.exp(paths)).round(5).ravel()
        count = first + np.arange(len(rows))
        brisk = np.minimum(count, _BRISK_TICKS)
        rows["ts"] = 1e9 * (brisk / _BRISK_RATE + (count - brisk) / _CALM_RATE)
        yield TickBatch(SYMBOLS, rows)
