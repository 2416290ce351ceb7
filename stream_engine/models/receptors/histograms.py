"""Past symbolic histograms with their outcomes, and the vote of those nearest to a new one."""

import math
from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline

_MAX_COUNT = 255
_GRADES = 256  # of similarity
_PRIOR = 4.0  # outcomes' worth of belief in a coin


class Memory(NamedTuple):
    counts: Array  # receptor × histogram
    inverse_norms: Array
    outcomes: Array  # horizon × histogram: 1 up, -1 down, 0 level or not known yet


def blank_memory(receptors: int, histograms: int, horizons: int = 1) -> Memory:
    return Memory(
        np.zeros((receptors, histograms), np.uint8),
        np.zeros(histograms, np.float32),
        np.zeros((horizons, histograms), np.int8),
    )


@inline
def inverse_norm(histogram: Array) -> float:
    """0 for an empty histogram."""
    squares = 0
    for receptor in range(len(histogram)):
        count = min(int(histogram[receptor]), _MAX_COUNT)
        squares += count * count
    return 1 / math.sqrt(squares) if squares else 0.0


@inline
def store(memory: Memory, place: int, histogram: Array) -> None:
    for receptor in range(len(histogram)):
        memory.counts[receptor, place] = min(histogram[receptor], _MAX_COUNT)
    memory.inverse_norms[place] = inverse_norm(histogram)
    for horizon in range(len(memory.outcomes)):
        memory.outcomes[horizon, place] = 0


@inline
def find_nearest(memory: Memory, histogram: Array, k: int, similarity: Array) -> None:
    """Leaves the similarity of the k nearest that have an outcome, and of any tied with the last; else 0."""
    _cosines(memory, histogram, inverse_norm(histogram), similarity)
    least = np.int32(_kth_greatest(similarity, k))
    for place in range(len(similarity)):
        similarity[place] *= similarity[place] >= least


@inline
def vote(outcomes: Array, similarity: Array, worth: float) -> float:
    """The chance of up by the nearest histograms; NaN if none shares a receptor and has an outcome.

    Each counts as `worth` outcomes times its similarity.
    """
    total = balance = np.int32(0)
    for place in range(len(similarity)):
        signed = np.int32(similarity[place] * outcomes[place])
        total, balance = np.int32(total + abs(signed)), np.int32(balance + signed)
    return float(0.5 + 0.5 * balance / (total + _PRIOR * _GRADES / worth)) if total else math.nan


@inline
def _cosines(memory: Memory, histogram: Array, scale: float, similarity: Array) -> None:
    for place in range(len(similarity)):
        similarity[place] = 0
    for receptor in range(len(histogram)):
        if histogram[receptor]:
            count, counts = np.uint8(min(histogram[receptor], _MAX_COUNT)), memory.counts[receptor]
            for place in range(len(similarity)):
                similarity[place] += count * counts[place]
    to_grades, inverse_norms = np.float32(scale * (_GRADES - 1)), memory.inverse_norms
    for place in range(len(similarity)):  # negative until the histogram proves to have an outcome
        similarity[place] = -np.int32(np.float32(similarity[place]) * inverse_norms[place] * to_grades)
    for outcomes in memory.outcomes:
        for place in range(len(similarity)):
            similarity[place] = abs(similarity[place]) if outcomes[place] else similarity[place]


@inline
def _kth_greatest(grades: Array, k: int) -> int:
    """By bisection, since counting vectorises and sorting does not."""
    found, stride = 0, _GRADES // 2
    while stride:
        count, trial = np.int32(0), np.int32(found + stride)
        for place in range(len(grades)):
            count = np.int32(count + (grades[place] >= trial))
        found += stride * int(count >= k)
        stride //= 2
    return found
