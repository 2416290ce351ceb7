"""What is learned from a feed, with no broker."""

import json
import random

import pytest

from stream_connectors.mqtt.broker import Message, Publication
from stream_engine import Config
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.settings import ServiceConfig
from tests.live import BROKEN_PAYLOADS, START_NS, unbroken_signals
from tests.service.driving import NOW, SECOND, TICKS, by_name, deliveries, learn, published, send_all, tick


def test_broken_messages_change_no_signal_and_are_reported(start):
    mixed, chance = list(TICKS), random.Random(0)
    for payload in BROKEN_PAYLOADS:
        mixed.insert(chance.randrange(len(mixed)), Publication("ticks/A", payload))
    core = start()
    learn(core, deliveries(mixed))
    assert by_name(send_all(core)) == unbroken_signals(TICKS)
    assert core.counters.rejected == len(BROKEN_PAYLOADS) >= 20
    reports = [
        json.loads(m.payload) for m in Monitor(ServiceConfig(), core).reports() if "rejected" in m.topic
    ]
    assert 0 < len(reports) <= 10
    assert all(it["topic"] == "ticks/A" and it["fault"] and len(it["start"]) <= 200 for it in reports)


def test_retained_messages_are_counted_and_not_learned(start):
    core = start()
    assert published(core, TICKS[:3], retained=True) == []
    assert core.counters.retained == 3


def test_a_repeated_id_is_a_duplicate_across_a_restart_and_a_late_tick_counts(start):
    assert len(published(start(), [tick(id=1), tick(id=1), tick(id=2, ts=START_NS - SECOND)])) == 2
    assert [one["seq"] for _, one in published(start(), [tick(id=2), tick(id=3)], first_id=4)][2:] == [3]


def test_nothing_that_the_engine_publishes_is_learned(start):
    core = start(ticks_topic="#")
    learn(core, deliveries(TICKS))
    ours = send_all(core) + Monitor(ServiceConfig(), core).reports()
    echoes = [message._replace(topic="ticks/A") for message in ours[:600]]
    assert published(core, ours + echoes, first_id=601) == []
    assert (core.counters.ticks, core.counters.rejected) == (600, 0)


def test_symbols_filter_ticks_whatever_their_topic(start):
    core = start(symbols=["A"])
    ticks = [tick("ticks/A"), tick("ticks/B"), tick("ticks/B", symbol="A"), tick("other/A")]
    assert [(one["symbol"], one["seq"]) for _, one in published(core, ticks)] == [("A", 1), ("A", 2)]
    assert (core.engine.symbols, core.counters.ignored) == (["A"], 2)


def test_a_named_symbol_keeps_its_dots_although_rabbitmq_splits_its_topic_there(start):
    core = start(symbols=["VOD.L", "BP.L"], ticks_topic="md.uk/{symbol}")
    ticks = [tick("md/uk/VOD/L"), tick("md/uk/BP/L"), tick("md.uk/BP.L")]
    assert [one["symbol"] for _, one in published(core, ticks)] == ["VOD.L", "BP.L", "BP.L"]


def test_what_engines_say_of_themselves_is_no_bad_tick(start):
    core = start(ticks_topic="#")
    leaves = "status", "shards/2", "scores/A", "rejected"
    learn(core, [Message(f"engines/other/{leaf}", b'{"state":"online"}', NOW) for leaf in leaves])
    assert (core.counters.ignored, core.counters.rejected) == (4, 0)


def test_a_time_that_a_zone_cannot_place_is_only_a_rejection(start):
    core = start(tz="America/New_York")
    signals = published(core, [tick(ts="1684-10-19 05:00:00"), tick()])
    assert (len(signals), core.counters.rejected) == (1, 1)


def test_undated_candles_among_ticks_are_rejected_with_the_mend(start):
    core = start()
    published(core, [tick(), tick(ts=START_NS + 60 * SECOND, open=99, high=101, low=98)])
    core.count_left_out()
    assert core.counters.rejected == 1
    assert "--candle-time" in core.intake.rejections[0].fault


def binance_spot(step):
    trade = {"e": "trade", "E": (ms := START_NS // 10**6 + step), "T": ms, "s": "BTCUSDT", "t": step}
    quote = {"u": step, "s": "BTCUSDT", "b": f"{99 + step}", "B": "1", "a": f"{101 + step}", "A": "1"}
    message = trade | {"p": "100", "q": "1", "m": True} if step % 3 == 0 else quote
    return Publication("ticks/binance", json.dumps(message).encode())


@pytest.mark.parametrize(
    ("tz", "messages"),
    [
        ("UTC", list(map(binance_spot, range(6)))),
        ("America/New_York", [tick(ts=f"2023-11-05 01:{minute}:00") for minute in (10, 59, "00", 20)]),
    ],
)
def test_the_decoders_clocks_outlast_a_restart(start, tmp_path, tz, messages):
    unbroken = published(start(tz=tz, state=str(tmp_path / "unbroken")), messages)
    assert len(unbroken) == len(messages)
    for number, message in enumerate(messages, 1):
        signals = published(start(tz=tz), [message], first_id=number)
    assert signals == unbroken


@pytest.mark.parametrize("config", [Config(horizon=("1ms", "366d"), basket=("A", "B")), Config(bar="366d")])
def test_no_extreme_that_the_decoder_lets_through_stops_the_service(start, config):
    chance, core = random.Random(0), start(config, publish="changes", max_age="366d")
    monitor = Monitor(ServiceConfig(), core)
    times = [0, 1, -1, "1678-01-01T00:00:00Z", "1969-12-31T23:59:59Z", START_NS, NOW + 86_000 * SECOND, None]
    numbers = [5e-324, 1e-300, 1, 100, 1e308, None]
    for number in range(1, 400):
        fields = {name: chance.choice(numbers) for name in ("price", "size", "bid", "ask", "bid_size")}
        fields |= {"ts": chance.choice(times), "id": chance.choice([None, 2**63 - 1, -(2**63) + 1, number])}
        if entry := learn(core, deliveries([tick(f"ticks/{chance.choice('AB')}", **fields)], number)):
            monitor.saw(entry, NOW)
        core.close_bars(NOW)
        core.commit()
        send_all(core)
    monitor.reports()
    assert core.counters.ticks > 100
    core.begin_checkpoint()()
    assert start(config).engine.scorecard().keys() == {"A", "B"}
