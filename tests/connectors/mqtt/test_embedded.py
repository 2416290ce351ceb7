"""The embedded broker, as paho (under aiomqtt) and our own client see it."""

import asyncio
import socket

import aiomqtt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerLost, Publication
from stream_connectors.mqtt.embedded import embedded_broker, packets, routing
from tests.brokers import wait_for
from tests.live import Listener, publish

CONNECT_WITH_WILL = packets.packet(packets.CONNECT, b"\0\4MQTT\4\x06\0\1" + b"\0\1c" + b"\0\4will\0\4gone")


@pytest.fixture
def broker():
    with embedded_broker() as url:
        yield Broker(url)


def run(job):
    asyncio.run(asyncio.wait_for(job, 20))


async def take(messages, count):
    return [await anext(messages) for _ in range(count)]


def test_wildcards_retained_messages_and_each_qos(broker):
    async def talk():
        async with aiomqtt.Client(broker.host, broker.port) as client:
            for topic, payload in ("a/kept", b"old"), ("a/cleared", b"old"), ("a/cleared", b""):
                await client.publish(topic, payload, qos=1, retain=True)
            granted = await client.subscribe([("a/+", 2), ("b/#", 0), ("+/x", 1)])
            assert [getattr(code, "value", code) for code in granted] == [1, 0, 1]
            for topic, qos in ("a/x", 2), ("a/y/z", 1), ("$own/x", 1), ("b", 1), ("a/y", 0):
                await client.publish(topic, b"new", qos=qos, retain=True)
            await client.unsubscribe("b/#")
            await client.publish("b", b"unheard")
            await client.publish("a/end", b"x" * 300_000)
            got = [(one.topic.value, one.qos, one.retain) for one in await take(client.messages, 5)]
        assert got == [("a/kept", 1, 1), ("a/x", 1, 0), ("b", 0, 0), ("a/y", 0, 0), ("a/end", 0, 0)]

    run(talk())


def test_a_session_keeps_its_messages_in_order_and_gets_the_unacknowledged_again(broker, monkeypatch):
    monkeypatch.setattr(routing, "WINDOW", 3)

    async def talk():
        async with mqtt.connect(broker, session="s") as first, mqtt.connect(broker) as sender:
            await first.subscribe(["t"])
            await sender.confirm(await sender.publish(Publication("t", b"%d" % n) for n in range(5)))
            messages = first.messages()
            await take(messages, 3)
            await first.acknowledge(1)
            await take(messages, 1)
            async with mqtt.connect(broker, session="s") as second:
                again = await take(later := second.messages(), 3)
                await second.acknowledge(3)
                again += await take(later, 1)
                assert second.resumed
                assert [(one.payload, one.resent) for one in again] == [
                    (b"%d" % n, n < 4) for n in range(1, 5)
                ]
            with pytest.raises(BrokerLost):
                await anext(messages)

    run(talk())


@pytest.mark.parametrize(
    ("last_words", "heard"),
    [(b"", b"gone"), (b"\x30\xff\xff\xff\xff\x01", b"gone"), (b"\x30\3\0\1#", b"gone"), (b"\xe0\0", b"end")],
    ids=["silence", "a bad length", "a wildcard in a topic", "DISCONNECT"],
)
def test_the_will_is_published_unless_the_client_says_goodbye(broker, last_words, heard):
    def speak_until_hung_up_on():
        with socket.create_connection((broker.host, broker.port)) as client:
            client.sendall(CONNECT_WITH_WILL)
            assert client.recv(4) == b"\x20\2\0\0"
            client.sendall(last_words)
            assert client.recv(1) == b""

    async def talk():
        async with mqtt.connect(broker) as listener:
            await listener.subscribe(["will"])
            await asyncio.to_thread(speak_until_hung_up_on)
            await listener.publish([Publication("will", b"end")])
            assert (await anext(listener.messages())).payload == heard

    run(talk())


def test_what_waits_for_an_absent_client_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(routing, "BACKLOG_BYTES", 10_000)
    router, sent = routing.Router(), []
    session, _ = router.open_session(b"away", clean=False)
    router.subscribe(session, "t", 1)
    for _ in range(100):
        router.publish(packets.Published(b"t", bytes(800), 1, False))
    session.attach(type("Client", (), {"send": sent.append}))
    assert len(sent) == 10
    assert caplog.text.count("too far behind") == 1


@given(st.lists(st.sampled_from([0, 1, 127, 128, 16_383, 16_384]), max_size=5), st.integers(1, 400))
def test_packets_are_found_however_the_stream_is_cut(lengths, piece):
    whole = b"".join(packets.packet(packets.PUBLISH, bytes(length)) for length in lengths)
    stream, found = bytearray(), []
    for start in range(0, len(whole), piece):
        stream += whole[start : start + piece]
        found += packets.split(stream)
    assert (found, stream) == ([(0x30, bytes(length)) for length in lengths], b"")


def test_a_client_of_the_embedded_broker_gets_only_what_it_asked_for():
    status = Publication("engines/demo/status", b"{}", retain=True)
    with embedded_broker() as url, Listener(url, ["engines/#"]):
        publish(url, [status])
        with Listener(url, ["other/#", "engines/+/scores"]) as newcomer, Listener(url) as asker:
            publish(url, [Publication("engines/demo/scores", b"{}")])
            wait_for(lambda: "engines/demo/scores" in newcomer.latest and status.topic in asker.latest)
    assert list(newcomer.latest) == ["engines/demo/scores"]
