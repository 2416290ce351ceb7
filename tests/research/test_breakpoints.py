import numpy as np
import pytest

from stream_connectors.errors import InputError
from stream_engine.research.breakpoints import fit_breakpoints, fit_windows
from tests.models.receptors import twins


def bent(seed, count=300):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 100, count)
    return x, np.interp(x, [0, 20, 45, 80, 100], [0, 30, -10, 5, -30]) + random.normal(size=count)


def test_agrees_with_r(data):
    x, y = np.loadtxt(data / "breakpoints.csv", delimiter=",", skiprows=1, unpack=True)
    line = fit_breakpoints(x, y, 2)
    assert line.breakpoints == pytest.approx([7.152, 12.161], abs=0.002)
    assert np.diff(line.slopes, prepend=0) == pytest.approx([-4.185, -3.655, 3.813], abs=0.002)
    assert line.residual < 189.93


@pytest.mark.parametrize("count", [0, 1, 3, 8])
def test_the_line_is_least_squares_and_no_small_move_improves_it(count):
    x, y = bent(count)
    line = fit_breakpoints(x, y, count)
    expected = twins.piecewise_fit(x, y, line.breakpoints)
    assert np.interp(x, line.knots, line.heights) == pytest.approx(expected, abs=1e-6)
    for shift in np.eye(count) * 0.01:
        for moved in (line.breakpoints + shift, line.breakpoints - shift):
            assert np.square(y - twins.piecewise_fit(x, y, moved)).sum() > line.residual * (1 - 1e-5)


def test_the_breakpoints_are_a_fixed_point_of_muggeos_regression():
    x, y = bent(0)
    found = fit_breakpoints(x, y, 3).breakpoints
    assert found == pytest.approx([20, 45, 80], abs=1)
    assert np.abs(twins.muggeo_step(x, y, found)).max() < 1e-3


def test_offsets_scales_and_repeated_x_do_no_harm():
    x, y = bent(1)
    x = np.round(x)
    expected = fit_breakpoints(x, y, 3).breakpoints
    assert fit_breakpoints(x + 1.7e9, y * 1e-6 + 5, 3).breakpoints - 1.7e9 == pytest.approx(
        expected, abs=0.01
    )
    assert fit_breakpoints(x, np.ones_like(x), 3).residual == pytest.approx(0)


def test_needless_candidates_drop_out():
    durations, slopes = [30, 12, 57, 100], [1, -2, 0.5, -1]
    path = np.append(0, np.repeat(slopes, durations).cumsum()) + np.random.default_rng(0).normal(0, 0.1, 200)
    pieces = fit_windows(np.array([path, np.zeros(200)]), 40, np.array([1.0, 0.0]))
    assert pieces.bounds.tolist() == [0, 4, 5]
    assert pieces.durations == pytest.approx([*durations, 199], abs=0.2)
    assert pieces.slopes == pytest.approx([*slopes, 0], abs=0.03)


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        ([1, 2, 3], [1, 2], "equally long"),
        ([1, 2], [1, np.nan], "finite"),
        ([1, 1, 2, 2], [1, 2, 3, 4], "need 4"),
    ],
)
def test_bad_input_is_explained(x, y, words):
    with pytest.raises(InputError, match=words):
        fit_breakpoints(x, y, 1)
