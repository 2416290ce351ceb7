"""Exact changes to a weighted ridge regression that is held as its weights and their covariance.

The covariance is the inverse of the normal equations' matrix. A weight that is out of use is 0, and so
are its row and column. All arrays are made `in_lines`, and may have room for more weights.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.lines import add_times, copy_lines, dot_lines, lines
from stream_engine.compiled.maths import sigmoid

LEAST_CURVATURE = 0.02


class Fit(NamedTuple):
    used: int  # how many weights have been in use
    weights: Array  # cut to the lines that hold those
    covariance: Array
    gain: Array  # scratch


@inline
def tangent(log_odds: float, went_up: float) -> tuple[float, float]:
    """The curvature and the error with which least squares makes a Newton step for a logistic forecast."""
    chance = sigmoid(log_odds)
    return max(chance * (1 - chance), LEAST_CURVATURE), went_up - chance


@inline
def observe(fit: Fit, inputs: Array, weight: float, pull: float) -> float:
    """One step of recursive least squares. `pull` is the sample's weight times its error.

    Gives the variance that the forecast of this sample had.
    """
    _find_gain(fit, inputs)
    variance = dot_lines(fit.gain[: len(fit.weights)], inputs)
    damping = 1 + weight * variance
    _correct(fit, pull / damping, weight / damping)
    return variance


@inline
def follow_pulls(fit: Fit, pulls: Array) -> None:
    """Moves the weights for samples that the covariance has observed with no pull.

    `pulls` is the sum of their inputs, each times its pull.
    """
    _find_gain(fit, pulls)
    add_times(fit.weights, 1.0, fit.gain)


@inline
def add_ridge(fit: Fit, index: int, amount: float) -> None:
    """Changes one weight's penalty, which is the same as observing that the weight is 0."""
    share = amount / (1 + amount * _select(fit, index))
    _correct(fit, -share * fit.weights[index], share)


@inline
def remove(fit: Fit, index: int) -> None:
    """Solves the normal equations without one weight: the limit of an endless penalty."""
    share = 1 / _select(fit, index)
    _correct(fit, -share * fit.weights[index], share)
    fit.weights[index] = 0.0
    for j in range(fit.used):
        fit.covariance[index, j] = fit.covariance[j, index] = 0.0


@inline
def insert(fit: Fit, index: int, products: Array, ridge: float, pull: float) -> None:
    """Solves the normal equations with one weight more.

    `products` is their new column, before the ridge. `pull` is the weighted sum of the new input times
    the present error.
    """
    _find_gain(fit, products)
    unexplained = max(products[index] - dot_lines(fit.gain[: len(fit.weights)], products), 0.0) + ridge
    fit.gain[index] = -1.0
    _correct(fit, -pull / unexplained, -1 / unexplained)


@inline
def forget(fit: Fit, kept: float) -> None:
    """Scales the weight of everything so far, penalties included."""
    rows = lines(fit.covariance)
    for i in range(fit.used):
        for k in range(rows.shape[1]):
            rows[i, k] *= 1 / kept


@inline
def _find_gain(fit: Fit, vector: Array) -> None:
    """gain = vector·covariance. Even and odd rows are summed apart, to halve the wait for each sum."""
    rows, gain, count = lines(fit.covariance), lines(fit.gain), fit.used
    for k in range(len(lines(fit.weights))):
        even, odd = vector[count - 1] * rows[count - 1, k] if count % 2 else 0.0, 0.0
        for pair in range(count // 2):
            even += vector[2 * pair] * rows[2 * pair, k]
            odd += vector[2 * pair + 1] * rows[2 * pair + 1, k]
        gain[k] = even + odd


@inline
def _select(fit: Fit, index: int) -> float:
    """gain = the covariance's row."""
    copy_lines(fit.gain, fit.covariance[index])
    return float(fit.covariance[index, index])


@inline
def _correct(fit: Fit, step: float, shrinkage: float) -> None:
    """weights += step·gain and covariance -= shrinkage·gain·gainᵀ.

    The gain is scaled first, which keeps the covariance symmetric to the last bit: forgetting would
    blow up any difference.
    """
    weights, rows, gain = lines(fit.weights), lines(fit.covariance), lines(fit.gain)
    for k in range(len(weights)):
        weights[k] += step * gain[k]
        gain[k] *= np.sqrt(abs(shrinkage))
    for k in range(len(weights)):
        line = gain[k] * (-1.0 if shrinkage > 0 else 1.0)
        for i in range(fit.used):
            rows[i, k] += fit.gain[i] * line
