import json
import pickle
import tomllib
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch, blank_ticks
from stream_engine import Config, Engine
from stream_engine.research import tuning, tuning_output
from tests.support import run_command

# Settings under which no model can learn.
CRIPPLED = {
    "receptors": {"tolerance": 100},
    "network": {"ridge": 1e9},
    "neighbours": {"shrinkage": 10_000},
}


class Pickling(Executor):
    """Hands work over as a cluster would."""

    def map(self, function, arguments):
        return [pickle.loads(pickle.dumps(function))(argument) for argument in arguments]


def walk(count, momentum=0.0, seed=0, symbols=("A",)):
    noise = np.random.default_rng(seed).standard_normal(count)
    rows = blank_ticks(count)
    rows["ts"] = 1_700_000_000 * 10**9 + np.arange(count) * 10**9
    rows["price"] = 100 * np.exp(1e-4 * np.cumsum(noise + momentum * np.roll(noise, 1)))
    rows["symbol"] = np.arange(count) * len(symbols) // count
    return TickBatch(symbols, rows)


def tune(ticks, executor=None, settings=None, **options):
    start = Config.build({"horizon": 1} | (settings or {}))
    return tuning.tune(
        [ticks], start, executor or Pickling(), **{"population": 5, "generations": 2} | options
    )


def test_mends_bad_settings_and_writes_them():
    result = tune(walk(4000, momentum=0.8), settings=CRIPPLED)
    assert result.is_better and result.gain.value > 0.1
    written = tomllib.loads(tuning_output.settings_file(result, {}))
    assert Config.build(written) == result.winner.config != result.start.config


@pytest.mark.parametrize("seed", range(3))
def test_claims_nothing_on_a_random_walk(seed):
    result = tune(walk(3000, seed=seed))
    assert not result.is_better and not result.has_skill
    assert "no better" in tuning_output.verdict(result)
    assert Config.build(tomllib.loads(tuning_output.settings_file(result, {}))) == result.start.config


def test_depends_on_the_seed_and_not_on_the_workers():
    ticks = walk(2000, momentum=0.5)
    with ThreadPoolExecutor(3) as threads:
        assert tune(ticks, seed=1) == tune(ticks, threads, seed=1) != tune(ticks, seed=2)


def test_the_search_never_sees_the_held_out_part():
    ticks, altered = walk(2000, momentum=0.5), walk(2000, momentum=0.5)
    altered.rows["price"][1400:] = walk(2000, seed=9).rows["price"][1400:]
    first, second = tune(ticks).winner, tune(altered).winner
    assert (first.values, first.searched_skill) == (second.values, second.searched_skill)
    assert first.held_out_skill != second.held_out_skill


def test_held_out_skill_is_that_of_an_unbroken_replay():
    ticks = walk(4000, momentum=0.5, symbols=("A", "B"))
    winner = tune(ticks, settings={"horizon": 3}).winner
    late = Engine(winner.config).process(ticks).rows.reshape(2, 2000)[:, 1400 - 3 :]
    went_up = late["price"][:, 3:] > late["price"][:, :-3]
    assert winner.held_out_skill.value == pytest.approx(
        1 - 4 * np.mean((late["p_up"][:, :-3] - went_up) ** 2)
    )


def test_a_basket_is_cut_at_one_place():
    ticks = walk(100, symbols=("A", "B"))
    _, *late = tuning.split([ticks], Config(basket=("A", "B")), holdout=0.25)
    assert [ts for (block,) in late for ts in block.rows["ts"].tolist()] == ticks.rows["ts"][75:].tolist()


@pytest.mark.parametrize("name", tuning.SPACE)
def test_every_searched_range_is_valid(name):
    ends = [tuning.with_values(Config(), {name: tuning.SPACE[name].value(gene)}) for gene in (0.0, 1.0)]
    assert ends[0] != ends[1]


@pytest.mark.parametrize(("count", "horizon"), [(0, 1), (3, 10), (200, 1), (3000, 100)])
def test_too_little_data_is_refused(count, horizon):
    ticks = TickBatch(["A"], walk(3000).rows[:count])
    with pytest.raises(InputError, match="too little data"):
        tune(ticks, settings={"horizon": horizon})


def test_command_keeps_the_other_settings_and_never_its_input(tmp_path):
    ticks, start, out = tmp_path / "ticks.csv", tmp_path / "start.toml", tmp_path / "tuned.toml"
    rows = walk(2000).rows[["ts", "price"]].tolist()
    ticks.write_text("ts,price\n" + "".join(f"{ts},{price}\n" for ts, price in rows))
    start.write_text('cost_bps = 2.0\n[service]\nname = "desk"\n')
    small = "--population", 2, "--generations", 1, "--horizon", 2, "--config", start

    done = run_command("tune", ticks, "--out", out, "--json", *small)
    assert json.loads(done.stdout)["better"] is False, done.stderr
    assert tomllib.loads(out.read_text()) == {
        "horizon": 2,
        "bar": "tick",
        "cost_bps": 2,
        "service": {"name": "desk"},
    }

    refused = run_command("tune", ticks, "--out", start, *small)
    assert refused.returncode == 2 and "also an input" in refused.stderr
