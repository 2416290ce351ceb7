"""Tells messages that the broker sends again from new ones, and notices those that it dropped."""

import zlib
from collections import Counter, deque
from collections.abc import Iterable

from stream_connectors.broker import Message

_PACKET_IDS = 65_535
REMEMBERED = _PACKET_IDS // 2  # any more, and a new message could be taken for an old one with its id


def mark_of(message: Message) -> int:
    """A message's packet id, topic and bytes in 64 bits."""
    checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
    return checksum << 32 | (len(message.payload) & 0xFFFF) << 16 | message.packet_id


class Redelivery:
    """On a resumed session the broker first sends again, in order, all that it has no acknowledgement for.

    Some of that may be in the journal. The DUP flag does not tell: it is also set on messages that were
    sent but never read. So a message is skipped only while each one so far has matched a journalled one.
    """

    def __init__(self, marks: Iterable[int] = ()) -> None:
        self._recent = deque(marks, maxlen=REMEMBERED)
        self._expected: Counter[int] = Counter()
        self._last_id = 0
        self._in_sequence = 0
        self.dropped = 0

    def begin(self, resumed: bool) -> None:
        if not resumed:
            self._recent.clear()
        self._expected = Counter(self._recent)
        self._last_id = self._in_sequence = 0
        dropped = self.dropped
        for mark in self._recent:
            self._follow(mark & 0xFFFF)
        self.dropped = dropped

    def admit(self, message: Message) -> int | None:
        """The mark to journal for a new QoS 1 message; None for one that is in the journal already."""
        mark = mark_of(message)
        if self._expected:
            if message.resent and self._expected[mark] > 0:
                self._expected[mark] -= 1
                return None
            self._expected.clear()
        self._recent.append(mark)
        self._follow(message.packet_id)
        return mark

    def _follow(self, packet_id: int) -> None:
        """Mosquitto numbers messages in sequence, those that it drops too. Other brokers may reuse ids."""
        skipped = (packet_id - self._last_id - 1) % _PACKET_IDS
        if not skipped:
            self._in_sequence += 1
        elif self._in_sequence >= 100 and (packet_id > self._last_id or self._last_id > REMEMBERED):
            self.dropped += skipped
        else:
            self._in_sequence = 0
        self._last_id = packet_id
