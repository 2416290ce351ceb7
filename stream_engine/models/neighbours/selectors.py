"""The live selectors: which stored windows each expert picks, and how those vote.

Returns are stored as 8-bit grades and distances as 16-bit integers, so that one vector instruction serves
sixteen windows or more. A selection is all the windows under some distance, so nothing is sorted.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.models.neighbours.distances import add_cell_gap, add_moments, add_squared_gap, correlate

SELECTORS = ("histogram", "kernel", "nearest", "correlation")
HISTOGRAM, KERNEL, NEAREST, CORRELATION = range(4)

LEVEL_GRADE = 64  # stored grades run from 1 to 127, so that their top bit is the sign of the return
OUT_OF_REACH = np.iinfo(np.int16).max  # a distance that is never selected
UNCORRELATED = 8192  # the distance that stands for a correlation of 0

# The bounds on squared distance that `nearest` chooses from. The first admits only identical windows.
LADDER = np.array([*(2**rung for rung in range(15)), OUT_OF_REACH], np.int16)


class Search(NamedTuple):
    selector: int
    lengths: Array  # of the windows, rising
    sizes: Array  # of the neighbourhoods, widest last: k, a radius or a bound on distance
    shrinkage: float
    moments: Array  # scratch


def build_search(config: NeighbourConfig, lengths: tuple[int, ...]) -> Search:
    sizes = {
        "histogram": [2 * LEVEL_GRADE // cells for cells in config.cells],
        "kernel": config.radius,
        "nearest": config.k,
        "correlation": [round((1 - rho) * UNCORRELATED) + 1 for rho in config.rho],
    }
    return Search(
        selector=SELECTORS.index(config.selector),
        lengths=np.array(sorted(set(lengths))),
        sizes=np.array(sorted(set(sizes[config.selector])), np.float64),
        shrinkage=float(config.shrinkage),
        moments=np.zeros((4, config.capacity), np.float32),
    )


def top_grade(search: Search, members: int) -> int:
    """The grade of the largest return: as fine as lets the longest window's distance fit in 16 bits."""
    fitting = math.isqrt((OUT_OF_REACH - 1) // (int(search.lengths[-1]) * members)) // 2
    return min(fitting, LEVEL_GRADE - 1) if search.selector in (KERNEL, NEAREST) else LEVEL_GRADE - 1


@inline
def grade(value: float, top: int) -> int:
    """A return in volatilities, squashed to x / (1 + |x|) and rounded away from zero to `top` grades."""
    size = min(math.ceil(top - top / (1.0 + abs(value))), top) if value else 0
    return size if value > 0 else -size


@inline
def measure(search: Search, distances: Array, columns: Array, query: Array, start: int) -> None:
    """Extends the distances from the windows' first `start` entries to as many as the query has."""
    for j in range(start, len(query)):
        if search.selector == CORRELATION:
            add_moments(search.moments, columns[j][: len(distances)], columns[0], query[j] - query[0], j == 0)
        elif search.selector == HISTOGRAM:
            add_cell_gap(distances, columns[j], query[j], j == 0)
        else:
            add_squared_gap(distances, columns[j], query[j], j == 0)
    if search.selector == CORRELATION:
        correlations, narrow = search.moments[3][: len(distances)], np.float32
        correlate(correlations, search.moments, query)
        for i in range(len(distances)):
            distance = narrow(UNCORRELATED + 0.5) - correlations[i] * narrow(UNCORRELATED)
            distances[i] = np.int32(distance if distance < narrow(OUT_OF_REACH) else narrow(OUT_OF_REACH))


@inline
def lowest_rung(distances: Array, wanted: int, rung: int) -> int:
    """The rung of the smallest ball that holds `wanted` windows. The walk starts from `rung`."""
    step = 1 if _count_under(distances, LADDER[rung]) < wanted else -1
    while 0 <= rung + step < len(LADDER):
        enough = _count_under(distances, LADDER[rung + step]) >= wanted
        if enough == (step > 0):
            break
        rung += step
    return min(rung + (step > 0), len(LADDER) - 1)


@inline
def tally(distances: Array, bound: int, outcomes: Array) -> tuple[int, int, int]:
    """How many windows with an outcome lie under the bound, and their sums in the two rows of outcomes."""
    narrow = np.int16
    count, first, second, limit = narrow(0), narrow(0), narrow(0), narrow(bound)
    first_row, second_row = outcomes[0], outcomes[1]
    for i in range(len(distances)):
        inside = distances[i] < limit
        count = narrow(count + (inside * first_row[i] & 1))
        first = narrow(first + inside * first_row[i])
        second = narrow(second + inside * second_row[i])
    return int(count), int(first), int(second)


@inline
def _count_under(distances: Array, bound: int) -> int:
    count = np.int16(0)
    for i in range(len(distances)):
        count = np.int16(count + (distances[i] < bound))
    return int(count)
