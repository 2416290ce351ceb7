"""`run` as its users meet it."""

import asyncio
import csv
import gzip
import itertools
import json
import os
import random

import aiomqtt
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import Broker, Publication
from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine.config import Config
from stream_engine.service.store.record import open_record
from stream_engine.view.board import Board
from stream_engine.view.screen import plain_lines
from tests.brokers import free_port, wait_for
from tests.live import (
    BROKEN_PAYLOADS,
    START_NS,
    Listener,
    Running,
    Serving,
    publish,
    tick_messages,
    unbroken_signals,
)
from tests.service.driving import by_name, deliveries, learn, send_all
from tests.service.store.folders import command, verify
from tests.support import run_command

TICKS = tick_messages(200)
REAL_TICKS = int(os.environ.get("STREAM_ENGINE_PARITY_TICKS", 3000))


async def through_aiomqtt(port, payloads):
    async def gather():
        return [(await anext(reader.messages)).payload for _ in payloads_of_ticks]

    payloads_of_ticks = [payload for payload in payloads if payload not in BROKEN_PAYLOADS]
    async with aiomqtt.Client("127.0.0.1", port) as reader, aiomqtt.Client("127.0.0.1", port) as writer:
        await reader.subscribe("signals/#", qos=1)
        signals = asyncio.create_task(gather())
        for first in range(0, len(payloads), 10):
            await asyncio.gather(
                *(writer.publish("ticks/real", it, qos=1) for it in payloads[first : first + 10])
            )
        return await asyncio.wait_for(signals, 60)


def test_a_real_series_among_broken_messages_gives_the_signals_of_replay(mosquitto, data, tmp_path):
    with gzip.open(data / "series" / "mixed_BTCUSDT.csv.gz", "rt") as series:
        lines = list(itertools.islice(series, REAL_TICKS + 1))
    (tmp_path / "real.csv").write_text("".join(lines))
    run_command("replay", tmp_path / "real.csv", "--out", tmp_path / "signals.jsonl", check=True)
    replayed = (tmp_path / "signals.jsonl").read_bytes().splitlines()

    ticks = [{name: text for name, text in row.items() if text} for row in csv.DictReader(lines)]
    payloads, chance = [json.dumps(tick).encode() for tick in ticks], random.Random(0)
    for broken in BROKEN_PAYLOADS:
        payloads.insert(chance.randrange(len(payloads)), broken)
    broker = mosquitto()
    with Running(tmp_path, broker.url) as engine:
        engine.wait_until_online()
        assert asyncio.run(through_aiomqtt(broker.port, payloads)) == replayed
        assert len(replayed) == len(ticks)
        with Listener(broker.url, ["engines/#"]) as listener:
            listener.wait_for_status(state="online", rejected=len(BROKEN_PAYLOADS))
            engine.kill()
            listener.wait_for_status(state="offline")


def test_the_embedded_broker_serves_and_the_state_carries_over(tmp_path):
    url, signals = f"mqtt://127.0.0.1:{free_port()}", {}
    (tmp_path / "settings.toml").write_text(
        'horizon = 3\n[service]\nname = "lost"\nsignals_topic = "out/{symbol}"'
    )
    for part in TICKS[:100], TICKS[100:]:
        options = "--embedded", "--config", tmp_path / "settings.toml", "--name", "a/b"
        with Running(tmp_path, url, *options) as engine:
            engine.wait_until_online()
            with Listener(url, ["out/#", "engines/#"]) as listener:
                publish(url, part)
                signals |= listener.wait_for_signals(100)
                wait_for(lambda: listener.status("a%2Fb").get("state") == "online")
                assert engine.stop() == 0
    assert signals == unbroken_signals(TICKS, horizon=3)


def test_the_embedded_broker_names_a_port_that_is_taken():
    with embedded_broker() as url, pytest.raises(InputError, match="in use"):
        embedded_broker(port=int(url.rpartition(":")[2])).__enter__()


def test_scores_rejections_and_outputs(state):
    class Diary(list):
        def __getattr__(self, event):
            return lambda *given: self.append((event, *given)) or [Publication(f"engines/{event}", b"1")]

    diary = Diary()
    with embedded_broker() as url, Listener(url) as listener:
        with Serving(state, url, outputs=[diary]) as serving:
            serving.wait_until_online()
            publish(url, [*TICKS[:50], Publication("ticks/A", b"\x1b[2Jnonsense")])
            card = json.loads(wait_for(lambda: listener.latest.get("engines/default/scores/A")))
            [rejected] = wait_for(lambda: listener.rejected)
        listener.wait_for_status(state="offline")
        wait_for(lambda: "engines/on_stop" in listener.latest)
    assert (card["symbol"], card["steps"] > 0) == ("A", True)
    assert (rejected["topic"], rejected["start"]) == ("ticks/A", "\x1b[2Jnonsense")
    assert {event for event, *_ in diary} == {"on_connect", "on_signals", "on_time", "on_stop"}
    assert sum(len(given[0].rows) for event, *given in diary if event == "on_signals") == 50


