"""Arithmetic on lines against NumPy's."""

import numba
import numpy as np
import pytest

from stream_engine.compiled.lines import aligned, in_lines, lines, total


@numba.njit
def formula(left, right, results):
    these, those, rows, products = lines(left), lines(right), lines(results), 0
    for k in range(len(these)):
        rows[0, k] = 3 * these[k] - those[k] + 1
        rows[1, k] = min(abs(these[k]), those[k]) * (these[k] < 2)
        products += these[k] * those[k]
    return total(products)


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int16])
def test_lines_work_like_numbers_and_a_part_of_one_counts_whole(kind):
    left, right = in_lines(np.random.default_rng(0).integers(-9, 9, (2, 70)).astype(kind))
    results = aligned((2, len(left)), kind)
    assert formula(left[:65], right, results) == left @ right
    assert (results == [3 * left - right + 1, np.minimum(abs(left), right) * (left < 2)]).all()
    assert results.ctypes.data % 64 == 0
