"""Dynamic time warping of one sequence against many shapes at once, in exact whole numbers.

A *sequence* is an array of (slope, duration) rows, newest first. A *bank* holds shapes side by side, one
in each column, so that the inner loops run across shapes: rows 2j and 2j + 1 are the slope and duration
of the segment j places before the end, and the last row is the length, 0 for a free column.
"""

import math

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.config.receptors import MAX_LENGTH
from stream_engine.models.receptors.segments import LEVELS

_EVERY_LENGTH = math.lcm(*range(1, MAX_LENGTH + 1))
UNIT = 2 * LEVELS * _EVERY_LENGTH  # a distance of 1
FAR = 2**31 - 1  # the distance to a free column
_BORDER = 2 * LEVELS * 2 * MAX_LENGTH  # above the cost of any path


def blank_bank(longest: int, width: int) -> Array:
    return np.zeros((2 * longest + 1, width), np.int16)


def blank_table(longest: int, width: int) -> Array:
    table = np.full((longest + 1, longest + 1, width), _BORDER, np.int16)
    table[0, 0] = 0
    return table


def shape_in(bank: Array, column: int) -> Array:
    """A column's segments, oldest first."""
    return bank[:-1, column].reshape(-1, 2)[: bank[-1, column]][::-1]


@inline
def put(bank: Array, column: int, sequence: Array, length: int) -> None:
    for place in range(length):
        bank[2 * place, column], bank[2 * place + 1, column] = sequence[place, 0], sequence[place, 1]
    bank[-1, column] = length


@inline
def warp(sequence: Array, length: int, bank: Array, table: Array) -> None:
    """Fills table[i, j] with the least cost of aligning the newest i segments with each shape's newest j."""
    longest = len(bank) // 2
    # One loop over cells: given two, LLVM checks whole rows for overlap, finds some, and will not vectorise.
    for cell in range(length * longest):
        i, j = divmod(cell, longest)
        slope, duration, slopes, durations = sequence[i, 0], sequence[i, 1], bank[2 * j], bank[2 * j + 1]
        diagonal, above, left, costs = table[i, j], table[i, j + 1], table[i + 1, j], table[i + 1, j + 1]
        for shape in range(len(slopes)):
            # The casts keep the arithmetic in 16 bits, which numba would widen to 64.
            cost = abs(np.int16(slope - slopes[shape])) + abs(np.int16(duration - durations[shape]))
            costs[shape] = cost + min(diagonal[shape], above[shape], left[shape])


@inline
def read_distances(table: Array, length: int, bank: Array, shortest: int, distances: Array) -> None:
    """From the newest `length` segments to each whole shape: the path's cost over the longer length."""
    lengths = bank[-1]
    for shape in range(len(lengths)):
        distances[shape] = FAR
    for other in range(shortest, len(bank) // 2 + 1):
        costs, weight = table[length, other], np.int32(_EVERY_LENGTH // max(length, other))
        for shape in range(len(lengths)):
            distance, held = np.int32(costs[shape] * weight), distances[shape]
            distances[shape] = distance if lengths[shape] == np.int16(other) else held
