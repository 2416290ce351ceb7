"""Carries the bridge's ticks to a broker, in the order of their arrival, and keeps them while it is away."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Iterator

import msgspec

from stream_connectors.exchanges.feeds import Tick
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, Publication
from stream_connectors.mqtt.reconnecting import Reconnector
from stream_connectors.mqtt.topics import topic_level

log = logging.getLogger(__name__)

BUFFER_BYTES = 64 * 2**20

_MESSAGE_BYTES = 100_000  # some brokers allow only 128 KiB
_TICKS_AT_ONCE = 5000
_PAUSE_SECONDS = 0.005  # during this pause a busy market's ticks gather into one message

_encode = msgspec.json.Encoder().encode

Encoded = tuple[str, int, bytes]  # a tick's symbol, time and JSON


class Publisher:
    """Symbols are never sorted into messages of their own: one would then seem to know another's future."""

    def __init__(self, broker: Broker, topic: str, buffer_bytes: int = BUFFER_BYTES) -> None:
        self.published = self.dropped = 0
        self._broker, self._topic, self._room = broker, topic, buffer_bytes
        self._waiting: deque[Encoded] = deque()
        self._unconfirmed: list[Encoded] = []
        self._losses: dict[str, int] = {}  # the time of each symbol's last dropped tick
        self._has_ticks = asyncio.Event()

    @property
    def backlog(self) -> int:
        return len(self._waiting) + len(self._unconfirmed)

    def add(self, tick: Tick) -> None:
        text = _encode(tick)
        self._waiting.append((tick["symbol"], tick["ts"], text))
        self._room -= len(text)
        self._has_ticks.set()
        while self._room < 0:
            if not self._losses:
                log.warning("the buffer for %s is full, so the oldest ticks are being dropped", self._broker)
            symbol, self._losses[symbol], text = self._waiting.popleft()
            self._room += len(text)
            self.dropped += 1

    async def run(self) -> None:
        """Ends only with what a person must mend, such as refused credentials."""
        reconnector = Reconnector(self._broker, asyncio.Event())

        async def connect() -> None:
            async with mqtt.connect(self._broker) as connection:
                reconnector.let_in()
                log.info("bridging to %s at %s", self._topic, self._broker)
                await self._publish(connection)

        await reconnector.keep_running(connect)

    async def _publish(self, connection: mqtt.Connection) -> None:
        while True:
            if not self.backlog:
                self._has_ticks.clear()
                await self._has_ticks.wait()
            self._unconfirmed = self._unconfirmed or self._next_ticks()
            await connection.confirm(await connection.publish(self._messages(self._unconfirmed)))
            self.published += len(self._unconfirmed)
            self._unconfirmed = []
            if len(self._waiting) < _TICKS_AT_ONCE:
                await asyncio.sleep(_PAUSE_SECONDS)

    def _next_ticks(self) -> list[Encoded]:
        ticks = [self._waiting.popleft() for _ in range(min(len(self._waiting), _TICKS_AT_ONCE))]
        self._room += sum(len(text) for _, _, text in ticks)
        losses, self._losses = self._losses, {}
        if losses:
            log.warning("%s ticks have been dropped for want of room", f"{self.dropped:,}")
        marks = [(name, ts, _encode({"symbol": name, "ts": ts, "loss": True})) for name, ts in losses.items()]
        return marks + ticks

    def _messages(self, ticks: list[Encoded]) -> Iterator[Publication]:
        shared = "{symbol}" not in self._topic
        for symbol, run in itertools.groupby(ticks, lambda tick: "" if shared else tick[0]):
            topic, texts = self._topic.replace("{symbol}", topic_level(symbol)), [tick[2] for tick in run]
            count = max(_MESSAGE_BYTES // (max(map(len, texts)) + 1), 1)
            for first in range(0, len(texts), count):
                yield Publication(topic, b"[%b]" % b",".join(texts[first : first + count]))
