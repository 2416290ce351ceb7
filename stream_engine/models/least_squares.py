"""Exact changes to a weighted ridge regression that is held as its weights and their covariance.

The covariance is the inverse of the normal equations' matrix. A weight that is out of use is 0, and so
are its row and column. The covariance has rows of whole lines, and may have room for more weights. Sums are
kept in the arrays' own type, so that 32-bit ones run at twice the speed.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.maths import copy_into, dot
from stream_engine.compiled.matrices import add_outer, multiply


class Fit(NamedTuple):
    weights: Array
    covariance: Array
    scratch: Array  # as long as a row of the covariance; its start holds the gain


@inline
def observe(fit: Fit, inputs: Array, weight: float, pull: float) -> None:
    """One step of recursive least squares. `pull` is the sample's weight times its error."""
    gain = fit.scratch[: len(fit.weights)]
    multiply(gain, inputs, fit.covariance)
    damping = 1 + weight * dot(gain, inputs)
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
    gain = fit.scratch[: len(fit.weights)]
    multiply(gain, products, fit.covariance)
    unexplained = max(products[index] - dot(gain, products), 0.0) + ridge
    gain[index] = -1.0
    _correct(fit, -pull / unexplained, -1 / unexplained)


@inline
def forget(fit: Fit, kept: float) -> None:
    """Scales the weight of everything so far, penalties included."""
    growth = fit.weights.dtype.type(1 / kept)
    for i in range(len(fit.weights)):
        row = fit.covariance[i]
        for j in range(len(fit.weights)):
            row[j] *= growth


@inline
def _select(fit: Fit, index: int) -> float:
    """gain = the covariance's row, with the zeros that fill its last line."""
    row = fit.covariance[index]
    copy_into(fit.scratch, row)
    return float(row[index])


@inline
def _correct(fit: Fit, step: float, shrinkage: float) -> None:
    """weights += step·gain and covariance -= shrinkage·gain·gainᵀ.

    The gain is scaled first, which keeps the covariance symmetric to the last bit: forgetting would
    blow up any difference.
    """
    weights, gain = fit.weights, fit.scratch[: len(fit.weights)]
    step, root = gain.dtype.type(step), gain.dtype.type(np.sqrt(abs(shrinkage)))
    for i in range(len(gain)):
        weights[i] += step * gain[i]
        gain[i] *= root
    add_outer(fit.covariance, -1.0 if shrinkage > 0 else 1.0, gain)
