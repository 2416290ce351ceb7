"""Each stage's kernel against a slow, obvious twin, on the same steps."""

import numpy as np
import pandas as pd
import pytest

from stream_connectors.files.frames import frame_batches
from stream_engine import Config, Engine
from stream_engine.decision import evidence, magnitude, mixer
from stream_engine.engine.chain import PIECE
from stream_engine.market.inputs import inputs_of
from stream_engine.records.signals import NO_SKILL, OPINIONS, WARMING_UP
from tests.series import autocorrelated, market, walk

HORIZON = 3


def steps_of(ticks):
    """Each step's record, with its signal, its inputs and the lesson that came with it."""
    (batch,) = frame_batches(ticks)
    engine, parts = Engine(horizon=HORIZON), []
    for start in range(0, len(ticks), PIECE):
        signals = engine.process(batch.take(slice(start, start + PIECE))).rows
        piece, count = engine._chain._workers[0].piece, len(signals)
        steps = piece.steps[:count]
        taught, lessons = steps["end_lesson"] > steps["first_lesson"], piece.lessons[steps["first_lesson"]]
        columns = {name: records[name] for records in (steps, signals) for name in records.dtype.names}
        columns |= {name: lessons[name] * taught for name in ("outcome", "bps", "teaches", "study_weight")}
        columns["studied"] = taught & (lessons["study"] >= 0)
        columns |= {"inputs": piece.inputs[:count], "past_inputs": piece.past_inputs[steps["first_lesson"]]}
        parts.append({name: column.copy() for name, column in columns.items()})
    kind = [(name, column.dtype, column.shape[1:]) for name, column in parts[0].items()]
    return np.concatenate([np.rec.fromarrays(list(part.values()), kind) for part in parts])


@pytest.fixture(scope="module")
def rows():
    return steps_of(market(3000))


def running(values, rates, start=0.0):
    """An average that moves towards each value at its rate."""
    averages = []
    for value, rate in zip(*np.broadcast_arrays(values, rates), strict=True):
        averages.append(start := start + rate * (value - start))
    return np.array(averages)


def settling(values, memory, where=None):
    where = np.ones(len(values), bool) if where is None else where
    return running(np.nan_to_num(values), where / np.clip(np.cumsum(where), 1, memory))


def before(values, steps=1):
    return np.r_[np.zeros((steps, *values.shape[1:])), values[:-steps]]


def test_moves_and_outcomes(rows):
    moves = np.diff(np.log(rows["price"]), prepend=np.log(rows["price"][0]))
    moves[np.abs(moves) < 1e-12] = 0
    moved = moves != 0
    np.testing.assert_allclose(rows["move"], moves, atol=1e-14)
    np.testing.assert_allclose(rows["usual_move"], settling(np.abs(moves), 256, moved), atol=1e-12)
    variance = settling(moves**2, 256, moved) * np.maximum(settling(moved, 1024), 1e-3)
    np.testing.assert_allclose(rows["volatility"], np.sqrt(variance), atol=1e-12)
    gaps = np.diff(rows["ts"]).astype(float)
    np.testing.assert_allclose(rows["gap"][1:], gaps / settling(gaps, 1024))

    bps = 1e4 * (rows["price"][HORIZON:] / rows["price"][:-HORIZON] - 1)
    np.testing.assert_allclose(rows["bps"][HORIZON:], bps, atol=1e-5)
    assert (rows["outcome"][HORIZON:] == np.sign(bps.round(6))).all()
    assert (rows["teaches"] == (rows["seq"] > HORIZON)).all()


