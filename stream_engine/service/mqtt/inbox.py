"""Messages read from the broker and not yet learned."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from stream_connectors.mqtt.broker import Message
from stream_connectors.mqtt.client import WINDOW
from stream_engine.service.intake import Counters

MOST_MESSAGES = WINDOW * 3 // 2  # a broker that keeps to its window never fills the inbox
MOST_BYTES = 256 * 2**20
_BATCH_MESSAGES = 1024
_BATCH_BYTES = 2**20


class Inbox:
    """When it is full, QoS 1 messages wait at the broker, and QoS 0 messages are dropped."""

    def __init__(self, counters: Counters, changed: asyncio.Event) -> None:
        self.messages: deque[Message] = deque()
        self._counters, self._changed = counters, changed
        self._bytes = 0
        self._room = asyncio.Event()

    @property
    def full(self) -> bool:
        return len(self.messages) >= MOST_MESSAGES or self._bytes >= MOST_BYTES

    async def fill(self, source: AsyncIterator[Message]) -> None:
        async for message in source:
            if self.full and not message.packet_id:
                self._counters.dropped += 1
                continue
            while self.full:
                self._room.clear()
                await self._room.wait()
            self.messages.append(message)
            self._bytes += len(message.payload) + len(message.topic)
            self._changed.set()

    def take(self) -> list[Message]:
        batch, size = [], 0
        for _ in range(min(len(self.messages), _BATCH_MESSAGES)):
            batch.append(message := self.messages.popleft())
            size += len(message.payload) + len(message.topic)
            if size >= _BATCH_BYTES:
                break
        self._bytes -= size
        self._room.set()
        return batch
