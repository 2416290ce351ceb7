"""Hands the scorekeeper forecasts that a test has made up."""

import numpy as np

from stream_engine.config import Config
from stream_engine.evaluation.backtest import Backtest
from stream_engine.evaluation.scorecard import Scorecard
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.market.spread import Spread
from tests.rig import Rig, steps_at


def make_steps(price, p_up, direction=0):
    steps = steps_at(price)
    steps.signals["p_up"], steps.signals["direction"] = p_up, direction
    return steps


def keeper(**settings):
    config = Config(**settings)
    rig = Rig(config, Scorekeeper(config), symbols=2)
    rig.scorecard = Scorecard(config, rig.stage, Backtest(config), Spread(config))
    rig.scorecard.backtest.reserve(2)
    rig.scorecard.spread.reserve(2)
    return rig


def advance(rig, steps, rows=slice(None)):
    rig.advance(steps.part(rows))
    return card_of(rig)


def card_of(rig):
    return rig.scorecard.card(0, 0, {"network": 1.0})


def score(steps, **settings):
    return advance(keeper(**settings), steps)


def prices(returns):
    return 100 * np.exp(1e-4 * np.cumsum(returns, axis=-1))


def persistent(random, count, correlation):
    """Noise of unit variance, each value correlated with the one before."""
    weights = correlation ** np.arange(int(12 / (1 - correlation)))
    return np.convolve(random.normal(size=count), weights / np.linalg.norm(weights))[:count]
