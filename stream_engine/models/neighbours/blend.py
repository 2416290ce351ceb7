"""Mixes the experts' votes into one forecast, and learns how far to trust them.

The experts vote on two panels. Each panel's votes are averaged with weights that follow the exponentiated
gradient, and a ridge regression says what each average is worth: on noise, nothing.
"""

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.maths import clip

# MIRRORED expects a window's mirror image to have the opposite outcome, as momentum and reversal do.
# ALIKE expects the same outcome, as a drift does, or a rule about the sizes of returns.
MIRRORED, ALIKE = range(2)

MOST_CERTAIN = 0.99
MOST_TRUST = 1.5  # above 1, since votes are shrunk already
FIXED_SHARE = 1e-3  # keeps an expert that was wrong for long within reach
MOST_DRIFT = 1e-9  # of the weights' sum from 1

PANEL = np.dtype([("trust", "f8"), ("with_outcome", "f8"), ("with_itself", "f8"), ("with_other", "f8")])


@inline
def blend(votes: Array, weights: Array, panels: Array) -> float:
    """The expected sign of the outcome. Each row of `votes` gets its panel's average as its last entry."""
    expected = 0.0
    for panel in range(2):
        votes[panel, -1] = _average(votes[panel], weights[panel])
        expected += panels[panel].trust * votes[panel, -1]
    return clip(expected, MOST_CERTAIN)


@inline
def learn(votes: Array, weights: Array, panels: Array, outcome: int, overlap: float) -> None:
    """`votes` are as `blend` left them before the outcome was known.

    A drift sees the same outcome `overlap` times. A pattern comes and goes, and so sees it less often.
    """
    root = np.sqrt(overlap)
    rate, keep, ridges = 0.05 / root, 1 - 1e-4 / root, (3.0 * root, 3.0 * overlap)
    expected = panels[0].trust * votes[0, -1] + panels[1].trust * votes[1, -1]
    push = rate * (outcome - clip(expected, 1.0))
    for panel in range(2):
        _reweigh(votes[panel], weights[panel], push, rate * FIXED_SHARE)
        own, own_vote, other_vote = panels[panel], votes[panel, -1], votes[1 - panel, -1]
        own.with_outcome = keep * own.with_outcome + own_vote * outcome
        own.with_itself = keep * own.with_itself + own_vote * own_vote
        own.with_other = keep * own.with_other + own_vote * other_vote
        unexplained = own.with_outcome - panels[1 - panel].trust * own.with_other
        own.trust = min(max(unexplained / (own.with_itself + ridges[panel]), 0.0), MOST_TRUST)


@inline
def _average(votes: Array, weights: Array) -> float:
    total = 0.0
    for expert in range(len(weights)):
        total += weights[expert] * votes[expert]
    return total


@inline
def _reweigh(votes: Array, weights: Array, push: float, share: float) -> None:
    """The exponential is taken to first order, about the average vote, which keeps the weights' sum at 1."""
    average, total = _average(votes, weights), 0.0
    for expert in range(len(weights)):
        weight = weights[expert] * (1.0 + push * (votes[expert] - average))
        weights[expert] = weight + share * (1.0 / len(weights) - weight)
        total += weights[expert]
    if abs(total - 1.0) > MOST_DRIFT:  # while a panel is wrong, rounding in the sum grows exponentially
        for expert in range(len(weights)):
            weights[expert] /= total
