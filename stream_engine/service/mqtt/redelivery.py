"""Tells messages that the broker sends again from new ones, and notices those that it dropped."""

import zlib
from collections import Counter
from collections.abc import Sequence

from stream_connectors.mqtt.broker import Message

_PACKET_IDS = 65_535
_TRUSTED_RUN = 100  # of ids in sequence, after which a gap means a drop


def mark_of(message: Message) -> int:
    """A message's packet id, topic and bytes in 64 bits."""
    checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
    return checksum << 32 | (len(message.payload) & 0xFFFF) << 16 | message.packet_id


class Redelivery:
    """On a resumed session the broker first sends again, in order, all that it has no acknowledgement for.

    Some of that may be in the journal. The DUP flag does not tell: it is also set on messages that were
    sent but never read. So a message is skipped only while each one so far has matched a journalled one.
    """

    def __init__(self) -> None:
        self._expected: Counter[int] = Counter()
        self._last_id = self._in_sequence = 0
        self.dropped = 0

    def begin(self, marks: Sequence[int]) -> None:
        """Takes the marks of the journalled messages that the broker may send again, oldest first."""
        self._expected = Counter(marks)
        self._last_id = self._in_sequence = 0
        for mark in marks[-10 * _TRUSTED_RUN :]:
            self._skipped_before(mark & 0xFFFF)

    def admit(self, message: Message) -> int | None:
        """The mark to journal for a new QoS 1 message; None for one that is in the journal already."""
        mark = mark_of(message)
        if self._expected:
            if message.resent and self._expected[mark] > 0:
                self._expected[mark] -= 1
                return None
            self._expected.clear()
        self.dropped += self._skipped_before(message.packet_id)
        return mark

    def _skipped_before(self, packet_id: int) -> int:
        """Mosquitto numbers messages in sequence, those that it drops too. Other brokers may reuse ids."""
        last, self._last_id = self._last_id, packet_id
        skipped = (packet_id - last - 1) % _PACKET_IDS
        if not skipped:
            self._in_sequence += 1
        elif self._in_sequence < _TRUSTED_RUN or packet_id <= last < _PACKET_IDS // 2:
            self._in_sequence = skipped = 0
        return skipped
