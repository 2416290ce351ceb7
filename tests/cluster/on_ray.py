"""The tests that start Ray. test_cluster.py runs them, in a network namespace that has only loopback."""

import json
import os
import re
import signal
import socket
import threading

import psutil
import pytest

from stream_connectors.errors import InputError
from stream_engine.cluster.connecting import ray_cluster
from tests.brokers import Mosquitto, wait_for
from tests.connectors.exchanges.mocks.binance import Binance
from tests.connectors.exchanges.mocks.venue import Trade, write_settings
from tests.live import Listener, Running, publish, tick_messages, unbroken_signals
from tests.support import run_command

SYMBOLS = "ABCDEF"


@pytest.fixture(scope="module", autouse=True)
def _only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray would reach for the internet"


@pytest.fixture(scope="module")
def cluster(_only_loopback):
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
    cluster.add_node(**small)
    yield cluster
    cluster.shutdown()


def sharded(address, shards=2):
    return "--ray", address, "--shards", shards, "--symbols", ",".join(SYMBOLS)


def workers(running):
    return [int(pid) for pid in re.findall(r"in process (\d+)", running.log)]


def test_tune_gives_the_same_result_as_on_local_cores(cluster, tmp_path):
    ticks = tmp_path / "ticks.csv"
    assert run_command("synth", "--pairs", 10, "--out", ticks).returncode == 0
    search = "tune", ticks, "--population", 4, "--generations", 2, "--seed", 3, "--json"
    local = run_command(*search, "--out", tmp_path / "local.toml")
    on_ray = run_command(*search, "--out", tmp_path / "ray.toml", "--ray", cluster.address)
    assert on_ray.returncode == 0, on_ray.stderr
    assert json.loads(on_ray.stdout) == json.loads(local.stdout)
    assert (tmp_path / "ray.toml").read_text() == (tmp_path / "local.toml").read_text()


def test_neither_a_worker_killed_under_load_nor_fewer_shards_change_a_signal(cluster, tmp_path):
    messages, later = tick_messages(12_000, SYMBOLS), tick_messages(800, SYMBOLS, first=12_000)
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Listener(broker.url) as listener,
        Running(tmp_path, broker.url, *sharded(cluster.address), "--basket", "A,F") as running,
    ):
        running.wait_until_online()
        listener.wait_for_status(state="online", shards_online=2)
        first, second = workers(running)
        assert psutil.Process(first).ppid() != psutil.Process(second).ppid(), "a shard on each node"

        feeding = threading.Thread(target=publish, args=(broker.url, messages))
        feeding.start()
        listener.wait_for_signals(2_000)
        os.kill(first, signal.SIGKILL)
        assert len(listener.signals) < len(messages)
        listener.wait_for_status(state="offline", shards_online=1)
        feeding.join()
        assert listener.wait_for_signals(len(messages), 90) == unbroken_signals(messages, basket=["A", "F"])
        listener.wait_for_status(state="online")
        assert len(workers(running)) == 3

        # A shard whose state is out of reach waits for it, and does not start afresh.
        number, pid = re.findall(r"shard (\d): .* in process (\d+)", running.log)[-1]
        folder = running.state / f"shard-{number}-of-2"
        folder.rename(tmp_path / "away")
        os.kill(int(pid), signal.SIGKILL)
        running.wait_until_said("waiting for its node to join")
        assert not folder.exists()

        assert running.stop() == 0
        wait_for(lambda: listener.status() == {"state": "offline", "health": "disconnected"})

        # With one shard fewer, and the stored basket, nothing is forgotten and no tick is missed.
        (tmp_path / "away").rename(folder)
        publish(broker.url, later[:400])
        with Running(tmp_path, broker.url, *sharded(cluster.address, 1)) as fewer:
            fewer.wait_until_said("1 shards, ticks from")
            publish(broker.url, later[400:])
            expected = unbroken_signals(messages + later, basket=["A", "F"])
            assert listener.wait_for_signals(len(expected), 90) == expected
            assert fewer.stop() == 0


def test_a_local_cluster_learns_an_exchange_listens_only_on_loopback_and_leaves_nothing_running(tmp_path):
    options = "--ray", "local", "--shards", 1, "--exchange", "binance:BTC/USDT", "--config"
    with (
        Binance() as venue,
        Mosquitto(tmp_path / "broker") as broker,
        Listener(broker.url) as listener,
        Running(tmp_path, broker.url, *options, write_settings(tmp_path / "settings.toml", venue)) as running,
    ):
        running.wait_until_online()
        venue.wait_for_subscription("trades")
        venue.send_trades([Trade(id, venue.now(), 100.0 + id) for id in (1, 2, 3)])
        assert len(listener.wait_for_signals(3)) == 3
        family = psutil.Process(running.process.pid).children(recursive=True)
        sockets = [one for member in family for one in member.net_connections() if one.status == "LISTEN"]
        assert {one.laddr.ip.removeprefix("::ffff:") for one in sockets} == {"127.0.0.1"}
        assert running.stop() == 0
        wait_for(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("address", ["127.0.0.1:1", "head"])
def test_a_wrong_address_is_refused_at_once(address):
    with pytest.raises(InputError, match="cannot join Ray"), ray_cluster(address):
        pass


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