def plain_features(rows, returns):
    move, volatility, usual, gap = (rows[name] for name in ("move", "volatility", "usual_move", "gap"))
    size = rows["volume"].astype(float)

    def squash(value, scale):
        return np.where(np.abs(value) > 1e-12, value / np.hypot(value, scale + 1e-300), 0)

    def balance(left, right):
        return (left - right) / np.maximum(left + right, 1e-300)

    def distance(rates):  # of the price from its moving average
        return np.cumsum(move) - running(np.cumsum(move), rates)

    last = np.sign(pd.Series(move).where(move != 0).ffill().fillna(0).to_numpy())
    age = pd.Series(np.where(move != 0, 0, gap)).groupby(np.cumsum(move != 0)).cumsum().to_numpy()
    usual_size = settling(size, 500, size > 0)
    relative_size = np.sqrt(size) / np.maximum(settling(np.sqrt(size), 500, size > 0), 1e-300)
    spread = np.nan_to_num((rows["ask"] - rows["bid"]) / rows["price"])
    stretch = squash(spread - settling(spread, 50, rows["bid"] > 0), usual)
    change = pd.Series(last * squash(spread - before(spread), usual)).where(move != 0).ffill().fillna(0)
    twin = {
        "return": squash(returns, 1),
        "previous_return": before(squash(returns, 1)),
        "volume_trend": squash(distance(size / (size + 20 * usual_size + 1e-300)), volatility * 10**0.5),
        "signed_volume": squash(running(rows["side"] * np.minimum(relative_size, 5), 1 / 3), 0.5),
        "basket_return": 0,
        "last_move": last,
        "last_move_by_age": last * balance(np.sqrt(age + 0.1), 1),
        "last_move_by_gap": last * balance(np.sqrt(gap + 0.01), 1.01**0.5),
        "last_move_by_size": last * balance(relative_size**2, 1) * (size > 0),
        "flow": running(rows["side"], 1 / 20),
        "imbalance": rows["imbalance"],
        "imbalance_change": rows["imbalance"] - running(rows["imbalance"], 1 / 20),
        "last_move_by_spread": last * stretch,
        "spread_change": change,
        "constant": 0.3,
    }
    for span in (2, 4, 16, 128):
        twin[f"trend_{span}"] = squash(distance(1 / span), volatility * (span / 2) ** 0.5)
    twin["trend_by_spread"] = twin["trend_16"] * stretch
    for name, span in (("fast", 0.3), ("slow", 3)):
        lagging = running(before(np.cumsum(move)), gap / (gap + span))
        twin[f"clock_trend_{name}"] = squash(np.cumsum(move) - lagging, volatility * (1 + span) ** 0.5)
    for span in (2, 8, 32, 128):
        high, low, places = 0, 0, []
        for price, margin in zip(np.cumsum(move), 0.05 * usual, strict=True):
            high, low = (edge + (price - edge) * 0.5 / span for edge in (max(high, price), min(low, price)))
            places.append(balance(price - low + margin, high - price + margin))
        twin[f"range_{span}"] = places
    return pd.DataFrame(twin)


def test_features(rows):
    twin = plain_features(rows, rows["move"] / np.maximum(rows["volatility"], 1e-300))
    names = [each.name for each in inputs_of(Config())]
    for name in twin:
        column = names.index(name)
        np.testing.assert_allclose(rows["inputs"][200:, column], twin[name][200:], atol=1e-4, err_msg=name)
    studied = np.flatnonzero(rows["studied"])
    assert (rows["past_inputs"][studied] == rows["inputs"][studied - HORIZON]).all()
    assert rows["studied"][HORIZON:2000].all()
    assert rows["studied"][2100:].mean() == pytest.approx(1.2 / HORIZON**0.5, abs=0.01)


def test_mixer(rows):
    opinions = np.nan_to_num(np.column_stack([rows[name] for name in OPINIONS]), nan=0.5)
    log_odds, worth = np.log(opinions / (1 - opinions)), HORIZON**-0.85
    log_odds = np.c_[log_odds, rows["conditions"] * log_odds[:, [1]]]
    prior, first_trust = np.array([0.04, 0.025, 0.04, 0.15, 0.15, 0.15]), np.array(mixer.FIRST_TRUST)
    weights, covariance, trust = np.eye(6)[1], np.diag(prior), first_trust
    experts, p_up = [], []
    for t, outcome in enumerate(rows["outcome"]):
        if outcome:
            x, up = log_odds[t - HORIZON], outcome > 0
            chance, share = 1 / (1 + np.exp(-weights @ x)), rows["study_weight"][t] * rows["studied"][t]
            precision = np.linalg.inv(covariance) + share * chance * (1 - chance) * np.outer(x, x)
            covariance = np.linalg.inv(precision)
            weights = weights + covariance @ x * share * (up - chance)
            covariance += np.diag((np.diag(covariance) < prior - 1e-12) * share * mixer.STACK_DRIFT * prior)
            trust = trust / np.polyval([1 / 6, 1 / 2, 1, 1], 2 * worth * (experts[t - HORIZON] - up) ** 2)
            trust = trust / trust.sum()
            trust += worth * mixer.SWITCH_RATE * (first_trust - trust)
        experts.append(np.array([0.5, rows["p_network"][t], 1 / (1 + np.exp(-weights @ log_odds[t]))]))
        p_up.append(trust @ experts[t])
    np.testing.assert_allclose(rows["p_up"], p_up, atol=1e-4)


