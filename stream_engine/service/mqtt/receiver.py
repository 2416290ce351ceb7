"""Turns one connection's deliveries into batches of new messages. It does no I/O."""

from collections.abc import Sequence

from stream_connectors.mqtt.broker import Message
from stream_engine.service.counters import Counters
from stream_engine.service.mqtt.probes import Probes
from stream_engine.service.mqtt.redelivery import MARK_BYTES, PACKET_IDS, Redelivery, packet_ids
from stream_engine.service.transport import STALE_NS, Batch

# The newest acknowledgements are kept back, so that a redelivery always starts with journalled messages.
# Otherwise a broker that renumbers could start with a new message that looks just like the last one.
HELD_BACK = 8

_TRUSTED_RUN = 100  # of packet ids in sequence, after which a gap means a drop
_LULL_NS = 100 * 10**6
_LONGEST_BACKLOG_NS = 10 * 10**9


class Receiver:
    """`probes` is None if the broker does not let the engine hear its own."""

    def __init__(
        self, journalled_marks: bytes, counters: Counters, probes: Probes | None, resumed: bool, now_ns: int
    ) -> None:
        self.saw_qos_0 = False
        self._counters, self._probes = counters, probes
        self._probe_topics = probes.topics if probes else ()
        self._redelivery = Redelivery(journalled_marks)
        self._last_id = self._in_sequence = 0
        for packet_id in packet_ids(journalled_marks[-10 * _TRUSTED_RUN * MARK_BYTES :]):
            self._follows_a_gap(packet_id)
        self._after_loss, self._most_held = False, HELD_BACK
        self._in_backlog = resumed
        self._connected_ns = self._acknowledged_ns = now_ns
        self._unacknowledged = self._most_unacknowledged = self._since_probe = 0

    def sort(self, messages: Sequence[Message], now_ns: int) -> list[Batch]:
        """A batch ends at each probe and at each loss, since what follows is known differently."""
        batches: list[Batch] = []
        new: list[Message] = []
        marks: list[bytes] = []
        redelivery, skipped = self._redelivery, self._redelivery.skipped
        self._watch_for_a_lull(messages, now_ns)

        def end_batch() -> None:
            if new or marks:
                stale = bool(new) and self._is_stale(new[0], now_ns)
                batches.append(Batch(new.copy(), b"".join(marks), stale, self._after_loss))
                self._after_loss = False
                new.clear()
                marks.clear()

        for delivered in messages:
            self._unacknowledged += delivered.packet_id > 0
            self._since_probe += delivered.packet_id > 0
            for message, mark in redelivery.admit(delivered) if delivered.packet_id else [(delivered, b"")]:
                if not mark:
                    self.saw_qos_0 |= not (message.retained or message.topic.startswith("engines/"))
                else:
                    if self._follows_a_gap(message.packet_id):
                        end_batch()
                        self._counters.broker_dropped += 1
                        self.note_loss()
                    marks.append(mark)
                if self._probes and message.topic in self._probe_topics:
                    if new:
                        end_batch()
                    self._probes.hear(message.payload)
                    self._since_probe = 0
                else:
                    new.append(message)
        end_batch()
        self._counters.redelivered += redelivery.skipped - skipped
        return batches

    def note_loss(self) -> None:
        """Says that messages are missing before the next one."""
        self._after_loss = True

    def acknowledgements(self, now_ns: int, hold_back: bool = True) -> int:
        """How many of the oldest deliveries to acknowledge, now that all batches so far are on disk."""
        self._most_unacknowledged = max(self._most_unacknowledged, self._unacknowledged)
        # Half of what the broker has been seen to allow seldom stalls it. A probe is like no other message,
        # so nothing before it need be held.
        held = min(self._most_held, self._most_unacknowledged // 2, self._since_probe, self._unacknowledged)
        count = self._unacknowledged - held * hold_back
        self._unacknowledged -= count
        if hold_back:
            self._acknowledged_ns = now_ns
        elif self._probes and count:  # not even a probe came, so the broker's window is no wider than this
            self._most_held = min(self._most_held, count // 2)
        return count

    def _is_stale(self, message: Message, now_ns: int) -> bool:
        if self._probes and self._probes.latest_ns:
            return now_ns - self._probes.latest_ns > STALE_NS
        sent_ns = self._connected_ns if self._probes else message.arrival_ns
        return self._in_backlog or now_ns - sent_ns > STALE_NS

    def _watch_for_a_lull(self, messages: Sequence[Message], now_ns: int) -> None:
        """Without probes, a backlog is over when the broker pauses or, much later, sends one at a time."""
        if self._in_backlog and not self._probes and messages:
            paused = messages[0].arrival_ns - self._acknowledged_ns > _LULL_NS
            trickles = len(messages) == 1 and now_ns - self._connected_ns > _LONGEST_BACKLOG_NS
            self._in_backlog = not (paused or trickles)

    def _follows_a_gap(self, packet_id: int) -> bool:
        """Mosquitto numbers messages in sequence, those that it drops too. Others go back to 1 at will.

        The ids wrap round, so the gap does not tell how many are missing.
        """
        last, self._last_id = self._last_id, packet_id
        if packet_id == last % PACKET_IDS + 1:
            self._in_sequence += 1
            return False
        gap = self._in_sequence >= _TRUSTED_RUN and packet_id != 1 and not self._redelivery.renumbered
        if not gap:
            self._in_sequence = 0
        return gap
