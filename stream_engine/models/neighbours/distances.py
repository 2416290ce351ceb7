"""How far each stored window lies from a query, built up one entry at a time.

Longer windows extend the sums of shorter ones. `columns[j]` holds entry j of every stored window, so each
inner loop runs across windows and vectorises. The live model calls these on small integers and
`select_similar` on 64-bit numbers; the casts keep numba from widening the former.
"""

import math

from stream_engine.compiled.kernel import Array, inline


@inline
def add_squared_gap(distances: Array, column: Array, entry: float, first: bool) -> None:
    """Starts or extends squared Euclidean distances."""
    narrow = distances.dtype.type
    for i in range(len(distances)):
        gap = narrow(column[i] - entry)
        distances[i] = (narrow(0) if first else distances[i]) + gap * gap


@inline
def add_cell_gap(distances: Array, column: Array, entry: int, first: bool) -> None:
    """Collects the bits in which cell numbers differ.

    The result is 0 for windows in the same cell, and under 2ⁿ for those that share a cell once each
    run of 2ⁿ cells is merged.
    """
    for i in range(len(distances)):
        distances[i] = (0 if first else distances[i]) | (column[i] ^ entry)


@inline
def add_moments(moments: Array, column: Array, first_column: Array, entry: float, first: bool) -> None:
    """Starts or extends each window's sum, sum of squares and product with the query.

    Entries count from their window's first, `entry` too, so that a flat window gives exact zeros.
    """
    narrow = moments.dtype.type
    sums, squares, products = moments[0], moments[1], moments[2]
    if first:
        for i in range(len(column)):
            sums[i] = squares[i] = products[i] = 0
        return
    for i in range(len(column)):
        value = narrow(column[i]) - narrow(first_column[i])
        sums[i] += value
        squares[i] += value * value
        products[i] += value * narrow(entry)


@inline
def correlate(correlations: Array, moments: Array, query: Array) -> None:
    """Pearson's correlation with the query; NaN where either window is flat."""
    narrow = moments.dtype.type
    query_sum = query_squares = 0.0
    for entry in query:
        query_sum += entry - query[0]
        query_squares += (entry - query[0]) * (entry - query[0])
    size, total = narrow(len(query)), narrow(query_sum)
    query_spread = narrow(len(query) * query_squares - query_sum * query_sum)
    sums, squares, products = moments[0], moments[1], moments[2]
    for i in range(len(correlations)):
        spread = size * squares[i] - sums[i] * sums[i]
        correlations[i] = (size * products[i] - sums[i] * total) / math.sqrt(spread * query_spread)
