"""Drives the service's core by hand, with no broker."""

import json

from stream_connectors.mqtt.broker import Message, Publication
from stream_engine.service.core import Core
from stream_engine.service.mqtt.receiver import Receiver
from tests.live import START_NS, tick_messages

SECOND = 10**9
NOW = START_NS + 3600 * SECOND
TICKS = tick_messages(600)


class ConnectedCore(Core):
    """A core with the part of an MQTT session that does no I/O."""

    def connect(self, resumed):
        self.reconnect()
        if not resumed:
            self.journal.forget_marks()
        self.receiver = Receiver(self.journal.marks(), self.counters, None, resumed, START_NS)

    def receive(self, messages, now=NOW):
        for batch in self.receiver.sort(messages, NOW):
            self.take(batch, now)


def tick(topic="ticks/A", **fields):
    return Publication(topic, json.dumps({"ts": START_NS, "price": 100} | fields).encode())


def published(core, publications, now=NOW, **flags):
    learn(core, deliveries(publications, **flags), now)
    return [(message.topic, json.loads(message.payload)) for message in send_all(core)]


def deliveries(publications, first_id=1, **flags):
    return [
        Message(message.topic, message.payload, NOW, (first_id + i - 1) % 65_535 + 1, **flags)
        for i, message in enumerate(publications)
    ]


def learn(core, messages, now=NOW):
    core.receive(messages, now)
    return [None, *core.commit()][-1]


def send_all(core):
    sent = []
    while outgoing := core.outbox.next():
        sent += outgoing[1]
        core.outbox.confirm(outgoing[0])
    return sent


def by_name(publications):
    """Single signals in the form of `unbroken_signals`."""
    named = ((json.loads(message.payload), message.payload) for message in publications)
    return {(one["symbol"], one["seq"], one["horizon"]): text for one, text in named}
