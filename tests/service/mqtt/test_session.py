"""A live engine among brokers and disks that fail."""

import resource
import signal
import time

import pytest

from scripts.kill_test import survive
from scripts.soak_test import soak
from stream_connectors.mqtt import client as mqtt
from stream_engine.service import pump
from stream_engine.service.mqtt import source
from stream_engine.service.store.record import open_record
from tests.brokers import free_port, wait_for
from tests.live import Listener, Running, Serving, fetch, publish, tick_messages, unbroken_signals
from tests.service.mqtt.scripted_broker import ScriptedBroker, delivery
from tests.support import require

TICKS = tick_messages(3000)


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
            assert serving.counters.broker_dropped == 0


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


def test_a_full_queue_is_reported_although_no_further_tick_comes(mosquitto, state, caplog):
    broker = mosquitto(max_queued_messages=200, max_inflight_messages=20)
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
    publish(broker.url, TICKS[:500])
    with Serving(state, broker.url) as serving:
        wait_for(lambda: serving.service.monitor.health == "ticks_lost")
    assert "the broker dropped messages" in caplog.text
    assert serving.counters.broker_dropped == 1


@pytest.mark.parametrize("qos", [0, 1])
def test_an_outage_is_reported_only_if_ticks_come_at_qos_0(mosquitto, state, caplog, qos):
    broker = mosquitto()
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
        publish(broker.url, [message._replace(qos=qos) for message in TICKS[:200]])
        wait_for(lambda: serving.counters.published == 200)
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
        assert serving.service.monitor.health == ("waiting" if qos else "ticks_lost")
    assert ("since they come at QoS 0" in caplog.text) == (not qos)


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


def test_on_an_open_connection_a_resend_counts_once_and_a_reused_id_is_a_new_message(state):
    a, b, c = (TICKS[0]._replace(payload=b'{"ts":1700000000,"price":%d}' % price) for price in (1, 2, 3))
    with ScriptedBroker() as broker, Serving(state, broker.url) as serving:
        serving.wait_until_online()
        broker.send([delivery(a, 1), delivery(b, 2), delivery(a, 1, resent=True), delivery(c, 1)])
        wait_for(lambda: broker.acknowledged == 4)
        broker.send([delivery(b, 2, resent=True)])
        wait_for(lambda: broker.acknowledged == 5)
    with open_record(state) as record:
        assert [price for batch in record.ticks() for price in batch.rows["price"]] == [1, 2, 3]


def test_a_topic_in_which_rabbitmq_has_put_a_wildcard_does_not_break_the_connection(state):
    with ScriptedBroker() as broker, Serving(state, broker.url) as serving:
        serving.wait_until_online()
        broker.send([delivery(TICKS[0]._replace(topic="ticks/ES+1"), 1)])
        wait_for(lambda: serving.counters.published == 1)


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
