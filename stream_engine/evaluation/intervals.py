"""Averages and their uncertainty, from sums over consecutive blocks of steps.

Outcomes overlap and calls come in bursts, so single steps are far from independent. Long blocks nearly are.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, bind, kernel
from stream_engine.evaluation.card import Interval

Z_95 = 1.959964
FALSE_VERDICTS = 0.01  # the chance that a test ever passes wrongly, however often it is looked at
FEWEST_BLOCKS = 5.0
TIGHTEST_AT = 100.0  # separate outcomes: the anytime boundary is lowest at about ten times this many


class Average(NamedTuple):
    value: float  # NaN when there is nothing to average
    error: float  # standard error
    size: float  # how many were averaged
    blocks: float  # how many blocks of equal weight they are spread over, in effect

    def less(self, amount: float) -> "Average":
        return Average(self.value - amount, *self[1:])

    def interval(self, ceiling: float = math.inf) -> Interval:
        """95%, by Student's t over the blocks."""
        if not self._measurable():
            return None
        margin = self._student(Z_95) * self.error
        return [self.value - margin, min(self.value + margin, ceiling)]

    def share_interval(self, overlap: float) -> Interval:
        """95% for a proportion: Wilson's, on the number of independent trials that would give this error."""
        if not self._measurable():
            return None
        share, t = self.value, self._student(Z_95)
        variance = share * (1 - share)
        trials = min(variance / self.error**2, self.size) if self.error else max(self.size / overlap, 1)
        centre, margin = (
            share + t * t / (2 * trials),
            t * math.sqrt((variance + t * t / (4 * trials)) / trials),
        )
        scale = 1 + t * t / trials
        return [
            max(min((centre - margin) / scale, share), 0.0),
            min(max((centre + margin) / scale, share), 1.0),
        ]

    def is_surely_positive(self, overlap: float, risk: float = FALSE_VERDICTS) -> bool:
        """A test that may be repeated at every step: the normal-mixture boundary of a confidence sequence."""
        if not self._measurable():
            return False
        age = max(self.size / overlap, self.blocks) / TIGHTEST_AT
        z = math.sqrt((1 + 1 / age) * math.log((1 + age) / (2 * risk) ** 2))
        return self.value > self._student(z) * self.error

    def _measurable(self) -> bool:
        return self.blocks >= FEWEST_BLOCKS and math.isfinite(self.value + self.error)

    def _student(self, z: float) -> float:
        """Student's quantile with the tail of the normal quantile z, in closed form."""
        freedom = self.blocks - 1
        return math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))


def average(sums: Array, counts: Array) -> Average:
    """Each of the two has one number for each block."""
    return Average(*compiled_average()(sums, counts))


@functools.cache
def compiled_average() -> Callable[[Array, Array], tuple[float, float, float, float]]:
    strided = np.zeros(4)[::2]
    return bind(_average, strided, strided)


@kernel
def _average(sums: Array, counts: Array) -> tuple[float, float, float, float]:
    total = size = count_squares = squares = shared = last = 0.0
    for i in range(len(sums)):
        total, size, count_squares = total + sums[i], size + counts[i], count_squares + counts[i] * counts[i]
    value, blocks = total / size, size * size / count_squares
    for i in range(len(sums)):
        residual = sums[i] - value * counts[i]
        squares, shared, last = squares + residual * residual, shared + residual * last, residual
    # Neighbouring blocks may share some of their luck.
    return value, np.sqrt((squares + 2 * max(shared, 0.0)) * blocks / (blocks - 1)) / size, size, blocks
