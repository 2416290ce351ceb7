import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_engine.research.generated import generate
from stream_engine.research.grasc import classify
from stream_engine.research.study import EDGE, NO_EDGE, fitness_of, study
from stream_engine.research.tracked import tracked_prices
from tests.support import run_command

QUICK = {"population": 4, "generations": 2}


def walk(seed, count=20_000):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 1e-3, count).cumsum())


def test_synth_then_study_finds_the_patterns(tmp_path):
    ticks, calls, page = (tmp_path / name for name in ("ticks.csv", "calls.csv", "study.html"))
    assert "--window 400" in run_command("synth", "--out", ticks, "--seed", 5).stderr
    done = run_command(
        "study", ticks, "--window", 400, "--generations", 1, "--out", calls, "--plot", page, "--json"
    )
    assert done.returncode == 0, done.stderr
    summary, rows = json.loads(done.stdout), pd.read_csv(calls)
    called = rows[(rows.window % 2 == 0) & (rows.direction != 0)]
    assert rows.window.tolist() == list(range(299, 399))
    assert len(called) >= 35 and (called.direction == called.actual).mean() >= 0.95
    assert summary["verdict"] == EDGE
    expected = binomtest(int((rows.direction == rows.actual).sum()), int((rows.direction != 0).sum()))
    assert summary["accuracy"] == pytest.approx(expected.statistic)
    assert summary["accuracy_interval"] == pytest.approx(expected.proportion_ci())
    assert "Segmentation and alphabet" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_gets_no_claim(seed):
    summary = study(walk(seed), 100, **QUICK).summary()
    assert summary["verdict"] == NO_EDGE


def test_the_test_set_takes_no_part_in_the_search_and_no_call_looks_ahead():
    prices = walk(0)
    changed = np.concatenate([prices[:17_000], walk(1, 3000) * 5])
    one, other = study(prices, 100, **QUICK), study(changed, 100, **QUICK)
    assert (one.parameters, one.fitness) == (other.parameters, other.fitness)
    before = one.windows < 170
    assert one.directions[before].any()
    assert one.directions[before].tolist() == other.directions[before].tolist()


def test_a_label_is_the_next_windows_close_against_its_open_and_level_is_down():
    prices = np.round(walk(2))
    result = study(prices, 100, **QUICK)
    moves = prices[(result.windows + 2) * 100 - 1] - prices[(result.windows + 1) * 100]
    assert (moves == 0).any()
    assert result.actual.tolist() == np.where(moves > 0, 1, -1).tolist()


def test_rejecting_windows_cannot_win():
    labels = np.array([1, 1, 1, 1, 1, 1, -1, -1])
    assert fitness_of(np.array([1, 0, 0, 0, 0, 0, 0, -1]), labels, 0.45) < 0
    assert fitness_of(np.ones(8), labels, 0.45) == 0.5
    assert fitness_of(np.array([1, 1, 1, -1, 0, 0, -1, 0]), labels, 0.45) == 0.875


def test_empty_histograms_neither_vote_nor_get_a_call():
    known = np.array([[0, 0, 0], [0, 0, 0], [3, 0, 0], [1, 1, 0], [0, 5, 0]])
    new = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 0]])
    assert classify(known, np.array([-1, -1, 1, 1, -1]), new, 3).tolist() == [1, 0, 0, 0]


def test_a_frame_gives_the_tracked_prices_of_one_symbol():
    frame = pd.DataFrame({"symbol": ["A", "B", "A"], "ts": [1.6e9] * 3, "bid": [1, 5, 3], "ask": [2, 6, 4]})
    assert tracked_prices(frame_batches(frame), only="A").tolist() == [1.5, 3.5]
    with pytest.raises(InputError, match="several symbols"):
        study(frame, 100)
    with pytest.raises(InputError, match="no tick of 'C'"):
        tracked_prices(frame_batches(frame), only="C")


@pytest.mark.parametrize(
    ("prices", "settings", "words"),
    [
        (walk(0, 1000), {"window": 100}, "give 4,100 steps"),
        (np.arange(1.0, 9000), {"window": 100}, "both classes"),
        (np.ones(9000), {"window": 100}, "both classes"),
        (walk(0), {"window": 5}, "use 16 or more"),
        (walk(0), {"window": 100, "min_coverage": 2}, "min_coverage"),
        (-walk(0), {"window": 100}, "positive"),
    ],
)
def test_bad_input_says_what_is_needed(prices, settings, words):
    with pytest.raises(InputError, match=words):
        study(prices, **settings)


@pytest.mark.parametrize(("eta", "window"), [(0.1, 2800), (0.7, 400), (1, 280)])
def test_every_generated_drift_goes_its_classs_way(eta, window):
    prices, classes, length = generate(eta=eta, pairs=100, noise=0.3)
    drifts = prices.reshape(200, window)[1::2]
    assert length == window and classes.sum() == 0
    assert np.sign(drifts[:, -1] - drifts[:, 0]).tolist() == classes.tolist()


def test_mu_is_the_share_of_altered_instances():
    def unaltered(mu):
        prices, _, window = generate(mu=mu, noise=0, patterns=1, per_window=1, eta=0.5, pairs=400)
        moves = np.diff(np.log(prices.reshape(-1, window)[::2])).round(12)
        slopes = [set(row) for row in moves.tolist()]
        values, counts = np.unique(np.concatenate([list(each) for each in slopes]), return_counts=True)
        planted = set(values[counts > 50])
        return np.mean([len(each & planted) for each in slopes]) - len(planted) / 2

    # Deleting or replacing, two alterations in three, removes one of the pattern's slopes.
    assert unaltered(0) == 0
    assert unaltered(0.6) == pytest.approx(-0.4, abs=0.08)
