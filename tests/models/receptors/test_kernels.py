import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_engine.config.receptors import AlphabetConfig
from stream_engine.estimators.receptors import _store, _vote
from stream_engine.models.receptors.alphabet import blank_alphabet, rules_of
from stream_engine.models.receptors.dtw import UNIT, shape_in
from stream_engine.models.receptors.histograms import blank_memory
from stream_engine.models.receptors.segments import SEGMENTER, unscaled
from stream_engine.models.receptors.windows import cut, scan
from tests.models.receptors import twins

levels = st.integers(0, 256) | st.sampled_from([0, 256])
sequences = st.lists(st.tuples(levels, levels), min_size=1, max_size=16)


def histogram_of(window, alphabet, rules, learning):
    segments = np.array(window, np.int16)
    return scan(segments, np.array([0, len(window)]), alphabet, rules, learning=learning)[0][0]


def segments_of(moves, tolerance):
    segments = np.zeros((len(moves), 2), np.int16)
    return segments[: cut(moves, np.zeros(1, SEGMENTER), tolerance, segments)]


@given(sequences, st.lists(sequences, min_size=1, max_size=4))
def test_one_table_gives_the_distance_from_every_ending_to_every_shape(sequence, shapes):
    config = AlphabetConfig(shortest=1, longest=16, capacity=70)
    alphabet, rules = blank_alphabet(config), rules_of(config)
    columns = [0, 31, 64, 69]
    for column, shape in zip(columns, shapes, strict=False):
        alphabet.shapes[: 2 * len(shape), column] = np.ravel(shape[::-1])
        alphabet.shapes[-1, column] = len(shape)
    histogram_of(sequence, alphabet, rules, learning=False)
    for length in range(1, len(sequence) + 1):
        expected = [twins.dtw(sequence[-length:], shape) for shape in shapes]
        assert rules.distances[length, columns[: len(shapes)]] / UNIT == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("resting", [0, 0.9])
def test_segmenter_agrees_with_its_twin(resting):
    random = np.random.default_rng(1)
    moves = np.concatenate([random.normal(size=1500) * (random.random(1500) >= resting), np.zeros(600)])
    assert segments_of(moves, 1.0).tolist() == twins.segments(moves, 1.0)


def test_a_segment_ends_at_the_turn_not_where_the_turn_shows():
    durations = np.tile([10, 30], 200)
    moves = np.repeat(np.tile([3.0, -1.0], 200), durations)
    shape = unscaled(segments_of(moves, 6.0)[-2:], mean_slope=2, mean_duration=20)
    np.testing.assert_allclose(shape, [[3, 10], [-1, 30]], atol=0.1)


def test_alphabet_agrees_with_its_twin():
    config = AlphabetConfig(capacity=12, forgetting=0.03, radius=0.1001, shortest=2, longest=4, members=3)
    alphabet, rules, twin = blank_alphabet(config), rules_of(config), twins.Gradis(config)
    random, matches = np.random.default_rng(2), 0
    motifs = random.integers(20, 235, (3, 4, 2))
    for _ in range(30):
        motif = motifs[random.integers(3)] + random.integers(-15, 15, (4, 2))
        window = np.concatenate([random.integers(0, 256, (2, 2)), motif]).tolist()
        histogram = histogram_of(window, alphabet, rules, learning=True)
        assert histogram.tolist() == twin.histogram(window).tolist()
        assert alphabet.strengths == pytest.approx([twin.strengths.get(each, 0) for each in range(12)])
        matches += histogram.sum()
    assert matches > 50
    for receptor in twin.strengths:
        assert shape_in(alphabet.shapes, receptor).tolist() == twin.shape(receptor)


@pytest.mark.parametrize("k", [1, 7, 100])
def test_vote_agrees_with_its_twin(k):
    random = np.random.default_rng(k)
    *stored, histogram = random.poisson(0.4, (101, 40)).astype(np.int32)
    outcomes, memory = random.integers(-1, 2, 100), blank_memory(40, 100)
    for place, (counts, outcome) in enumerate(zip(stored, outcomes, strict=True)):
        _store(memory, place, counts, int(outcome))
    p_up = _vote(memory, histogram, k, np.zeros(100, np.int32))
    assert p_up == pytest.approx(twins.vote(np.array(stored), outcomes, histogram, k, 1.0), abs=1e-3)


def test_vote_abstains_on_an_empty_or_unheard_of_histogram():
    memory, scratch = blank_memory(3, 16), np.zeros(16, np.int32)
    _store(memory, 0, np.int32([2, 0, 0]), 1)
    assert _vote(memory, np.int32([1, 0, 0]), 3, scratch) > 0.5
    assert math.isnan(_vote(memory, np.int32([0, 0, 0]), 3, scratch))
    assert math.isnan(_vote(memory, np.int32([0, 1, 0]), 3, scratch))
