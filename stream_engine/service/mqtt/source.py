"""A broker as the service's source: holds the messages that have been read and not yet learned."""

import asyncio
import logging
import time
from collections import deque

from stream_connectors.mqtt.broker import Message
from stream_connectors.mqtt.client import WINDOW, Connection
from stream_engine.service.counters import Counters
from stream_engine.service.mqtt.probes import PROBE_SECONDS
from stream_engine.service.mqtt.receiver import Receiver
from stream_engine.service.transport import Batch

log = logging.getLogger(__name__)

MOST_MESSAGES = WINDOW * 3 // 2  # a broker that keeps to its window never sends this many
MOST_BYTES = 256 * 2**20
_BATCH_MESSAGES = 1024
_BATCH_BYTES = 2**20


class MqttSource:
    """When it is full, QoS 1 messages wait at the broker, and QoS 0 messages are dropped."""

    def __init__(
        self, connection: Connection, receiver: Receiver, counters: Counters, arrived: asyncio.Event
    ) -> None:
        self._connection, self._receiver, self._counters = connection, receiver, counters
        self._arrived, self._room = arrived, asyncio.Event()
        self._messages: deque[Message] = deque()
        self._bytes = 0
        self._overrun = self._uncommitted = False
        self._taken = 0
        self._drops: deque[int] = deque()  # how many messages had been kept before each run of dropped ones

    @property
    def waiting_since_ns(self) -> int | None:
        return self._messages[0].arrival_ns if self._messages else None

    @property
    def full(self) -> bool:
        return len(self._messages) >= MOST_MESSAGES or self._bytes >= MOST_BYTES

    async def fill(self) -> None:
        """Reads until the connection is lost."""
        async for message in self._connection.messages():
            if self.full and not message.packet_id:
                self._counters.dropped += 1
                if not self._drops or self._drops[-1] != self._taken + len(self._messages):
                    self._drops.append(self._taken + len(self._messages))
                continue
            while self.full:
                self._room.clear()
                await self._room.wait()
            self._messages.append(message)
            self._bytes += len(message.payload) + len(message.topic)
            self._arrived.set()

    def take(self) -> list[Batch]:
        self._notice_overrun()
        if self._drops and self._drops[0] == self._taken:
            self._drops.popleft()
            self._receiver.note_loss()
        taken, size = [], 0
        before_drop = self._drops[0] - self._taken if self._drops else _BATCH_MESSAGES
        for _ in range(min(len(self._messages), _BATCH_MESSAGES, before_drop)):
            taken.append(message := self._messages.popleft())
            size += len(message.payload) + len(message.topic)
            if size >= _BATCH_BYTES:
                break
        self._bytes -= size
        self._taken += len(taken)
        self._uncommitted = True
        self._room.set()
        return self._receiver.sort(taken, time.time_ns())

    async def acknowledge(self) -> None:
        self._uncommitted = False
        await self._connection.acknowledge(self._receiver.acknowledgements(time.time_ns()))

    async def acknowledge_when_idle(self) -> None:
        """The acknowledgements that are held back go out once nothing comes, not even a probe."""
        while True:
            taken = self._taken
            await asyncio.sleep(1.25 * PROBE_SECONDS)
            if taken == self._taken and not self._uncommitted:
                await self._connection.acknowledge(self._receiver.acknowledgements(0, hold_back=False))

    def _notice_overrun(self) -> None:
        if not self._overrun and self._connection.overrun:
            self._overrun = True
            self._counters.broker_overruns += 1
            log.warning(
                "the broker breaks flow control: it has sent over %d unacknowledged messages, as "
                "Mosquitto 2.0.11 does; no tick is lost by that, but signals are delayed",
                WINDOW,
            )