def test_magnitude(rows):
    rows = rows[: int(magnitude.MEMORY) * HORIZON]  # until then each average is a plain mean
    edge, unit = 2 * rows["p_up"] - 1, 1e4 * rows["usual_move"]
    busy = np.minimum(np.sqrt(running(rows["move"] != 0, 1 / 16)) * 8, 7).astype(int)
    cells = busy * 6 + ((1 - np.sqrt(1 - np.abs(edge))) * 6).astype(int)
    bps = rows["bps"][HORIZON:]
    sizes = np.divide(np.abs(bps), unit[:-HORIZON], out=np.zeros(len(bps)), where=unit[:-HORIZON] > 0)
    prior, agreement, boldness = magnitude.CELL_PRIOR * HORIZON, 0, 0

    def shrunk(values, towards, weight):
        return (values.sum() + towards * weight) / (len(values) + weight)

    def size_for(cell, known):
        sized = sizes[:known] > 0
        overall = sizes[:known][sized].mean() if sized.any() else 0
        return shrunk(sizes[:known][sized & (cells[:known] == cell)], overall, prior)

    for t, step in enumerate(rows):
        known = max(t + 1 - HORIZON, 0)
        if known and (size := size_for(cells[known - 1], known - 1)):
            lean, kept = (edge * rows["p_move"])[known - 1], 1 - 1 / (magnitude.SLOPE_MEMORY * HORIZON)
            agreement = kept * agreement + lean * step["outcome"] * sizes[known - 1] / size / HORIZON
            boldness = kept * boldness + lean**2 / HORIZON
        moved = bps[:known] != 0
        p_move = shrunk(moved[cells[:known] == cells[t]], shrunk(moved, 0.5, HORIZON), prior)
        slope = (agreement + magnitude.SLOPE_PRIOR) / (boldness + magnitude.SLOPE_PRIOR)
        assert step["p_move"] == pytest.approx(p_move)
        expected = slope * edge[t] * p_move * size_for(cells[t], known) * unit[t]
        assert step["expected_bps"] == pytest.approx(expected, rel=1e-4, abs=1e-9)


def test_gate():
    rows = steps_of(walk(np.r_[autocorrelated(2000), autocorrelated(1500, 0)]))
    wealth, trials, ups, proven = np.zeros(2), 0, 0, []
    settled, seq = set(), 1
    while seq < len(rows):
        slips = seq > 32 * HORIZON and seq * (5**0.5 - 1) / 2 % 1 < 1 / 8
        seq += 1 if slips else HORIZON
        settled |= set() if slips else {seq - 1}
    for t, outcome in enumerate(rows["outcome"]):
        if t in settled and outcome:
            forecast, rivals = rows["p_up"][t - HORIZON], np.array([0.5, (ups + 1) / (trials + 2)])
            chances = np.array([[forecast] * 2, (forecast + rivals) / 2])
            ours, fair = chances if outcome > 0 else 1 - chances
            stake = -np.diff(1 / (1 + np.log1p(np.array([trials, trials + 1]) / 10)))
            wealth = np.minimum((wealth + stake) * ours / fair * (1 - evidence.LEAK), evidence.CAP * 100)
            trials, ups = trials + 1, ups + (outcome > 0)
        proven.append(trials >= 30 and wealth.min() >= 100)
    assert 0.2 < np.mean(proven) < 0.8
    assert (~np.isin(rows["reason"], [WARMING_UP, NO_SKILL]) == proven).all()
