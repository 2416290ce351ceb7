import json
import time

import numpy as np
import pytest

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine import Config
from stream_engine.records.signals import SIGNAL, SignalBatch
from stream_engine.service.hummingbot import Hummingbot
from stream_engine.service.settings import ServiceConfig
from tests.brokers import wait_for
from tests.live import START_NS, Listener, Running, Serving, publish

TOPIC = "hbot/predictions/btc_usdt/ML_SIGNALS"
SECOND = 10**9
NEUTRAL, LONG, SHORT = [0, 1, 0], [0, 0.25, 0.75], [0.75, 0.25, 0]


def signals(*directions, ts=START_NS, slot=1):
    rows = np.zeros(len(directions), SIGNAL)
    rows["slot"], rows["ts"], rows["direction"] = slot, ts, directions
    rows["p_up"] = np.where(rows["direction"] < 0, 0.25, 0.75)
    return SignalBatch(["OTHER", "BTCUSDT"], [10], rows)


def said(messages):
    assert all(message.topic == TOPIC and not message.retain for message in messages)
    return [json.loads(message.payload)["probabilities"] for message in messages]


@pytest.fixture
def output():
    output = Hummingbot(["BTCUSDT=BTC-USDT"], "hbot/predictions", None)
    assert said(output.on_connect(START_NS)) == [NEUTRAL]
    return output


def test_the_latest_signal_decides(output):
    assert said(output.on_signals(signals(-1, 1), START_NS)) == [LONG]
    assert said(output.on_signals(signals(1), START_NS)) == []
    assert said(output.on_signals(signals(-1), START_NS)) == [SHORT]
    assert said(output.on_signals(signals(1, slot=0), START_NS)) == []
    assert said(output.on_signals(signals(1, 0), START_NS)) == [NEUTRAL]


@pytest.mark.parametrize("age", [5, 3600, -3600])
def test_a_stale_call_is_never_sent(output, age):
    output.on_signals(signals(1), START_NS)
    assert said(output.on_signals(signals(-1, ts=START_NS - age * SECOND), START_NS)) == [NEUTRAL]


def test_a_call_is_repeated_until_it_is_too_old(output):
    output.on_signals(signals(1, ts=START_NS - 2 * SECOND), START_NS)
    heard = [said(output.on_time(START_NS + half * SECOND // 2)) for half in range(1, 9)]
    assert heard == [[], [LONG], [], [LONG], [], [NEUTRAL], [], [NEUTRAL]]


def test_shutdown_and_reconnection_turn_it_neutral(output):
    for event in output.on_stop, output.on_connect:
        output.on_signals(signals(1), START_NS)
        assert said(event(START_NS))[-1] == NEUTRAL
        assert said(output.on_time(START_NS + SECOND)) == [NEUTRAL]


@pytest.mark.parametrize("pairs", [["BTCUSDT"], ["A=B/C-D"], ["A=X-Y", "B=x-y"], ["C=X-Y"]])
def test_bad_pairs_are_refused(pairs):
    with pytest.raises(InputError, match=r"[Hh]ummingbot"):
        ServiceConfig.build({"hummingbot": pairs, "symbols": ["A", "B", "BTCUSDT"]})


class Hearing(Listener):
    def _keep(self, message):
        self.latest[message.topic] = json.loads(message.payload)["probabilities"]


def test_every_pair_turns_neutral_when_the_engine_is_killed(mosquitto, tmp_path):
    url, topics = mosquitto().url, [TOPIC, TOPIC.replace("btc", "eth")]
    options = (
        "--horizon",
        1,
        "--spread-bps",
        0,
        "--max-age",
        "1h",
        "--hummingbot",
        "A=BTC-USDT",
        "--hummingbot",
        "B=ETH-USDT",
    )
    with Hearing(url, ["hbot/#"]) as hearing, Running(tmp_path, url, *options) as engine:
        engine.wait_until_online()
        publish(url, [alternating(symbol, 2000) for symbol in "AB"])
        wait_for(lambda: all(hearing.latest.get(topic, NEUTRAL) != NEUTRAL for topic in topics))
        engine.kill()
        wait_for(lambda: all(hearing.latest[topic] == NEUTRAL for topic in topics), 5)


def alternating(symbol, count):
    """A tick a second up to now, so that a call of one step stands for a second."""
    ticks = [{"ts": time.time() - count + i + 1, "price": 100 + i % 2} for i in range(count)]
    return Publication(f"ticks/{symbol}", json.dumps(ticks).encode())


def test_a_live_engine_calls_and_then_goes_neutral(tmp_path):
    def alternate(url, count):
        ticks = [{"price": 100 + i % 2} for i in range(count)]
        publish(url, [Publication("ticks/BTC-USDT", json.dumps(ticks).encode())])
        wait_for(lambda: hearing.latest.get(TOPIC, NEUTRAL) != NEUTRAL)
        return hearing.latest[TOPIC]

    settings = {"hummingbot": ["BTC-USDT"], "max_age": "1s", "publish": "changes"}
    with embedded_broker() as url, Hearing(url, ["hbot/#"]) as hearing:
        with Serving(tmp_path, url, Config(horizon=1, spread_bps=0), **settings) as serving:
            serving.wait_until_online()
            wait_for(lambda: TOPIC in hearing.latest)
            short, _, long = alternate(url, 2000)
            assert short > 0.9 and long == 0
            wait_for(lambda: hearing.latest[TOPIC] == NEUTRAL)  # the feed is silent
            alternate(url, 10)
        wait_for(lambda: hearing.latest[TOPIC] == NEUTRAL, 2)


def test_it_follows_the_first_horizon_and_only_until_its_call_expires(output):
    rows = signals(1, -1).rows
    rows["horizon"], rows["expires"] = [0, 1], [START_NS + SECOND // 2, START_NS + 60 * SECOND]
    assert said(output.on_signals(SignalBatch(["OTHER", "BTCUSDT"], ["500ms", "1m"], rows), START_NS)) == [
        LONG
    ]
    assert said(output.on_time(START_NS + SECOND // 2)) == [NEUTRAL]
