"""Turns one connection's deliveries into batches of new messages. It does no I/O."""

from collections.abc import Sequence

import numpy as np

from stream_connectors.mqtt.broker import Message
from stream_engine.service.counters import Counters
from stream_engine.service.mqtt.redelivery import Redelivery
from stream_engine.service.transport import Batch


class Receiver:
    def __init__(self, journalled_marks: bytes, counters: Counters) -> None:
        self._counters = counters
        self._redelivery = Redelivery()
        self._redelivery.begin(np.frombuffer(journalled_marks, "<u8").tolist())
        self._unacknowledged = 0

    def sort(self, messages: Sequence[Message]) -> list[Batch]:
        new, marks, dropped = [], [], self._redelivery.dropped
        for message in messages:
            self._unacknowledged += message.packet_id > 0
            if not message.packet_id:
                new.append(message)
            elif (mark := self._redelivery.admit(message)) is not None:
                new.append(message)
                marks.append(mark)
        self._counters.redelivered += len(messages) - len(new)
        self._counters.broker_dropped += self._redelivery.dropped - dropped
        return [Batch(new, np.array(marks, "<u8").tobytes())]

    def acknowledgements(self) -> int:
        """How many of the oldest deliveries to acknowledge, now that all batches so far are on disk."""
        count, self._unacknowledged = self._unacknowledged, 0
        return count
