import json

import pytest

from stream_engine.config import Config
from tests.live import START_NS, tick_messages, unbroken_signals
from tests.service.driving import NOW, SECOND, TICKS, by_name, deliveries, learn, published, send_all, tick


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
    ticks = [tick(ts=NOW - age * SECOND) for age in (60, 6, 4, 0)]
    assert [one["seq"] for _, one in published(core, ticks)] == [3, 4]
    assert core.counters.held_back == 2
    assert [json.loads(message.payload)["seq"] for message in send_all(start())] == [3, 4]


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


@pytest.mark.parametrize("publish", ["each", "batch"])
def test_each_horizon_can_have_a_topic(start, publish):
    core = start(Config(horizon=("1s", "1m")), publish=publish, signals_topic="out/{horizon}/{symbol}")
    count = 0
    for topic, message in published(core, TICKS[:40]):
        for one in message if publish == "batch" else [message]:
            assert topic == f"out/{one['horizon']}/{one['symbol']}"
            count += 1
    assert count == 80
