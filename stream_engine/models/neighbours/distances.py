"""How far each stored window lies from a query, built up one entry at a time.

Longer windows extend the sums of shorter ones. `column` holds one entry of every stored window, so each
loop runs across windows and vectorises. The live model calls these on 16-bit integers, and
`select_similar` on 64-bit numbers; the casts keep numba from widening the former.
"""

import math

from stream_engine.kernel import Array, inline

HISTOGRAM, KERNEL, NEAREST, CORRELATION = range(4)
SELECTORS = ("histogram", "kernel", "nearest", "correlation")


@inline
def clear(values: Array, count: int) -> None:
    for i in range(count):
        values[i] = 0


@inline
def add_squared_gaps(distances: Array, column: Array, entry: float, count: int) -> None:
    """Extends squared Euclidean distances."""
    narrow = distances.dtype.type
    for i in range(count):
        gap = narrow(column[i] - entry)
        distances[i] = narrow(distances[i] + gap * gap)


@inline
def add_cell_gaps(distances: Array, column: Array, entry: int, count: int) -> None:
    """Collects the bits in which cell numbers differ.

    The result is 0 for windows in the same cell, and under 2ⁿ for those that share a cell once each
    run of 2ⁿ cells is merged.
    """
    narrow = distances.dtype.type
    for i in range(count):
        distances[i] = narrow(int(distances[i]) | int(column[i]) ^ int(entry))


@inline
def add_moments(moments: Array, column: Array, first_column: Array, entry: float, count: int) -> None:
    """Extends each window's sum, sum of squares and product with the query: the rows of `moments`.

    Entries count from their window's first, `entry` too, so that a flat window gives exact zeros.
    """
    narrow = moments.dtype.type
    sums, squares, products = moments[0], moments[1], moments[2]
    for i in range(count):
        value = narrow(column[i] - first_column[i])
        sums[i] += value
        squares[i] += value * value
        products[i] += value * narrow(entry)


@inline
def correlate(correlations: Array, moments: Array, query: Array, entries: int, count: int) -> None:
    """Pearson's correlation with the query's first entries; NaN where either window is flat."""
    narrow = moments.dtype.type
    query_sum = query_squares = 0.0
    for j in range(entries):
        query_sum += query[j] - query[0]
        query_squares += (query[j] - query[0]) ** 2
    size, total = narrow(entries), narrow(query_sum)
    query_spread = narrow(entries * query_squares - query_sum**2)
    sums, squares, products = moments[0], moments[1], moments[2]
    for i in range(count):
        spread = size * squares[i] - sums[i] * sums[i]
        correlations[i] = (size * products[i] - sums[i] * total) / math.sqrt(spread * query_spread)
