"""Drives the service's core by hand, with no broker."""

import json

from stream_connectors.mqtt.broker import Message
from tests.live import START_NS

NOW = START_NS + 3600 * 10**9


def deliveries(publications, first_id=1, **flags):
    return [
        Message(message.topic, message.payload, NOW, (first_id + i - 1) % 65_535 + 1, **flags)
        for i, message in enumerate(publications)
    ]


def learn(core, messages, now=NOW):
    core.take(messages, now)
    return core.commit()


def send_all(core):
    sent = []
    while outgoing := core.outbox.next():
        sent += outgoing[1]
        core.outbox.confirm(outgoing[0])
    return sent


def by_name(publications):
    """Single signals in the form of `unbroken_signals`."""
    named = ((json.loads(message.payload), message.payload) for message in publications)
    return {(one["symbol"], one["seq"]): text for one, text in named}
