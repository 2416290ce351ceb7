import numpy as np
import pytest

from stream_engine.report.thinning import POINT, SPAN, Pool, add_up_spans, keep_every_nth, keep_extremes

MOST, LENGTHS = 1000, (50_000, 9000, 40)


def filled(dtype, thin, **columns):
    """A pool that has had three series in turn, in many batches, and all the rows that it had."""
    rows = np.zeros(sum(LENGTHS), dtype)
    rows["series"] = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], LENGTHS))
    for series, length in enumerate(LENGTHS):
        for name, make in columns.items():
            rows[name][rows["series"] == series] = make(length)
    pool = Pool(dtype, thin, MOST)
    pool.reserve(3)
    for batch in np.array_split(rows, 100):
        pool.add(batch)
        assert len(pool) <= 2 * MOST
    assert MOST / 3 < pool.shrink(MOST) <= MOST
    assert pool.levels[0] > pool.levels[1] > pool.levels[2] == 0
    return [(kept, rows[rows["series"] == it], pool.levels[it]) for it, kept in enumerate(pool.by_series())]


def walk(length):
    return np.random.default_rng(length).normal(size=length).cumsum()


def test_a_line_keeps_its_ends_and_the_extremes_of_each_run():
    for kept, whole, level in filled(POINT, keep_extremes, number=np.arange, value=walk):
        runs = np.split(whole, np.arange(1 << level, len(whole), 1 << level))
        extremes = {run["number"][pick(run["value"])] for run in runs for pick in (np.argmin, np.argmax)}
        assert kept.tolist() == whole[sorted({0, len(whole) - 1, *extremes})].tolist()


def test_a_level_stretch_takes_no_room():
    points = np.zeros(7, POINT)
    points["number"], points["value"] = range(7), [1, 1, 2, 2, 1, 1, 1]
    assert keep_extremes(points, np.zeros(1, np.int64))["number"].tolist() == [0, 2, 4, 6]


def test_rows_are_kept_at_even_steps():
    for kept, whole, level in filled(POINT, keep_every_nth, number=np.arange):
        assert kept.tolist() == whole[:: 1 << level].tolist()


def test_spans_count_the_steps_of_their_own_time():
    columns = {"ms": lambda n: 7 * np.arange(n), "steps": np.ones, "ups": lambda n: walk(n) > 0}
    for kept, whole, level in filled(SPAN, add_up_spans, **columns):
        starts = np.searchsorted(whole["ms"], kept["ms"])
        assert (whole["ms"][starts] - kept["ms"] < 1 << level).all()
        for name in "steps", "ups":
            assert kept[name].tolist() == np.add.reduceat(whole[name], starts).tolist()


@pytest.mark.parametrize("thin", [keep_extremes, keep_every_nth])
def test_more_series_than_room_keep_a_few_rows_each(thin):
    points = np.zeros(50 * 100, POINT)
    points["number"], points["series"] = np.divmod(np.arange(len(points)), 50)
    points["value"] = walk(len(points))
    pool = Pool(POINT, thin, 10)
    pool.reserve(50)
    pool.add(points)
    assert all(2 <= len(rows) <= 8 for rows in pool.by_series())
