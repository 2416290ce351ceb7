"""Averages and their uncertainty, from sums over consecutive blocks of steps.

Outcomes overlap and calls come in bursts, so single steps are far from independent. Long blocks nearly are.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array

Z_95 = 1.959964
FALSE_VERDICTS = 0.01  # the chance that a test ever passes wrongly, however often it is looked at
FEWEST_BLOCKS = 5.0
TIGHTEST_AT = 100.0  # separate outcomes: the anytime boundary is lowest at about ten times this many

Interval = list[float] | None


class Average(NamedTuple):
    value: float  # NaN when there is nothing to average
    error: float  # standard error
    size: float  # how many were averaged
    blocks: float  # how many blocks of equal weight they are spread over, in effect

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

    def is_surely_positive(self, overlap: float) -> bool:
        """A test that may be repeated at every step: the normal-mixture boundary of a confidence sequence."""
        if not self._measurable():
            return False
        age = max(self.size / overlap, self.blocks) / TIGHTEST_AT
        z = math.sqrt((1 + 1 / age) * math.log((1 + age) / (2 * FALSE_VERDICTS) ** 2))
        return self.value > self._student(z) * self.error

    def _measurable(self) -> bool:
        return self.blocks >= FEWEST_BLOCKS and math.isfinite(self.value + self.error)

    def _student(self, z: float) -> float:
        """Student's quantile with the tail of the normal quantile z, in closed form."""
        freedom = self.blocks - 1
        return math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))


def averages(sums: Array, counts: Array) -> list[Average]:
    """One average for each row of `sums` and `counts`, whose columns are the blocks."""
    with np.errstate(all="ignore"):
        totals = counts.sum(axis=1)
        values = sums.sum(axis=1) / totals
        residuals = sums - values[:, None] * counts
        blocks = totals**2 / _row_dots(counts, counts)
        shared = np.maximum(_row_dots(residuals[:, 1:], residuals[:, :-1]), 0)  # between neighbouring blocks
        errors = np.sqrt((_row_dots(residuals, residuals) + 2 * shared) * blocks / (blocks - 1)) / totals
    return list(map(Average, values.tolist(), errors.tolist(), totals.tolist(), blocks.tolist()))


def _row_dots(left: Array, right: Array) -> Array:
    dots: Array = (left * right).sum(axis=1)
    return dots
