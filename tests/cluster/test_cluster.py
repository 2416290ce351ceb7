import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.cluster import connecting, layout
from stream_engine.cluster.status import combined
from stream_engine.service.settings import ServiceConfig
from tests.brokers import mosquitto_program
from tests.isolation import ISOLATED, can_isolate
from tests.support import require


@pytest.mark.timeout(400)
def test_on_ray():
    require(importlib.util.find_spec("ray"), "no Ray; scripts/environment.py ray installs it")
    require(importlib.util.find_spec("ccxt"), "no ccxt; scripts/environment.py exchanges installs it")
    require(mosquitto_program(), "no Mosquitto")
    require(can_isolate(), "cannot make a network namespace; that takes unshare and ip")
    Engine()  # compiled here once, not by each worker
    with tempfile.TemporaryDirectory() as short_path:  # Ray's sockets go there
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": short_path, "LOGNAME": "root"}
        tests = Path(__file__).with_name("on_ray.py")
        command = [
            *ISOLATED,
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            f"--basetemp={short_path}/tests",
            tests,
        ]
        subprocess.run(command, env=os.environ | settings, check=True)


def placement(symbols, shards, **settings):
    plan = layout.plan(ServiceConfig(symbols=tuple(symbols)), Config(**settings), shards)
    return {symbol: shard.number for shard in plan for symbol in shard.symbols}


def test_placement_is_stable_even_and_keeps_baskets_together():
    assert placement("ABCDEF", 3) == {
        "A": 1,
        "B": 3,
        "C": 1,
        "D": 3,
        "E": 2,
        "F": 3,
    }  # stored state depends on this
    many = placement([f"S{number}" for number in range(1000)], 4)
    assert all(200 < list(many.values()).count(shard) < 300 for shard in (1, 2, 3, 4))
    assert placement(["S7"], 4) == {"S7": many["S7"]}
    assert len(set(placement("ABCDEF", 50, basket=tuple("FEDCBA")).values())) == 1


def test_a_shard_has_its_own_subscription_status_and_pairs():
    settings = ServiceConfig(symbols=("A/1", "B"), hummingbot=("B=B-USD",), metrics_port=9108)
    by_symbol = {shard.symbols: shard for shard in layout.plan(settings, Config(), 1000)}
    first, second = by_symbol["A/1",], by_symbol["B",]
    assert len(by_symbol) == 2, "a shard with no symbols would take them all"
    assert (first.subscriptions, first.hummingbot, first.metrics_port) == (["ticks/A%2F1"], (), None)
    assert second.hummingbot == ("B=B-USD",)
    assert first.engine_topic("status") == f"engines/default/shards/{first.number}"
    assert first.engine_topic("scores/B") == "engines/default/scores/B"
    with pytest.raises(InputError, match="--symbols"):
        layout.plan(ServiceConfig(), Config(), 2)


def test_the_engine_is_online_only_when_every_shard_is():
    class Zeros(dict):
        def __missing__(self, _):
            return 0

    well = Zeros(state="online", health="ok", ticks=5, lag_seconds=0.1)
    new = Zeros(state="online", health="waiting", lag_seconds=None)
    assert combined([well, well, new]).items() >= {"state": "online", "health": "ok", "ticks": 10}.items()
    assert combined([well, None]).items() >= {"state": "offline", "health": "disconnected"}.items()
    assert combined([well, Zeros(well, health="quiet")])["health"] == "quiet"


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"), connecting.ray_executor("local"):
        pass