def test_bars_closed_by_the_timer_verify_across_a_restart(mosquitto, state):
    url, settings = mosquitto().url, {"bar": "200ms", "basket": ("A", "B")}

    def send(bar):
        payload = b'{"ts":%d,"price":%d}' % (START_NS + bar * 10**9, 100 + bar)
        publish(url, [Publication(f"ticks/{symbol}", payload) for symbol in "ABC"])

    with Listener(url) as listener:
        with Serving(state, url, Config(**settings, bar_grace="1h")) as serving:
            serving.wait_until_online()
            send(0)
            wait_for(lambda: serving.counters.ticks == 3)
        with Serving(state, url, Config(**settings, bar_grace="200ms")):
            listener.wait_for_signals(3)
            for bar in 1, 2:  # nothing follows these ticks, so only the timer can close their bars
                send(bar)
                listener.wait_for_signals(3 * bar + 3)
    with open_record(state) as record:
        assert record.verify() == (9, None)


def test_a_changed_subscription_replaces_the_old_one(mosquitto, state):
    broker = mosquitto()
    with Serving(state, broker.url) as serving:
        serving.wait_until_online()
    with Serving(state, broker.url, ticks_topic="ticks/{symbol}", symbols=["A"]) as serving:
        serving.wait_until_online()
        wanted = [message for message in TICKS if message.topic == "ticks/A"]
        publish(broker.url, [*TICKS, wanted[0]])
        wait_for(lambda: serving.counters.published == len(wanted) and serving.counters.duplicates)
    assert serving.counters.messages == len(wanted) + 1


def test_a_bad_option_gets_one_message(tmp_path):
    result = run_command("run", "--broker", "mqtt://me:s3cret@127.0.0.1", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "s3cret" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_clock_horizons_and_a_basket_give_the_signals_of_replay(mosquitto, data, tmp_path):
    ticks = pd.read_parquet(data / "markets" / "stocks.parquet").sort_values("ts", kind="stable")
    ticks.head(REAL_TICKS).to_parquet(file := tmp_path / "stocks.parquet")
    options = "--horizon", "1s,10s,60s", "--basket", "all"
    command("replay", file, *options, "--out", tmp_path / "signals.jsonl")
    replayed = by_name(
        Publication("", line) for line in (tmp_path / "signals.jsonl").read_bytes().splitlines()
    )
    url, symbols = mosquitto().url, ",".join({name[0] for name in replayed})
    with Listener(url) as listener, Running(tmp_path, url, *options, "--symbols", symbols) as engine:
        engine.wait_until_online()
        command("feed", file, "--broker", url, "--speed", "max")
        assert listener.wait_for_signals(len(replayed)) == replayed
    assert len(replayed) == 3 * REAL_TICKS


def test_ticks_with_no_time_that_waited_out_an_outage_make_no_call(mosquitto, state):
    def alternate(count):
        publish(url, [Publication("ticks/A", b"%d" % (100 + i % 2)) for i in range(count)])

    url, config = mosquitto(max_inflight_messages=10).url, Config(horizon=1, spread_bps=0)
    with Listener(url) as listener:
        with Serving(state, url, config, mqtt_version="3.1.1") as serving:
            serving.wait_until_online()
            publish(
                url, [Publication("ticks/A", json.dumps([{"price": 100}, {"price": 101}] * 500).encode())]
            )
            listener.wait_for_signals(1000)
        alternate(100)
        with Serving(state, url, config, mqtt_version="3.1.1") as serving:
            serving.wait_until_online()
            alternate(10)
            signals = listener.wait_for_signals(1110)
    reasons = [json.loads(signals["A", seq, 1])["reason"] for seq in range(1000, 1111)]
    assert reasons == ["call"] + ["stale"] * 100 + ["call"] * 10
    assert verify(state) == (1110, None)


def test_time_bars_go_on_after_a_tick_dated_two_hours_ahead(state):
    def send(ms):
        publish(
            url, [Publication("ticks/A", b'{"ts":%d,"price":%d}' % (START_NS + ms * 10**6, 100 + ms % 7))]
        )

    with (
        embedded_broker() as url,
        Listener(url) as listener,
        Serving(state, url, Config(bar="100ms", bar_grace="10ms")) as serving,
    ):
        serving.wait_until_online()
        for count, ms in enumerate([90, 190, 7_200_090, 290, 390, 490], 1):  # the timer closes each bar
            send(ms)
            signals = listener.wait_for_signals(count)
    ends = [json.loads(signal)["ts"][11:21] for signal in signals.values()]
    assert ends[3:] == ["22:13:20.3", "22:13:20.4", "22:13:20.5"]
    assert verify(state) == (6, None)


def test_watch_shows_each_horizons_score_at_once_after_a_restart(start, state):
    config = Config(horizon=("1s", "2s"))
    learn(core := start(config), deliveries(TICKS))
    send_all(core)
    core.tidy()
    core.folder.close()
    with embedded_broker() as url, Serving(state, url, config) as serving:
        serving.wait_until_online()
        board = Board(Broker(url))
        asyncio.run(until_scored(board))
    lines = "\n".join(plain_lines(board, 0))
    assert all(f" {name}: price -" in lines for name in ("A 1s", "A 2s", "B 1s", "B 2s"))
    assert "horizon 1s,2s" in lines


async def until_scored(board):
    listening = asyncio.create_task(board.listen())
    await asyncio.to_thread(wait_for, lambda: len(board.tracks) == 4)
    listening.cancel()
