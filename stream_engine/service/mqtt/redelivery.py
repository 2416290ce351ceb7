"""Tells the messages that a broker sends again from new ones, whether or not it keeps their packet ids."""

import struct
import zlib
from collections import Counter

import numpy as np

from stream_connectors.mqtt.broker import Message

PACKET_IDS = 65_535

_MARK = struct.Struct("<HHI")  # the packet id, the payload's length, and a checksum of topic and payload
MARK_BYTES = _MARK.size
_ID_BYTES = 2
_CONTENT_BYTES = MARK_BYTES - _ID_BYTES

Marked = tuple[Message, bytes]


def mark_of(message: Message) -> bytes:
    checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
    return _MARK.pack(message.packet_id, len(message.payload) & 0xFFFF, checksum)


def packet_ids(marks: bytes) -> list[int]:
    ids: list[int] = np.frombuffer(marks, "<u2")[:: MARK_BYTES // _ID_BYTES].tolist()
    return ids


class Redelivery:
    """Filters the QoS 1 messages of one connection.

    A resumed session starts with all that the broker has no acknowledgement for, in order and flagged as
    resent. Some of that is in the journal. The flag does not say which, since it is also set on messages
    that were sent but never read.
    """

    def __init__(self, journalled: bytes) -> None:
        self.skipped = 0
        self.renumbered = False  # whether the broker has given journalled messages new ids
        self._journalled = journalled
        self._overlap = _Overlap(journalled) if journalled else None  # None once new messages have begun
        self._unmatched = Counter(
            journalled[at : at + MARK_BYTES] for at in range(0, len(journalled), MARK_BYTES)
        )
        self._doubtful: list[Marked] = []
        self._previous = b""
        self._recent: dict[int, bytes] = {}  # the latest mark with each packet id, on this connection
        self._past_resumption = False

    def admit(self, message: Message) -> list[Marked]:
        """The messages that are now known to be new: this one, none, or with it some that were in doubt."""
        mark = mark_of(message)
        if not message.resent:
            self._past_resumption = True
        elif self._repeats_this_connection(message, mark):
            self.skipped += 1
            return []
        self._recent[message.packet_id] = mark
        return [(message, mark)] if self._overlap is None else self._resume(message, mark, self._overlap)

    def _repeats_this_connection(self, message: Message, mark: bytes) -> bool:
        """A broker that tires of waiting for an acknowledgement may resend, even under a new id."""
        if self._recent.get(message.packet_id) == mark:
            return True
        content = mark[_ID_BYTES:]
        return self._past_resumption and any(one.endswith(content) for one in self._recent.values())

    def _resume(self, message: Message, mark: bytes, overlap: "_Overlap") -> list[Marked]:
        previous, self._previous = self._previous, mark
        if not message.resent or (self._unmatched and self._follows_the_journal(previous, message)):
            return self._end(message, mark)
        fits = overlap.extend(mark)
        if self._unmatched[mark] > 0:
            self._unmatched[mark] -= 1
            self.skipped += 1
            return []
        self._unmatched.clear()  # from here on, only the order of the contents can tell
        if not fits:
            return self._end(message, mark)
        self._doubtful.append((message, mark))
        if overlap.reaches_the_end:
            self.skipped, self._doubtful, self.renumbered = self.skipped + len(self._doubtful), [], True
        return []

    def _follows_the_journal(self, previous: bytes, message: Message) -> bool:
        """Whether the ids show that nothing journalled is left to come."""
        last = self._journalled[-MARK_BYTES:]
        return previous == last if previous else message.packet_id == packet_ids(last)[0] + 1

    def _end(self, message: Message, mark: bytes) -> list[Marked]:
        """Those in doubt only looked like journalled messages, since they did not lead to the last one."""
        new, self._doubtful, self._overlap = [*self._doubtful, (message, mark)], [], None
        self._unmatched.clear()
        return new


class _Overlap:
    """Follows whether the messages so far repeat a stretch of the journal, by their contents alone."""

    def __init__(self, marks: bytes) -> None:
        self._journal = np.frombuffer(marks, np.uint8).reshape(-1, MARK_BYTES)[:, _ID_BYTES:].tobytes()
        self._seen = bytearray()
        self._start = 0  # of the earliest such stretch; -1 if there is none

    def extend(self, mark: bytes) -> bool:
        content, end = mark[_ID_BYTES:], self._start + len(self._seen)
        self._seen += content
        if self._start >= 0 and self._journal[end : end + _CONTENT_BYTES] != content:
            self._start = self._journal.find(self._seen, self._start + 1)
        return self._start >= 0

    @property
    def reaches_the_end(self) -> bool:
        return self._journal.endswith(self._seen)
