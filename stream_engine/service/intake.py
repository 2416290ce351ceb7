"""Turns messages into the ticks that the engine is to learn, and accounts for all the rest."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt.broker import Message
from stream_connectors.mqtt.topics import filter_pattern
from stream_connectors.ticks import TickBatch, symbol_name
from stream_engine.service.settings import ServiceConfig

_ENGINE_TOPICS = ("engines/+/status", "engines/+/rejected", "engines/+/scores/+", "engines/+/shards/+")
_TOPICS_REMEMBERED = 10_000


@dataclass(slots=True)
class Counters:
    """Totals since the process started."""

    messages: int = 0
    ticks: int = 0
    signals: int = 0
    published: int = 0  # signals that the broker has confirmed
    held_back: int = 0  # signals older than max_age
    rejected: int = 0
    ignored: int = 0  # heartbeats, signals, and other topics' or symbols' ticks
    retained: int = 0
    duplicates: int = 0  # trades with an id seen before
    redelivered: int = 0
    dropped: int = 0  # QoS 0 messages that came faster than they could be taken
    broker_dropped: int = 0
    broker_overruns: int = 0
    sessions_lost: int = 0
    disconnects: int = 0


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
