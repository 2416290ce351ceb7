"""The same segmenter and alphabet as the live model's, for windows that come whole."""

import numpy as np

from stream_engine.compiled.kernel import Array, kernel
from stream_engine.models.receptors.alphabet import Alphabet, Rules, free_faded, learn, match, push
from stream_engine.models.receptors.segments import close, extend, scaled


@kernel
def cut(moves: Array, segmenter_row: Array, tolerance: float, segments: Array) -> int:
    """Writes one window's scaled segments, and returns their number. The scale carries on from before."""
    segmenter, count = segmenter_row[0], 0
    for move in moves:
        duration = extend(segmenter, move, tolerance)
        if duration:
            segments[count, 0], segments[count, 1] = close(segmenter, duration, tolerance)
            count += 1
    if segmenter.duration:
        segments[count, 0], segments[count, 1] = close(segmenter, segmenter.duration, tolerance)
        count += 1
    return count


@kernel
def scale(slopes: Array, durations: Array, mean_slopes: Array, mean_duration: float, segments: Array) -> None:
    for index in range(len(segments)):
        segments[index, 0], segments[index, 1] = scaled(
            slopes[index], durations[index], mean_slopes[index], mean_duration
        )


def scan(
    segments: Array, bounds: Array, alphabet: Alphabet, rules: Rules, *, learning: bool
) -> tuple[Array, Array]:
    """Each window's histogram, and which receptors died on the way. No subsequence spans two windows."""
    histograms = np.zeros((len(bounds) - 1, len(alphabet.strengths)), np.int32)
    died = np.zeros(len(alphabet.strengths), bool)
    sequence = np.zeros((len(alphabet.shapes) // 2, 2), np.int16)
    _scan(segments, bounds, alphabet, rules, learning, sequence, histograms, died)
    return histograms, died


@kernel
def _scan(
    segments: Array,
    bounds: Array,
    alphabet: Alphabet,
    rules: Rules,
    learning: bool,
    sequence: Array,
    histograms: Array,
    died: Array,
) -> None:
    for window in range(len(histograms)):
        for index in range(bounds[window], bounds[window + 1]):
            push(sequence, segments[index, 0], segments[index, 1])
            length = min(index - bounds[window] + 1, len(sequence))
            if length < rules.shortest:
                continue
            match(alphabet.shapes, sequence, length, rules, histograms[window])
            if learning:
                learn(alphabet, sequence, length, rules)
                while True:
                    dead = free_faded(alphabet, rules)
                    if dead < 0:
                        break
                    histograms[window, dead], died[dead] = 0, True
