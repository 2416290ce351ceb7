"""Exact changes to a weighted ridge regression that is held as its weights and their covariance.

The covariance is the inverse of the normal equations' matrix. A weight that is out of use is 0, and so
are its row and column. The covariance may be larger than the weights; then only its corner counts. Sums are
kept in the arrays' own type, so that 32-bit ones run at twice the speed.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.maths import dot


class Fit(NamedTuple):
    weights: Array
    covariance: Array
    gain: Array  # scratch


@inline
def observe(fit: Fit, inputs: Array, weight: float, pull: float) -> None:
    """One step of recursive least squares. `pull` is the sample's weight times its error."""
    _project(fit, inputs)
    damping = 1 + weight * dot(fit.gain, inputs)
    _correct(fit, pull / damping, weight / damping)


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
    for j in range(len(fit.weights)):
        fit.covariance[index, j] = fit.covariance[j, index] = 0.0


@inline
def insert(fit: Fit, index: int, products: Array, ridge: float, pull: float) -> None:
    """Solves the normal equations with one weight more.

    `products` is their new column, before the ridge. `pull` is the weighted sum of the new input times
    the present error.
    """
    _project(fit, products)
    unexplained = max(products[index] - dot(fit.gain, products), 0.0) + ridge
    fit.gain[index] = -1.0
    _correct(fit, -pull / unexplained, -1 / unexplained)


@inline
def forget(fit: Fit, kept: float) -> None:
    """Scales the weight of everything so far, penalties included."""
    growth = fit.gain.dtype.type(1 / kept)
    for i in range(len(fit.weights)):
        row = fit.covariance[i]
        for j in range(len(fit.weights)):
            row[j] *= growth


@inline
def _project(fit: Fit, inputs: Array) -> None:
    """gain = covariance·inputs, as a sum of rows. Eight at a time, each store of the gain serves eight."""
    gain, whole = fit.gain, len(fit.gain) // 8 * 8
    for j in range(len(gain)):
        gain[j] = 0
    for i in range(0, whole, 8):
        rows, x = fit.covariance[i:], inputs[i:]
        a, b, c, d, e, f, g, h = x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]
        for j in range(len(gain)):
            first = a * rows[0, j] + b * rows[1, j] + c * rows[2, j] + d * rows[3, j]
            gain[j] += first + e * rows[4, j] + f * rows[5, j] + g * rows[6, j] + h * rows[7, j]
    for i in range(whole, len(gain)):
        for j in range(len(gain)):
            gain[j] += inputs[i] * fit.covariance[i, j]


@inline
def _select(fit: Fit, index: int) -> float:
    for i in range(len(fit.gain)):
        fit.gain[i] = fit.covariance[index, i]
    return float(fit.gain[index])


@inline
def _correct(fit: Fit, step: float, shrinkage: float) -> None:
    """weights += step·gain and covariance -= shrinkage·gain·gainᵀ.

    The gain is scaled first, which keeps the covariance symmetric to the last bit: forgetting would
    blow up any difference.
    """
    weights, covariance, gain = fit
    step, root = gain.dtype.type(step), gain.dtype.type(np.sqrt(abs(shrinkage)))
    for i in range(len(gain)):
        weights[i] += step * gain[i]
        gain[i] *= root
    for i in range(len(gain)):
        scale, row = gain[i] if shrinkage > 0 else -gain[i], covariance[i]
        if scale:  # it is 0 for a free place
            for j in range(len(gain)):
                row[j] -= scale * gain[j]
