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
    outcomes: Array  # 1 up, -1 down, 0 level or not known yet


def blank_memory(receptors: int, histograms: int) -> Memory:
    return Memory(
        np.zeros((receptors, histograms), np.uint8),
        np.zeros(histograms, np.float32),
        np.zeros(histograms, np.int8),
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
    memory.outcomes[place] = 0


@inline
def vote(memory: Memory, histogram: Array, k: int, worth: float, similarity: Array) -> float:
    """The chance of up after `histogram`; NaN if it is empty, or shares no receptor with a known past.

    Each of the k nearest, and any tied with the last, counts as `worth` outcomes times its similarity.
    """
    scale = inverse_norm(histogram)
    if scale == 0:
        return math.nan
    _cosines(memory, histogram, scale, similarity)
    least, outcomes = np.int32(_kth_greatest(similarity, k)), memory.outcomes
    total = balance = np.int32(0)
    for place in range(len(similarity)):
        weight = np.int32(similarity[place] * (similarity[place] >= least))
        total, balance = np.int32(total + weight), np.int32(balance + weight * outcomes[place])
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
    to_grades, inverse_norms, outcomes = (
        np.float32(scale * (_GRADES - 1)),
        memory.inverse_norms,
        memory.outcomes,
    )
    for place in range(len(similarity)):
        grade = np.int32(np.float32(similarity[place]) * inverse_norms[place] * to_grades)
        similarity[place] = grade * (outcomes[place] != 0)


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
