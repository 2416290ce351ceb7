"""What is learned from a feed and what is published of it, with no broker."""

import json
import random

import pytest

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import Message, Publication
from stream_connectors.mqtt.topics import filter_pattern
from stream_engine.config import Config
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.settings import ServiceConfig
from tests.live import BROKEN_PAYLOADS, START_NS, tick_messages, unbroken_signals
from tests.service.driving import NOW, by_name, deliveries, learn, send_all

TICKS = tick_messages(600)
SECOND = 10**9


def tick(topic="ticks/A", **fields):
    return Publication(topic, json.dumps({"ts": START_NS, "price": 100} | fields).encode())


def published(core, publications, now=NOW, **flags):
    learn(core, deliveries(publications, **flags), now)
    return [(message.topic, json.loads(message.payload)) for message in send_all(core)]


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
    ticks = [tick("ticks/venue/A"), tick("ticks/B"), tick("ticks/B", symbol="A"), tick("other/A")]
    assert [(one["symbol"], one["seq"]) for _, one in published(core, ticks)] == [("A", 1), ("A", 2)]
    assert (core.engine.symbols, core.counters.ignored) == (["A"], 2)


def test_symbols_past_the_limit_are_rejected_and_stay_so_when_it_is_raised(start):
    core = start(Config(max_symbols=2))
    assert len(published(core, [tick(f"ticks/{symbol}") for symbol in "ABCDA"])) == 3
    assert "max_symbols is 2" in core.intake.rejections[0].fault
    assert core.counters.rejected == 2
    assert start(Config(max_symbols=9)).engine.symbols == ["A", "B"]


@pytest.mark.parametrize(
    ("symbol", "level"),
    [("BTC/USD", "BTC%2FUSD"), ("a+#%", "a%2B%23%25"), ("é ☃", "é ☃"), ("a\x1bb\uffff", "a%1Bb%EF%BF%BF")],
)
def test_a_symbol_stays_one_level_of_the_topic(start, symbol, level):
    [(topic, signal)] = published(start(), [tick(symbol=symbol)])
    assert (topic, signal["symbol"]) == (f"signals/{level}", symbol)


@pytest.mark.parametrize("repeats", [1, 100])
def test_times_keep_their_digits_in_batches_of_any_size(start, repeats):
    ticks = [tick(ts=START_NS + 1), tick(ts=START_NS + 1000), tick(ts="1999-12-31T23:59:59Z")] * repeats
    core = start()
    learn(core, deliveries(ticks))
    assert by_name(send_all(core)) == unbroken_signals(ticks)


def test_old_ticks_are_learned_but_their_signals_held_back(start):
    core = start(max_age="5s")
    ticks = [tick(ts=NOW - age * SECOND) for age in (60, 6, 4, 7, 0)]
    assert [one["seq"] for _, one in published(core, ticks)] == [3, 5]
    assert core.counters.held_back == 3
    assert [json.loads(message.payload)["seq"] for message in send_all(start())] == [3, 5]


def test_batches_are_arrays_of_one_symbol_in_order(start):
    arrays = published(start(publish="batch"), TICKS)
    assert len(arrays) == 4
    assert all(f"signals/{one['symbol']}" == topic for topic, array in arrays for one in array)
    arrays.sort(key=lambda message: message[0])
    expected = sorted(unbroken_signals(TICKS).items())
    assert [one for _, array in arrays for one in array] == [json.loads(text) for _, text in expected]


def test_large_batches_are_written_while_they_are_committed_and_come_out_the_same(start):
    ticks, core, sent = tick_messages(10_000, "ABC"), start(), []
    send_all(core)
    for part in deliveries(ticks[:5000]), deliveries(ticks[5000:], 5001):
        learn(core, part)
        assert core.outbox._prepared
        sent += send_all(core)
    assert by_name(sent) == unbroken_signals(ticks)


def test_changes_are_the_same_however_often_the_engine_restarts(start):
    ticks = [tick(price=1000 + abs(i % 200 - 100)) for i in range(3000)]
    every = [json.loads(text) for text in unbroken_signals(ticks, horizon=1).values()]
    changes = [one for i, one in enumerate(every) if not i or one["direction"] != every[i - 1]["direction"]]
    sent = []
    for first in range(0, len(ticks), 750):
        core = start(Config(horizon=1), publish="changes")
        sent += [one for _, one in published(core, ticks[first : first + 750], first_id=first + 1)]
        core.tidy()
    assert sent == changes
    assert 5 < len(changes) < 500


