"""Turns messages into the ticks that the engine is to learn, and accounts for all the rest."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt.topics import filter_pattern
from stream_connectors.ticks import TickBatch, symbol_name
from stream_engine.service.counters import Counters
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.transport import Message

_ENGINE_TOPICS = ("engines/+/status", "engines/+/rejected", "engines/+/scores/+", "engines/+/shards/+")
_TOPICS_REMEMBERED = 10_000


class Rejection(NamedTuple):
    topic: str | None
    start: str | None
    fault: str


class Intake:
    def __init__(self, settings: ServiceConfig, fields: Mapping[str, Any] | None, counters: Counters) -> None:
        self.rejections: deque[Rejection] = deque(maxlen=10)  # the latest, until they are reported
        self._counters = counters
        self._decoder = PayloadDecoder(fields, settings.tz)
        self._symbols = {symbol_name(symbol) for symbol in settings.symbols}
        self._subscribed = filter_pattern(*settings.subscriptions)
        self._of_engines = filter_pattern(*_ENGINE_TOPICS)
        self._tick_topics: set[str] = set()

    def decode(self, messages: Sequence[Message]) -> TickBatch:
        counters, decoder = self._counters, self._decoder
        ignored = decoder.ignored
        for message in messages:
            if message.topic not in self._tick_topics and not self._carries_ticks(message.topic):
                counters.ignored += 1
            elif message.retained:
                counters.retained += 1
            elif faults := decoder.add(message.topic, message.payload, message.arrival_ns):
                start = message.payload[:200].decode(errors="replace")
                self.reject(Rejection(message.topic[:200], start, faults[0]), len(faults))
        counters.ignored += decoder.ignored - ignored
        ticks = decoder.take()
        if self._symbols and not self._symbols.issuperset(ticks.symbols):
            wanted = np.array([symbol in self._symbols for symbol in ticks.symbols])[ticks.rows["symbol"]]
            counters.ignored += len(wanted) - int(wanted.sum())
            return TickBatch(ticks.symbols, ticks.rows[wanted])
        return ticks

    def reject(self, rejection: Rejection, count: int) -> None:
        self._counters.rejected += count
        self.rejections.append(rejection)

    def _carries_ticks(self, topic: str) -> bool:
        """A session may still hold messages of an earlier subscription."""
        if not self._subscribed.fullmatch(topic) or self._of_engines.fullmatch(topic):
            return False
        if len(self._tick_topics) < _TOPICS_REMEMBERED and len(topic) < 1000:
            self._tick_topics.add(topic)
        return True
