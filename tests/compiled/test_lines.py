"""Arithmetic on lines against NumPy's."""

from contextlib import suppress

import numba
import numpy as np
import pytest

from stream_engine.compiled.lines import aligned, first_lines, in_lines, lines, total


@numba.njit
def formula(left, right, results):
    these, those, rows, products = lines(left), lines(right), lines(results), 0
    for k in range(len(these)):
        rows[0, k] = 3 * these[k] - those[k] + 1
        rows[1, k] = min(abs(these[k]), those[k]) * (these[k] < 2)
        products += these[k] * those[k]
    return total(products)


@numba.njit
def formula_over(count, left, right, results):
    return formula(first_lines(left, count), right, results)


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int16])
def test_lines_work_like_numbers(kind):
    left, right = in_lines(np.random.default_rng(0).integers(-9, 9, (2, 70)).astype(kind))
    results = aligned((2, len(left)), kind)
    assert formula_over(65, left, right, results) == left @ right
    assert (results == [3 * left - right + 1, np.minimum(abs(left), right) * (left < 2)]).all()
    assert results.ctypes.data % 64 == 0


def fill(array):
    for k in range(len(lines(array))):
        lines(array)[k] = 1


def test_lines_never_reach_past_their_array():
    memory = np.zeros(16)
    with suppress(IndexError):  # where all kernels have bounds checks
        numba.njit(fill)(memory[:13])
    assert not memory[13:].any()
    with pytest.raises(IndexError, match="inside a line"):
        numba.njit(fill, boundscheck=True)(memory[:13])
