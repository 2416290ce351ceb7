"""Dynamic time warping of one sequence against many shapes at once, in exact whole numbers.

A *sequence* is an array of (slope, duration) rows, newest first. A *bank* holds shapes side by side, one
in each column, so that the inner loops run across shapes: rows 2j and 2j + 1 are the slope and duration
of the segment j places before the end, and the last row is the length, 0 for a free column.
"""

import math

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.lines import lines, whole_lines
from stream_engine.config.receptors import MAX_LENGTH
from stream_engine.models.receptors.segments import LEVELS

_EVERY_LENGTH = math.lcm(*range(1, MAX_LENGTH + 1))
UNIT = 2 * LEVELS * _EVERY_LENGTH  # a distance of 1
FAR = 2**31 - 1  # the distance to a free column
_BORDER = 2 * LEVELS * 2 * MAX_LENGTH  # above the cost of any path


def blank_bank(longest: int, width: int) -> Array:
    return np.zeros((2 * longest + 1, width), np.int16)


def blank_table(longest: int, width: int) -> Array:
    table = np.full((longest + 1, longest + 1, whole_lines(width, np.int16)), _BORDER, np.int16)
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
    """Fills table[i, j] with the least cost of aligning the newest i segments with each shape's newest j.

    The bank must be made `in_lines`.
    """
    shapes, costs = lines(bank), lines(table)
    for k in range(shapes.shape[1]):
        for i in range(length):
            slope, duration, diagonal, left = (
                sequence[i, 0],
                sequence[i, 1],
                costs[i, 0, k],
                costs[i + 1, 0, k],
            )
            for j in range(len(bank) // 2):
                cost = abs(slope - shapes[2 * j, k]) + abs(duration - shapes[2 * j + 1, k])
                above = costs[i, j + 1, k]
                costs[i + 1, j + 1, k] = left = cost + min(min(diagonal, above), left)
                diagonal = above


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
