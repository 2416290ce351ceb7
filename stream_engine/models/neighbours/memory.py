"""The stored windows, and the experts that poll them. The engine's stage and the estimator share this."""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.kernel import Array, inline
from stream_engine.models.neighbours.distances import (
    CORRELATION,
    HISTOGRAM,
    KERNEL,
    NEAREST,
    SELECTORS,
    add_cell_gaps,
    add_moments,
    add_squared_gaps,
    clear,
    correlate,
)

FARTHEST = np.iinfo(np.int16).max
FINEST_GRADE = 63
CORRELATION_UNIT = 8192  # the distance between a correlation of 1 and one of 0

# The squared radii that `nearest` chooses from, each about twice the last.
LADDER = np.array([0, *(2**rung for rung in range(15)), FARTHEST], np.int16)


class Search(NamedTuple):
    selector: int
    lengths: Array  # of the windows, rising
    sizes: Array  # of the neighbourhoods, tightest first
    shrinkage: float
    distances: Array  # scratch from here on
    moments: Array
    correlations: Array


def build_search(config: NeighbourConfig) -> Search:
    sizes = {
        "histogram": sorted({2 * (FINEST_GRADE + 1) // cells - 1 for cells in config.cells}),
        "kernel": sorted(set(config.radius)),
        "nearest": sorted(set(config.k)),
        "correlation": sorted({round((1 - rho) * CORRELATION_UNIT) for rho in config.rho}),
    }
    return Search(
        selector=SELECTORS.index(config.selector),
        lengths=np.unique(config.windows),
        sizes=np.array(sizes[config.selector], np.float64),
        shrinkage=float(config.shrinkage),
        distances=np.zeros(config.capacity, np.int16),
        moments=np.zeros((3, config.capacity), np.float32),
        correlations=np.zeros(config.capacity, np.float32),
    )


@inline
def top_grade(search: Search, members: int) -> int:
    """The grade of the largest return: as fine as lets a whole window's distance fit in 16 bits."""
    if search.selector in (HISTOGRAM, CORRELATION):
        return FINEST_GRADE
    return min(FINEST_GRADE, int(math.sqrt(FARTHEST / (search.lengths[-1] * members)) / 2))


@inline
def grade(value: float, top: int) -> int:
    """A return, in volatilities, squashed to x / (1 + |x|) and rounded away from zero to `top` grades."""
    size = math.ceil(top * (1.0 - 1.0 / (1.0 + abs(value))))
    return size if value > 0 else -size


@inline
def measure(search: Search, columns: Array, query: Array, start: int, stop: int, count: int) -> None:
    """Takes `search.distances` from the windows' first `start` entries to their first `stop`."""
    distances = search.distances
    if search.selector == CORRELATION:
        if start == 0:
            for row in range(3):
                clear(search.moments[row], count)
        for j in range(start, stop):
            add_moments(search.moments, columns[j], columns[0], query[j] - query[0], count)
        correlations = search.correlations
        correlate(correlations, search.moments, query, stop, count)
        for i in range(count):
            distance = (np.float32(1) - correlations[i]) * np.float32(CORRELATION_UNIT) + np.float32(0.5)
            distances[i] = np.int32(distance if distance < np.float32(FARTHEST) else np.float32(FARTHEST))
        return
    if start == 0:
        clear(distances, count)
    for j in range(start, stop):
        if search.selector == HISTOGRAM:
            add_cell_gaps(distances, columns[j], query[j], count)
        else:
            add_squared_gaps(distances, columns[j], query[j], count)


@inline
def count_within(distances: Array, limit: int, count: int) -> int:
    inside, bound = np.int16(0), np.int16(limit)
    for i in range(count):
        inside = np.int16(inside + (distances[i] <= bound))
    return int(inside)


@inline
def sum_within(distances: Array, outcomes: Array, limit: int, count: int) -> int:
    total, bound = np.int16(0), np.int16(limit)
    for i in range(count):
        total = np.int16(total + outcomes[i] * (distances[i] <= bound))
    return int(total)


@inline
def lowest_rung(distances: Array, wanted: int, rung: int, count: int) -> tuple[int, int]:
    """The smallest ball that holds `wanted` windows, and how many it holds. `rung` is a first guess."""
    inside = count_within(distances, LADDER[rung], count)
    if inside < wanted:
        while inside < wanted:
            rung += 1
            inside = count_within(distances, LADDER[rung], count)
        return rung, inside
    while rung > 0:
        fewer = count_within(distances, LADDER[rung - 1], count)
        if fewer < wanted:
            break
        rung, inside = rung - 1, fewer
    return rung, inside


@inline
def poll(
    search: Search,
    columns: Array,
    outcomes: Array,
    count: int,
    query: Array,
    members: int,
    rungs: Array,
    votes: Array,
) -> None:
    """Each expert's vote: the shrunk mean outcome of the windows that it selects."""
    expert = start = 0
    for length in search.lengths:
        stop = length * members
        measure(search, columns, query, start, stop, count)
        start = stop
        for size in search.sizes:
            if search.selector == NEAREST:
                rungs[expert], inside = lowest_rung(
                    search.distances, min(int(size), count), rungs[expert], count
                )
                limit = LADDER[rungs[expert]]
            else:
                limit = int(
                    size**2 * top_grade(search, members) ** 2 * stop if search.selector == KERNEL else size
                )
                inside = count_within(search.distances, limit, count)
            votes[expert] = sum_within(search.distances, outcomes, limit, count) / (inside + search.shrinkage)
            expert += 1


@inline
def blend(weights: Array, votes: Array) -> float:
    """The experts' weighted vote, from -1 to 1. The last weight is a coin's, which votes 0."""
    total = 0.0
    for expert in range(len(votes)):
        total += weights[expert] * votes[expert]
    return total


@inline
def reweigh(weights: Array, votes: Array, outcome: int, rate: float) -> None:
    """One step of exponentiated gradient on the blend's squared error. The weights keep their sum."""
    blended = blend(weights, votes)
    push = rate * (outcome - blended)
    floor = rate * 1e-3
    for expert in range(len(weights)):
        vote = votes[expert] if expert < len(votes) else 0.0
        weight = weights[expert] * (1.0 + push * (vote - blended))
        weights[expert] = weight + floor * (1.0 / len(weights) - weight)
