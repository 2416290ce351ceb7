"""Gaussian nodes over inputs from -1 to 1. Widths and distances are shares of that range."""

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.lines import Line, lines

FAR = 16.0  # squared widths from its centre beyond which a node is silent


@inline
def activate(centres: Array, widths: Array, point: Array, distances: Array, activations: Array) -> None:
    """Of as many nodes as `activations` has room for. A width of 0 marks a free place, which stays silent.

    A squared distance is a mean over the dimensions, or with many of them every input would be far from
    every centre.
    """
    centre_lines, width_lines = lines(centres), lines(widths)
    for k in range(len(lines(activations))):
        square = 0.0
        for dimension in range(len(centres)):
            gap = point[dimension] - centre_lines[dimension, k]
            square += gap * gap
        square *= 1 / (4 * len(centres))
        lines(distances)[k] = square
        lines(activations)[k] = gaussian(square / (width_lines[k] * width_lines[k]))


@inline
def gaussian(square: Line) -> Line:
    """exp(-square) to within 1e-5, for a line or a number."""
    x = min(square, FAR) * (1 / 32)
    value = 1 - x * (1 - x * (1 / 2) * (1 - x * (1 / 3) * (1 - x * (1 / 4))))
    for _ in range(5):
        value *= value
    return value * (square < FAR)


@inline
def place_for(distances: Array, widths: Array, width: float) -> int:
    """A free place if the input is farther than `width` from every centre, or else -1."""
    near, place = 0, -1
    for node in range(len(distances)):
        near += (widths[node] > 0) & (distances[node] <= width * width)
    if not near:
        for node in range(len(distances) - 1, -1, -1):
            place = node if widths[node] == 0 else place
    return place


@inline
def mean_shares(recent: Array, sizes: Array, shares: Array) -> None:
    """The column means of the matrix H: each node's share of the nodes' output on each recent sample."""
    for node in range(len(shares)):
        shares[node] = 0.0
    for i in range(len(recent)):
        activations, total = recent[i], np.finfo(np.float64).tiny
        for node in range(len(shares)):
            total += sizes[node] * activations[node]
        scale = 1 / (total * len(recent))
        for node in range(len(shares)):
            shares[node] += scale * (sizes[node] * activations[node])
