"""A live engine among brokers and disks that fail."""

import json
import resource
import signal
import time
import urllib.error
import urllib.request

import pytest

from scripts.kill_test import survive
from scripts.soak_test import soak
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import BrokerRefused
from stream_engine.service import pump
from stream_engine.service.mqtt import source
from tests.brokers import free_port, wait_for
from tests.live import Listener, Running, Serving, publish, tick_messages, unbroken_signals
from tests.service.mqtt.scripted_broker import ScriptedBroker, delivery
from tests.support import require

TICKS = tick_messages(3000)


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        return answer.status, answer.read().decode()


@pytest.mark.usefixtures("mosquitto")
def test_kills_under_load_lose_and_change_nothing(tmp_path):
    result = survive(tmp_path, kills=3)
    assert result["signals"] > 1000
    assert (result["missing"], result["different"], result["verified"]) == (0, 0, True)


@pytest.mark.usefixtures("mosquitto")
def test_memory_and_disk_level_off(tmp_path):
    require(hasattr(resource, "prlimit"), "needs Linux")
    result = soak(tmp_path, ticks=300_000, symbols=5, journal_mb=8, show=len)
    assert result["memory_growth"] < 1.1
    assert result["disk_growth"] < 1.3
    assert result["kib_a_symbol"] <= 512


@pytest.mark.parametrize("version", ["3.1.1", "5"])
def test_the_engine_waits_for_a_broker_and_outlives_its_restart(mosquitto, state, caplog, version):
    broker = mosquitto()
    with Listener(broker.url) as listener:
        broker.stop()
        with Serving(state, broker.url, mqtt_version=version) as serving:
            wait_for(lambda: "nothing is listening" in caplog.text)
            broker.start()
            serving.wait_until_online()
            publish(broker.url, TICKS[:2000])
            broker.stop()
            wait_for(lambda: serving.counters.disconnects)
            broker.start()
            publish(broker.url, TICKS[2000:])
            assert listener.wait_for_signals(len(TICKS)) == unbroken_signals(TICKS)
            assert listener.wait_for_status(state="online", ticks=len(TICKS))["sessions_lost"] == 0


def test_a_broker_that_forgets_the_session_is_reported(mosquitto, state, caplog):
    broker = mosquitto(persistence="false")
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
        broker.stop()
        broker.start()
        wait_for(lambda: serving.counters.sessions_lost and serving.service.monitor.connected)
        publish(broker.url, TICKS[:10])
        wait_for(lambda: serving.counters.published == 10)
    assert "kept no session" in caplog.text


def test_a_broker_that_drops_messages_is_reported(mosquitto, state, caplog):
    broker = mosquitto(max_queued_messages=200, max_inflight_messages=20)
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
    publish(broker.url, TICKS[:500])
    with Serving(state, broker.url) as serving:
        wait_for(lambda: serving.counters.ticks >= 200)
        publish(broker.url, TICKS[:1])
        wait_for(lambda: "the broker dropped" in caplog.text)
    assert serving.counters.ticks + serving.counters.broker_dropped == 501


def test_a_slow_broker_holds_back_acknowledgements_and_qos_0_is_dropped(state, monkeypatch, caplog):
    monkeypatch.setattr(pump, "MOST_UNCONFIRMED", 100)
    monkeypatch.setattr(source, "MOST_MESSAGES", 500)
    with ScriptedBroker() as broker, Serving(state, broker.url) as serving:
        serving.wait_until_online()
        broker.set_confirming(False)
        broker.send(delivery(message, i + 1) for i, message in enumerate(TICKS[:100]))
        wait_for(lambda: broker.acknowledged == 100)
        broker.send(delivery(message, i + 101) for i, message in enumerate(TICKS[100:400]))
        wait_for(lambda: serving.service.monitor.health == "behind")
        assert broker.acknowledged == 100
        broker.send(delivery(message) for message in TICKS[400:])
        wait_for(lambda: "QoS 0 messages" in caplog.text)
        broker.set_confirming(True)
        wait_for(lambda: serving.counters.published + serving.counters.dropped == len(TICKS))
        wait_for(lambda: broker.acknowledged == 400)


def test_a_broker_that_breaks_flow_control_is_reported_and_put_up_with(state, monkeypatch, caplog):
    monkeypatch.setattr(mqtt, "WINDOW", 50)
    with ScriptedBroker() as broker, Serving(state, broker.url) as serving:
        serving.wait_until_online()
        broker.send(delivery(message, i + 1) for i, message in enumerate(TICKS[:500]))
        wait_for(lambda: serving.counters.published == 500)
    assert "breaks flow control" in caplog.text
    assert serving.counters.disconnects == 0


def test_a_reused_packet_id_stops_the_engine_before_it_learns_anything_false(state):
    with (
        ScriptedBroker() as broker,
        pytest.raises(BrokerRefused, match="reused the id"),
        Serving(state, broker.url) as serving,
    ):
        serving.wait_until_online()
        broker.send(delivery(message, mid) for message, mid in zip(TICKS, [1, 2, 1], strict=False))
        serving.outcome.result(10)
    assert serving.counters.ticks <= 2


def test_a_full_disk_is_said_and_loses_nothing_and_sigterm_needs_no_broker(mosquitto, tmp_path):
    require(hasattr(resource, "prlimit"), "needs Linux")
    broker, port = mosquitto(), free_port()
    with Listener(broker.url) as listener, Running(tmp_path, broker.url, "--metrics-port", port) as engine:
        engine.wait_until_online()
        resource.prlimit(engine.process.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
        publish(broker.url, TICKS)
        engine.wait_until_said("no longer acknowledged")
        listener.wait_for_status(health="disk_full")
        assert fetch(port, "/health")[0] == 503
        assert len(listener.signals) < len(TICKS)
        resource.prlimit(engine.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert listener.wait_for_signals(len(TICKS)) == unbroken_signals(TICKS)
        broker.stop()
        engine.wait_until_said("trying again")
        assert engine.stop() == 0


def test_stopping_does_not_wait_for_a_broker_that_hangs(mosquitto, state):
    broker = mosquitto()
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
        publish(broker.url, TICKS)
        broker.process.send_signal(signal.SIGSTOP)
        asked = time.monotonic()
    assert time.monotonic() - asked < 5


def test_health_fails_on_a_silent_feed(mosquitto, state):
    broker, port = mosquitto(), free_port()
    with Serving(state, broker.url, metrics_port=port, quiet_after="400ms") as serving:
        serving.wait_until_online()
        wait_for(lambda: fetch(port, "/health")[0] == 503)
        assert json.loads(fetch(port, "/health")[1])["health"] == "quiet"
        wait_for(lambda: publish(broker.url, TICKS[:1]) or fetch(port, "/health")[0] == 200)
        wait_for(lambda: fetch(port, "/health")[0] == 503)
        metrics = fetch(port, "/metrics")[1]
    assert f"stream_engine_ticks_total {serving.counters.ticks}.0" in metrics
    assert 'stream_engine_health{health="quiet"} 1.0' in metrics
