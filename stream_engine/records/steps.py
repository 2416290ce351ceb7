"""What the stages hand one another: a batch of steps, each stage filling in its own fields."""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array

REASONS = ("call", "warming_up", "no_skill", "low_confidence", "below_cost")
CALL, WARMING_UP, NO_SKILL, LOW_CONFIDENCE, BELOW_COST = range(5)

OPINIONS = ("receptors", "network", "neighbours", "extra")

LEVEL = 1e-12  # a smaller relative move is no move
FEATURE_COUNT = 24

STEP = np.dtype(
    [
        # Bars.
        ("slot", "i8"),  # the symbol's place in every stage's arrays
        ("seq", "i8"),
        ("ts", "i8"),
        ("price", "f8"),
        ("bid", "f8"),  # both NaN unless the price is their mid
        ("ask", "f8"),
        ("imbalance", "f4"),  # of the queues, from -1 (all on the ask) to 1
        ("volume", "f4"),
        ("trade_price", "f8"),  # the step's last trade; NaN if it had none
        ("side", "i1"),  # the takers', on balance
        ("members", "i1"),  # of the symbol's basket, itself included
        # Moves. A pause, a split or an absurd print is a break.
        ("move", "f8"),  # log return since the last step; 0 at a break
        ("usual_move", "f8"),  # running mean size of the moves that are not level
        ("volatility", "f8"),  # running root mean square of `move`; 0 until the price has moved
        ("gap", "f8"),  # time since the last step, as a multiple of the symbol's usual spacing
        ("unbroken", "i8"),  # steps since the last break
        # Outcomes: what the step `horizon` steps ago turned out to be.
        ("teaches", "?"),  # false while there is none, or a break lies between
        ("outcome", "i1"),  # 1 up, -1 down, 0 level or not teaching
        ("outcome_bps", "f4"),
        ("head_start", "f4"),  # log odds of up from a shorter horizon, which the network corrects
        ("past_head_start", "f4"),
        # Models: each one's p_up, NaN where it abstains.
        *[(f"p_{name}", "f8") for name in OPINIONS],
        # Decision.
        ("p_up", "f8"),
        ("p_move", "f8"),
        ("expected_bps", "f8"),
        ("direction", "i1"),
        ("reason", "i1"),
    ],
    align=True,
)


class Steps(NamedTuple):
    """Steps of any mix of symbols, each symbol's in order. All arrays have one row a step."""

    rows: Array  # STEP
    returns: Array  # float32 × basket width, in volatilities: own `move` first, then the other members'
    features: Array  # float32 × FEATURE_COUNT, each within about ±1
    past_features: Array  # those of the step whose outcome this row carries

    def first(self, count: int) -> "Steps":
        rows, returns, features, past_features = self
        return Steps(rows[:count], returns[:count], features[:count], past_features[:count])


def blank_steps(count: int, basket_width: int = 1) -> Steps:
    return Steps(
        np.zeros(count, STEP),
        np.zeros((count, basket_width), np.float32),
        np.zeros((count, FEATURE_COUNT), np.float32),
        np.zeros((count, FEATURE_COUNT), np.float32),
    )


def outcome_weight(horizon: int) -> float:
    """An outcome in samples. Overlap makes it 1/horizon for slow features, and more for quick ones."""
    return float(horizon**-0.85)
