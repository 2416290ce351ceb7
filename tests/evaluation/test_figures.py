import json

import numpy as np
import pytest

from stream_engine.evaluation.scorekeeper import PRIOR_HORIZONS
from tests.evaluation.steps import advance, card_of, keeper, make_steps, persistent, prices, score


def random_steps(count, seed=0):
    random = np.random.default_rng(seed)
    price = prices(np.round(persistent(random, count, 0.3) + 0.05))
    p_up = random.uniform(size=count)
    direction = np.sign(p_up - 0.5) * (abs(p_up - 0.5) > 0.2)
    return make_steps(price, p_up, direction)


def twin(steps, horizon):
    """The scorecard's figures from whole columns."""
    rows = steps.rows
    price, p_up, direction = rows["price"], steps.signals["p_up"], steps.signals["direction"]
    outcome = np.sign(price[horizon:] - price[:-horizon])
    changes = np.sign(np.diff(price, prepend=price[0]))
    last_change = changes[np.maximum.accumulate(np.arange(len(price)) * (changes != 0))][:-horizon]
    scored, called = outcome != 0, (outcome != 0) & (direction[:-horizon] != 0)

    def known(values):
        return np.append(np.zeros(horizon), np.cumsum(values))[: len(values)]

    def skill(p):
        return 1 - np.mean((p - (outcome > 0))[scored] ** 2) / 0.25

    def hit_rate(side):
        return np.mean(((1 + side * outcome) / 2)[called])

    seen = known(scored) + PRIOR_HORIZONS * horizon
    base, going_on = known(outcome) / seen, known(outcome * last_change) / seen

    errors = np.bincount((p_up[:-horizon] * 20).astype(int), (p_up[:-horizon] - (outcome > 0)) * scored)
    figures = {
        "steps": len(price),
        "scored": scored.sum(),
        "skill": skill(p_up[:-horizon]),
        "hit_rate": hit_rate(direction[:-horizon]),
        "coverage": np.mean(direction != 0),
        "calibration_error": abs(errors).sum() / scored.sum(),
    }
    baselines = {
        "base_rate": {"skill": skill((1 + base) / 2), "hit_rate": hit_rate(np.where(base >= 0, 1, -1))},
        "momentum": {
            "skill": skill((1 + going_on.clip(0) * last_change) / 2),
            "hit_rate": hit_rate(last_change),
        },
        "reversal": {
            "skill": skill((1 + going_on.clip(None, 0) * last_change) / 2),
            "hit_rate": hit_rate(-last_change),
        },
    }
    return figures, baselines


@pytest.mark.parametrize("horizon", [1, 2, 10, 100])
def test_figures_agree_with_a_plain_twin(horizon):
    steps = random_steps(30_000)
    card = score(steps, horizon=horizon)
    figures, baselines = twin(steps, horizon)
    assert {name: card[name] for name in figures} == pytest.approx(figures, abs=1e-6)
    for name, rule in baselines.items():
        assert card["baselines"][name] == pytest.approx(rule, abs=1e-6)


def test_batch_cuts_and_other_symbols_change_nothing():
    steps, other = random_steps(9_000), random_steps(9_000, seed=1)
    other.rows["slot"] = 1
    scorekeeper = keeper()
    for rows in np.array_split(np.arange(9_000), [1, 2, 11, 2_560, 2_561, 7_000]):
        advance(scorekeeper, other, rows)
        advance(scorekeeper, steps, rows)
    assert card_of(scorekeeper) == score(steps)


@pytest.mark.parametrize("price", [[], [5.0], [5.0] * 999, [1e-150, 1e150] * 999], ids=len)
def test_a_card_opens_with_its_verdict_and_is_plain_json(price):
    card = score(make_steps(np.array(price), 0.9, 1), horizon=1)
    assert next(iter(card.items())) == ("verdict", "no edge")
    assert json.loads(json.dumps(card, allow_nan=False)) == card
