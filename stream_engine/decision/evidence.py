"""An anytime-valid test that forecasts have a lower Brier score than a rival's.

Evidence is the wealth of a gambler who bets on the forecasts at odds that are fair or worse if they are
no better. By Ville's inequality such wealth ever reaches 100 with a chance of at most 1%.
"""

import numpy as np

from stream_engine.compiled.kernel import inline

PROOF = 100.0
CAP = 30.0  # times the proof, so that past glory cannot outlast the skill for long
LEAK = 1 / 2000  # a trial; without it, forecasts that retreat to 0.5 would keep their evidence


@inline
def after_trial(
    evidence: float, trial: int, forecast: float, rival: float, went_up: bool, proof: float
) -> float:
    """The evidence after trial number `trial`, counted from 1. Trials must not overlap."""
    tie = (forecast + rival) / 2  # the chance of up at which both have the same expected score
    payoff = forecast / tie if went_up else (1 - forecast) / (1 - tie)
    stake = _unstaked(trial - 1) - _unstaked(trial)
    return min((evidence + stake) * payoff * (1 - LEAK), CAP * proof)


@inline
def _unstaked(trials: int) -> float:
    """The one unit of wealth is staked bit by bit for ever, so that skill which comes late still counts."""
    return float(1 / (1 + np.log1p(trials / 10)))
