"""Hands the scorekeeper forecasts that a test has made up."""

import numpy as np

from stream_engine.config import Config
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.records.steps import LEVEL, blank_steps


def make_steps(price, p_up, direction=0, spread=np.nan):
    steps = blank_steps(len(price))
    rows = steps.rows
    rows["seq"] = np.arange(1, len(price) + 1)
    rows["price"], rows["p_up"], rows["direction"], rows["teaches"] = price, p_up, direction, True
    rows["bid"], rows["ask"] = price - spread / 2, price + spread / 2
    moves = np.diff(np.log(price))
    rows["move"][1:] = np.where(abs(moves) < LEVEL, 0, moves)
    return steps


def keeper(**settings):
    scorekeeper = Scorekeeper(Config(**settings))
    scorekeeper.reserve(2)
    return scorekeeper


def advance(scorekeeper, steps, rows=slice(None)):
    scorekeeper.advance(steps._replace(rows=np.ascontiguousarray(steps.rows[rows])))
    return card_of(scorekeeper)


def card_of(scorekeeper):
    return scorekeeper.card(0, lambda slot: {"network": 1.0})


def score(steps, **settings):
    return advance(keeper(**settings), steps)


def prices(returns):
    return 100 * np.exp(1e-4 * np.cumsum(returns, axis=-1))


def persistent(random, count, correlation):
    """Noise of unit variance, each value correlated with the one before."""
    weights = correlation ** np.arange(int(12 / (1 - correlation)))
    return np.convolve(random.normal(size=count), weights / np.linalg.norm(weights))[:count]
