"""The receptors as a river classifier."""

from typing import Any

import numpy as np
from river import base

from stream_engine.compiled.kernel import Array, kernel
from stream_engine.config.receptors import ReceptorConfig
from stream_engine.estimators.inputs import Labels, window_of
from stream_engine.models.receptors.alphabet import blank_alphabet, rules_of
from stream_engine.models.receptors.histograms import Memory, blank_memory, find_nearest, store, vote
from stream_engine.models.receptors.segments import SEGMENTER, tolerance_for
from stream_engine.models.receptors.windows import cut, scan

_DEFAULTS = ReceptorConfig()


class ReceptorClassifier(base.Classifier):
    """Tells two classes apart by the recurring shapes in a window of returns.

    `x` is one window of returns in any unit, in the order of its sorted keys, the newest last. A window
    that holds no known shape gets even chances.

    Parameters
    ----------
    capacity
        The most receptors.
    radius
        The DTW distance, from 0 to 1, within which a subsequence matches a receptor.
    initial_strength, reinforcement, forgetting, min_strength
        A receptor's firing strength at birth, the share of the way to 1 that a match adds, the share that
        each subsequence takes away, and the strength at which it dies.
    shortest, longest
        Segments in a subsequence.
    tolerance
        More makes longer segments.
    histograms
        How many past windows are kept.
    k
        How many of them vote.

    Examples
    --------
    >>> from river import evaluate, metrics
    >>> from stream_engine.research.generated import generate
    >>> prices, classes, window = generate(pairs=300)
    >>> returns = np.diff(np.log(prices.reshape(-1, window)[::2]))
    >>> stream = [(dict(enumerate(row)), way > 0) for row, way in zip(returns, classes)]
    >>> evaluate.progressive_val_score(stream, ReceptorClassifier(), metrics.Accuracy()).get() > 0.9
    True
    """

    def __init__(
        self,
        capacity: int = _DEFAULTS.capacity,
        radius: float = _DEFAULTS.radius,
        initial_strength: float = _DEFAULTS.initial_strength,
        reinforcement: float = _DEFAULTS.reinforcement,
        forgetting: float = _DEFAULTS.forgetting,
        min_strength: float = _DEFAULTS.min_strength,
        shortest: int = _DEFAULTS.shortest,
        longest: int = _DEFAULTS.longest,
        tolerance: float = _DEFAULTS.tolerance,
        histograms: int = _DEFAULTS.histograms,
        k: int = 15,
    ) -> None:
        self.capacity, self.radius, self.shortest, self.longest = capacity, radius, shortest, longest
        self.initial_strength, self.reinforcement = initial_strength, reinforcement
        self.forgetting, self.min_strength = forgetting, min_strength
        self.tolerance, self.histograms, self.k = tolerance, histograms, k
        config = ReceptorConfig.build(self._get_params())
        self._segmenter = np.zeros(1, SEGMENTER)
        self._alphabet, self._rules = blank_alphabet(config), rules_of(config)
        self._memory, self._stored = blank_memory(capacity, histograms), 0
        self._labels = Labels()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        returns = window_of(x)
        outcome = self._labels.outcome_of(y)
        histogram = self._histogram(returns, self._segmenter, learning=True)
        if histogram.any():
            _store(self._memory, self._stored % self.histograms, histogram, outcome)
            self._stored += 1

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        histogram = self._histogram(window_of(x), self._segmenter.copy(), learning=False)
        return self._labels.chances(
            _vote(self._memory, histogram, self.k, np.empty(self.histograms, np.int32))
        )

    def _histogram(self, returns: Array, segmenter: Array, *, learning: bool) -> Array:
        segments = np.empty((len(returns), 2), np.int16)
        count = cut(returns, segmenter, self.tolerance * tolerance_for(len(returns)), segments)
        histograms, died = scan(
            segments, np.array([0, count]), self._alphabet, self._rules, learning=learning
        )
        self._memory.counts[died] = 0
        histogram: Array = histograms[0]
        return histogram


@kernel
def _store(memory: Memory, place: int, histogram: Array, outcome: int) -> None:
    store(memory, place, histogram)
    memory.outcomes[0, place] = outcome


@kernel
def _vote(memory: Memory, histogram: Array, k: int, similarity: Array) -> float:
    find_nearest(memory, histogram, k, similarity)
    return vote(memory.outcomes[0], similarity, 1.0)