class Timed:
    """One symbol's open bar of 5 s, whose tick came 1 s into it, and a timer with a grace of 1 s."""

    def __init__(self, start):
        self.core, self.now = start(Config(bar="5s")), NOW
        self.timer = self.core.timer
        self.timer.beat(self.now, True)
        self.hear(tick(ts=START_NS + SECOND))
        self.wait(0.1)

    def hear(self, message):
        learn(self.core, deliveries([message]), self.now)

    def wait(self, seconds, listening=True):
        for _ in range(round(seconds * 10)):
            self.now += SECOND // 10
            self.timer.beat(self.now, listening)
        return self.timer.due(self.core.engine.open_bars(), self.now)


def test_a_quiet_bar_closes_by_its_own_feeds_clock_after_the_grace(start):
    timed = Timed(start)
    assert not timed.wait(4.7)
    assert timed.wait(0.3) == {"A": START_NS + 5 * SECOND}


def test_the_timer_rests_while_the_engine_is_not_listening_or_is_held_up(start):
    timed = Timed(start)
    assert not timed.wait(60, listening=False)
    timed.now += 60 * SECOND
    assert not timed.wait(4)
    assert timed.wait(1)


def test_the_timer_rests_while_a_backlog_is_worked_off(start):
    timed = Timed(start)
    for second in range(2, 80):
        timed.hear(tick("ticks/B", ts=START_NS + second * SECOND))
        assert not timed.wait(0.1)


def test_health_tells_the_troubles_apart(start, monkeypatch):
    core = start()
    monitor = Monitor(ServiceConfig(quiet_after="5s"), core)
    seen = [monitor.health]
    monitor.connected = True
    seen.append(monitor.health)
    for ticks in TICKS[:2], tick_messages(5000):
        monitor.saw(learn(core, deliveries(ticks)), NOW)
        seen.append(monitor.health)
    monitor._last_tick_at -= 6
    assert [*seen, monitor.health] == ["disconnected", "waiting", "warming_up", "ok", "quiet"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ticks_topic": "ticks/#/x"}, "must come last"),
        ({"ticks_topic": "$share/g/ticks/#"}, "shared subscription"),
        ({"signals_topic": "signals/#"}, r"cannot hold \+ or #"),
        ({"signals_topic": "{symbol}/out"}, "cannot start with"),
        ({"signals_topic": "out/{sym}"}, "only {symbol}"),
        ({"max_age": "5"}, "max_age.*like 250ms"),
        ({"publish": "all"}, "publish.*each"),
        ({"brokr": "x"}, "did you mean 'broker'"),
        ({"broker": "localhost:1883"}, "write it like"),
        ({"broker": "mqtt://host:port"}, "write it like"),
        (
            {"broker": "mqtt://me:sec/ret@host"},
            "^keep the password out of the broker's URL; put it in [A-Z_]+$",
        ),
        ({"ca_file": "ca.pem"}, "not encrypted"),
        ({"broker": "mqtts://localhost", "ca_file": "missing.pem"}, "missing.pem: No such file"),
    ],
)
def test_bad_settings_name_their_cause(settings, words):
    with pytest.raises(InputError, match=words):
        ServiceConfig.build(settings).endpoint()


@pytest.mark.parametrize(
    ("topic_filter", "matching", "others"),
    [
        ("a/#", ["a", "a/", "a/b/c"], ["ab", "b/a"]),
        ("a/+/c", ["a/b/c", "a//c"], ["a/c", "a/b/b/c"]),
        ("a.b/(c)", ["a.b/(c)"], ["axb/c"]),
        ("#", ["a", "a/b"], []),
    ],
)
def test_filters_match_as_the_standard_says(topic_filter, matching, others):
    assert list(filter(filter_pattern(topic_filter).fullmatch, matching + others)) == matching


def test_what_engines_say_of_themselves_is_no_bad_tick(start):
    core = start(ticks_topic="#")
    leaves = "status", "shards/2", "scores/A", "rejected"
    learn(core, [Message(f"engines/other/{leaf}", b'{"state":"online"}', NOW) for leaf in leaves])
    assert (core.counters.ignored, core.counters.rejected) == (4, 0)
