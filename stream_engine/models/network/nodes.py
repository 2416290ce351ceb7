"""Gaussian nodes over inputs from -1 to 1. Widths and distances are shares of that range."""

import numpy as np

from stream_engine.compiled.kernel import Array, inline

FAR = 16.0  # squared widths from its centre beyond which a node is silent


@inline
def square_distances(centres: Array, point: Array, distances: Array) -> None:
    """Means over the dimensions, or with many of them every input would be far from every centre."""
    scale = distances.dtype.type(1 / (4 * len(centres)))
    for dimension in range(len(centres)):
        coordinate, row = point[dimension], centres[dimension]
        for node in range(len(distances)):
            gap, so_far = coordinate - row[node], distances[node] if dimension else distances.dtype.type(0)
            distances[node] = so_far + scale * gap * gap


@inline
def activate(distances: Array, widths: Array, activations: Array) -> None:
    """A width of 0 marks a free place, which stays silent."""
    for node in range(len(distances)):
        activations[node] = gaussian(distances[node] / (widths[node] * widths[node]))


@inline
def gaussian(square: float) -> float:
    """exp(-square) to within 1e-5. The library's exp would keep the loop over nodes from vectorising."""
    same = type(square)
    x, one = min(square, same(FAR)) / same(32), same(1)
    value = one - x * (one - x / same(2) * (one - x / same(3) * (one - x / same(4))))
    for _ in range(5):
        value *= value
    return value if square < same(FAR) else same(0)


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
