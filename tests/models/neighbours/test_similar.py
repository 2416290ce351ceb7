import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.papers import matching
from stream_connectors.errors import InputError
from stream_engine import select_similar
from tests.models.neighbours import twins

SIZES = {
    "nearest": ("k", 7),
    "kernel": ("radius", 0.3),
    "correlation": ("rho", 0.13),
    "histogram": ("edges", [1.0]),
}


@pytest.mark.parametrize("method", SIZES)
@given(st.integers(0, 60), st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_agrees_with_the_twin(method, periods, assets, window, on_a_grid):
    relatives = np.random.default_rng(periods).normal(1, 0.1, (periods, assets))
    if on_a_grid:  # ties, flat windows and values on an edge
        relatives = (8 * relatives).round() / 8
    name, size = SIZES[method]
    selected = select_similar(relatives, window, method, **{name: size})
    assert selected.tolist() == twins.select_similar(relatives, window, method, size)


def test_a_flat_window_matches_nothing_and_a_copy_has_correlation_one():
    assert not len(select_similar([1.1] * 20, 3, "correlation", rho=-1))
    series = [1.01, 0.97, 1.003, 1.1, 1.1, 1.1, 1.01, 0.97, 1.003]
    assert select_similar(series, 3, "correlation", rho=1).tolist() == [3]
    assert 6 not in select_similar(series, 3, "correlation", rho=-1)


def test_takes_frames_and_any_layout():
    relatives = np.random.default_rng(0).normal(1, 0.1, (50, 3))
    expected = select_similar(relatives, 2, k=5).tolist()
    for same in pd.DataFrame(relatives), relatives.tolist(), np.asfortranarray(relatives):
        assert select_similar(same, np.int64(2), k=5.0).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "closest"}, "the methods are"),
        ({"k": None}, "needs k="),
        ({"radius": 1}, "no other size"),
        ({"k": 2.5}, "whole number"),
        ({"window": 0}, "window must be"),
        ({"method": "correlation", "k": None, "rho": 2}, "from -1 to 1"),
        ({"method": "histogram", "k": None, "edges": [[1], [2]]}, "one list"),
        ({"relatives": [[1, 1], [1, np.nan]]}, "row 1, column 1"),
        ({"relatives": [["up"]]}, "numbers only"),
        ({"relatives": np.ones((2, 2, 2))}, "periods × assets"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        select_similar(**{"relatives": np.ones((9, 2)), "window": 2, "k": 3} | arguments)


def test_wealth_on_djia_matches_the_reference(data):
    wealth = matching.final_wealth(matching.read_relatives(data, "djia"), "correlation")
    assert wealth == pytest.approx(matching.REFERENCE["correlation"]["djia"], rel=0.01)
