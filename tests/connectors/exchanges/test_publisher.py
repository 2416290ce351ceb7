import sys

import pytest

from stream_connectors.errors import InputError
from stream_connectors.exchanges import require_ccxt
from stream_connectors.exchanges.publisher import Publisher
from stream_connectors.mqtt.broker import Broker
from stream_connectors.mqtt.embedded import embedded_broker
from tests.brokers import free_port, wait_for
from tests.connectors.exchanges.subscriber import in_background, ticks_at


def tick(number, symbol="x:A/B"):
    return {"symbol": symbol, "ts": 1000 + number, "price": 1.0}


@pytest.mark.parametrize(
    ("topic", "topics"),
    [("ticks/x", ["ticks/x"]), ("ticks/{symbol}", ["ticks/A%2F1", "ticks/B", "ticks/A%2F1"])],
)
def test_symbols_keep_their_order_among_each_other(topic, topics):
    ticks = [tick(number, symbol) for number, symbol in enumerate(["A/1", "A/1", "B", "A/1"])]
    with embedded_broker() as url, ticks_at(url) as got:
        publisher = Publisher(Broker(url), topic)
        for one in ticks:
            publisher.add(one)
        with in_background(publisher.run()):
            assert got.wait_for("price", 4) == ticks
    assert got.topics == topics


def test_a_full_buffer_keeps_the_newest_ticks_and_the_rest_are_a_counted_loss(caplog):
    with embedded_broker() as url, ticks_at(url) as got:
        publisher = Publisher(Broker(url), "ticks/x", buffer_bytes=400)
        for number in range(100):
            publisher.add(tick(number))
        with in_background(publisher.run()):
            got.wait_for("price", 10)
    assert got == [{"symbol": "x:A/B", "ts": 1089, "loss": True}, *map(tick, range(90, 100))]
    assert publisher.dropped == 90
    assert "90 ticks have been dropped" in caplog.text


def test_ticks_wait_for_a_broker_that_is_away(caplog):
    port = free_port()
    publisher = Publisher(Broker(f"mqtt://127.0.0.1:{port}"), "ticks/x")
    publisher.add(tick(1))
    with in_background(publisher.run()):
        wait_for(lambda: "no connection" in caplog.text)
        assert publisher.backlog == 1
        with embedded_broker(port=port):
            wait_for(lambda: publisher.published == 1)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ccxt", None)
    with pytest.raises(InputError, match=r"pip install '\.\[exchanges\]'"):
        require_ccxt()
