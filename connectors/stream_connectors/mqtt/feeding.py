"""Publishes recorded ticks as a live feed would."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_connectors.files.arrays import text_bytes
from stream_connectors.files.writing import json_lines
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.client import Connection, Receipts
from stream_connectors.mqtt.topics import topic_level
from stream_connectors.ticks import TickBatch

log = logging.getLogger(__name__)

_MESSAGES_AT_ONCE = 1024
_SHORTEST_WAIT_SECONDS = 0.002
_WAIT_WORTH_TELLING_SECONDS = 10


class Pace(NamedTuple):
    """`speed` times as fast as the ticks were recorded, or else a steady `rate` of ticks a second."""

    speed: float = math.inf
    rate: float | None = None


class Feeder:
    """With `per_message` above 1, each symbol's ticks that are due together travel in arrays."""

    def __init__(
        self,
        pace: Pace,
        topic: str = "ticks/{symbol}",
        per_message: int = 1,
        restamp: bool = False,
        features: Sequence[str] = (),
    ) -> None:
        self.confirmed = 0  # ticks that the broker has taken
        self._pace, self._topic, self._per_message, self._restamp = pace, topic, per_message, restamp
        self._features = features
        # Arrays need time to fill.
        self._shortest_wait = _SHORTEST_WAIT_SECONDS if per_message == 1 else 10 * _SHORTEST_WAIT_SECONDS

    async def send(self, connection: Connection, batches: Iterable[TickBatch]) -> None:
        """Ends when the broker has confirmed every tick."""
        unconfirmed: deque[tuple[Receipts, int]] = deque()

        async def confirm_all_but(latest: int) -> None:
            while len(unconfirmed) > latest:
                receipts, ticks = unconfirmed.popleft()
                await connection.confirm(receipts)
                self.confirmed += ticks

        async for ticks in self._when_due(batches):
            unconfirmed.append((await connection.publish(self._messages(ticks)), len(ticks.rows)))
            await confirm_all_but(8)  # so that a distant broker's round trip does not set the pace
        await confirm_all_but(0)

    async def _when_due(self, batches: Iterable[TickBatch]) -> AsyncIterator[TickBatch]:
        reading, schedule, started = iter(batches), _Schedule(self._pace), None
        most = min(_MESSAGES_AT_ONCE * self._per_message, 65_536)
        while batch := await asyncio.to_thread(next, reading, None):
            started = started or time.monotonic()
            due, sent = schedule.seconds(batch.rows["ts"]), 0
            while sent < len(due):
                if (wait := started + due[sent] - time.monotonic()) > _WAIT_WORTH_TELLING_SECONDS:
                    log.info("the next tick is due in %s s; --speed or --rate hurries it", f"{wait:,.0f}")
                await asyncio.sleep(max(wait, self._shortest_wait) if wait > 0 else 0)
                ready = min(int(due.searchsorted(time.monotonic() - started, "right")), sent + most)
                ticks, sent = batch.take(np.arange(sent, ready)), ready
                if self._restamp:
                    ticks.rows["ts"] = time.time_ns() // 1000 * 1000
                if len(ticks.rows):
                    yield ticks

    def _messages(self, ticks: TickBatch) -> list[Publication]:
        used, named = np.unique(ticks.rows["symbol"], return_inverse=True)
        ticks.rows["symbol"] = named
        symbols = [ticks.symbols[index] for index in used.tolist()]
        topics = [self._topic.replace("{symbol}", topic_level(symbol)) for symbol in symbols]
        payloads = (
            text_bytes(json_lines(ticks._replace(symbols=symbols), self._features))[1].tobytes().splitlines()
        )
        pairs = zip(named.tolist(), payloads, strict=True)
        if self._per_message == 1:
            return [Publication(topics[index], payload) for index, payload in pairs]
        by_symbol: list[list[bytes]] = [[] for _ in symbols]
        for index, payload in pairs:
            by_symbol[index].append(payload)
        return [
            Publication(topic, b"[%b]" % b",".join(own[start : start + self._per_message]))
            for topic, own in zip(topics, by_symbol, strict=True)
            for start in range(0, len(own), self._per_message)
        ]


class _Schedule:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._first_ns: float | None = None
        self._count, self._latest = 0, 0.0

    def seconds(self, times: NDArray[Any]) -> NDArray[Any]:
        """When the next ticks are due, counted from the first. A late one goes with the tick before it."""
        before, self._count = self._count, self._count + len(times)
        if self._pace.rate or not len(times):
            return np.arange(before, self._count) / (self._pace.rate or 1)
        if self._first_ns is None:
            self._first_ns = float(times[0])
        due = np.maximum.accumulate((times - self._first_ns) / 1e9 / self._pace.speed).clip(self._latest)
        self._latest = float(due[-1])
        return due
