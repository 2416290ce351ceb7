"""GRASC-F's experiment for one choice of parameters: segments, alphabet, histograms and k-NN."""

import functools
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.config.receptors import AlphabetConfig
from stream_engine.models.receptors.alphabet import Alphabet, blank_alphabet, rules_of
from stream_engine.models.receptors.windows import scale, scan
from stream_engine.research.breakpoints import Pieces, fit_windows

_SCALE_WINDOWS = 4  # a window's scale comes from itself and the windows just before it, this many in all
_DISTANCES_AT_ONCE = 1 << 22


class Segmented(NamedTuple):
    pieces: Pieces  # in log price and steps
    segments: Array  # the same, scaled
    mean_slopes: Array  # for each window
    mean_duration: float


class Fitted(NamedTuple):
    segmented: Segmented
    alphabet: Alphabet
    histograms: Array  # of the windows from the first on
    directions: Array  # for those after the training set: 1, -1, or 0 if rejected


class Experiment:
    def __init__(self, windows: Array, labels: Array, training: int, k: int) -> None:
        """`windows` are rows of log prices, and the first `training` of them teach."""
        self.windows, self.labels, self.training, self.k = windows, labels, training, k
        roughness = _trailing_mean(np.square(np.diff(windows, 2)).mean(axis=1))
        # What a breakpoint must explain. Short windows ask less, or they would hold too few segments.
        self._least_gains = roughness * min(windows.shape[1] / 100, 4) ** 2
        self._segmented = functools.lru_cache(maxsize=16)(self._segment)

    def fit(self, breakpoints: int, config: AlphabetConfig, end: int) -> Fitted:
        """Learns from the training set, and calls the later windows before `end`."""
        segmented, alphabet, rules = self._segmented(breakpoints), blank_alphabet(config), rules_of(config)
        segments, bounds = segmented.segments, segmented.pieces.bounds
        scan(segments, bounds[: self.training + 1], alphabet, rules, learning=True)
        histograms, _ = scan(segments, bounds[: end + 1], alphabet, rules, learning=False)
        known, new = np.split(histograms, [self.training])
        return Fitted(
            segmented, alphabet, histograms, classify(known, self.labels[: self.training], new, self.k)
        )

    def _segment(self, breakpoints: int) -> Segmented:
        pieces = fit_windows(self.windows, breakpoints, self._least_gains)
        counts = np.diff(pieces.bounds)
        mean_slopes = _trailing_mean(np.add.reduceat(np.abs(pieces.slopes), pieces.bounds[:-1]))
        mean_slopes /= _trailing_mean(counts)
        mean_duration = float(pieces.durations[: pieces.bounds[self.training]].mean())
        segments = np.zeros((len(pieces.slopes), 2), np.int16)
        scale(pieces.slopes, pieces.durations, np.repeat(mean_slopes, counts), mean_duration, segments)
        return Segmented(pieces, segments, mean_slopes, mean_duration)


def classify(known: Array, labels: Array, new: Array, k: int) -> Array:
    """The majority label of each new histogram's k nearest known ones. Empty histograms take no part.

    Histograms are scaled to unit length, so the nearest are those with the greatest dot product. One that
    shares no receptor is no neighbour, and a tied vote rejects.
    """
    directions = np.zeros(len(new), np.int8)
    kept, asked = known.any(axis=1), np.flatnonzero(new.any(axis=1))
    if not kept.any() or not len(asked):
        return directions
    known, labels = known[kept].astype(float), labels[kept]
    norms, kth = np.linalg.norm(known, axis=1), min(k, len(known))
    for rows in np.array_split(asked, 1 + len(asked) * len(known) // _DISTANCES_AT_ONCE):
        similarity = new[rows] @ known.T / norms
        least = np.partition(similarity, -kth, axis=1)[:, [-kth]]
        directions[rows] = np.sign(((similarity >= least) & (similarity > 0)) @ labels.astype(float))
    return directions


def _trailing_mean(values: Array) -> Array:
    sums = np.convolve(values, np.ones(_SCALE_WINDOWS))[: len(values)]
    means: Array = sums / np.minimum(np.arange(1, len(values) + 1), _SCALE_WINDOWS)
    return means
