import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_connectors.errors import InputError
from stream_engine.research.genetic import Choice, Integer, Real, search

SPACE = {"rate": Real(1e-4, 1, log=True), "count": Integer(1, 50), "kind": Choice(["a", "b", "c"])}


def closeness(values):
    return -abs(math.log10(values["rate"]) + 3) - abs(values["count"] - 37) / 10 - (values["kind"] != "c")


def test_finds_the_peak():
    winner = search(closeness, SPACE, population=16, generations=20)
    assert winner.values == {"rate": pytest.approx(1e-3, rel=0.3), "count": 37, "kind": "c"}
    assert winner.fitness == closeness(winner.values)


def test_result_depends_on_the_seed_and_not_on_the_map():
    def run(**options):
        return search(closeness, SPACE, population=6, generations=4, **options)

    with ThreadPoolExecutor(3) as executor:
        assert run(seed=5) == run(seed=5, map=executor.map) != run(seed=6)


def test_start_wins_ties_even_from_outside_the_bounds():
    start = {"rate": 0.123456, "count": 99, "kind": "b"}
    assert search(lambda _: 1.0, SPACE, population=4, generations=3, start=start).values == start


def test_unfit_candidates_never_win():
    def only_a(values):
        return closeness(values) if values["kind"] == "a" else math.nan

    assert search(only_a, SPACE, population=8, generations=5).values["kind"] == "a"
    assert search(lambda _: math.nan, SPACE, population=4, generations=2).fitness == -math.inf


def test_each_candidate_is_scored_once_and_progress_runs_to_the_end():
    asked, reports = [], []
    winner = search(
        lambda values: asked.append(values["n"]) or values["n"],
        {"n": Integer(1, 3)},
        population=8,
        generations=4,
        progress=lambda *report: reports.append(report),
    )
    assert (sorted(asked), winner.tried) == ([1, 2, 3], 3)
    assert reports == sorted(reports) and reports[-1] == (32, 32, 3)


@pytest.mark.parametrize("parameter", [Integer(2, 9), Integer(2, 9, log=True), Choice(range(2, 10))])
def test_genes_reach_every_value(parameter):
    assert [parameter.value(parameter.gene(value)) for value in range(2, 10)] == list(range(2, 10))
    assert (parameter.value(0.0), parameter.value(1.0)) == (2, 9)


def test_a_population_of_one_is_refused():
    with pytest.raises(InputError, match="population of 2"):
        search(closeness, SPACE, population=1, generations=3)


def test_stops_once_a_candidate_is_good_enough():
    assert search(closeness, SPACE, population=6, generations=50, enough=-100).tried == 6
