"""Turns messages into the ticks that the engine is to learn, and accounts for all the rest."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt.topics import filter_pattern, spellings, topic_level
from stream_connectors.ticks import LOSS, TickBatch
from stream_connectors.validation import symbol_name
from stream_engine.config import Config
from stream_engine.engine.stored.journal import Journal
from stream_engine.engine.stored.recovery import merged
from stream_engine.service.counters import Counters
from stream_engine.service.feed_gaps import FeedGaps
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.transport import Delivery

_ENGINE_TOPICS = [f"engines/+/{leaf}" for leaf in ("status", "rejected", "probe", "scores/#", "shards/#")]
_TOPICS_REMEMBERED = 10_000
_TICKS_RECALLED = 20_000  # from a journal that has no note of where each symbol's ids stood
_NOTE, _ID_RUNS = "decoder ", "id runs"


class Rejection(NamedTuple):
    topic: str | None
    start: str | None
    fault: str


class Intake:
    def __init__(
        self, settings: ServiceConfig, config: Config, fields: Mapping[str, Any] | None, counters: Counters
    ) -> None:
        self.rejections: deque[Rejection] = deque(maxlen=10)  # the latest, until they are reported
        self._counters = counters
        self._decoder = PayloadDecoder(
            fields,
            settings.tz,
            features=config.features,
            candle_time=config.candle_time,
            subscription=settings.ticks_topic,
        )
        self._decoder_state = self._decoder.state()
        self._gaps = FeedGaps()
        self._symbols = {symbol_name(symbol) for symbol in settings.symbols}
        self._subscribed = filter_pattern(*chain(*map(spellings, settings.subscriptions)))
        self._dotted = _dotted_levels(self._symbols)
        self._of_engines = filter_pattern(*_ENGINE_TOPICS)
        self._tick_topics: dict[str, str] = {}

    def resume(self, journal: Journal) -> None:
        """Takes up what earlier messages have taught."""
        notes = journal.notes
        self._decoder_state = {
            name: notes.get(_NOTE + name, new) for name, new in self._decoder_state.items()
        }
        self._decoder.restore(self._decoder_state)
        position, runs = notes.get(_ID_RUNS) or (journal.position_before(_TICKS_RECALLED), {})
        self._gaps = FeedGaps(runs)
        for entry in merged(journal.entries(position)):
            self._gaps.forget(entry.change.put_away if entry.change else ())
            self._gaps.mark(entry.ticks)
        if _ID_RUNS not in notes:
            journal.note(**self.id_runs(journal.last))

    def id_runs(self, position: int) -> dict[str, Any]:
        """A note of where each symbol's ids stand. The entries after `position` tell `resume` the rest."""
        return {_ID_RUNS: [position, self._gaps.state()]}

    def changed_notes(self) -> dict[str, Any]:
        """What must be committed with the ticks, for `resume`."""
        before, self._decoder_state = self._decoder_state, self._decoder.state()
        return {_NOTE + name: part for name, part in self._decoder_state.items() if part != before[name]}

    def forget(self, symbols: Iterable[str]) -> None:
        self._gaps.forget(symbols)

    def decode(self, messages: Sequence[Delivery], stale: bool) -> TickBatch:
        counters, decoder = self._counters, self._decoder
        ignored = decoder.ignored
        for message in messages:
            if not (topic := self._tick_topics.get(message.topic) or self._tick_topic(message.topic)):
                counters.ignored += 1
            elif message.retained:
                counters.retained += 1
            elif faults := decoder.add(topic, message.payload, message.arrival_ns, stale):
                start = message.payload[:200].decode(errors="replace")
                self.reject(Rejection(message.topic[:200], start, faults[0]), len(faults))
        counters.ignored += decoder.ignored - ignored
        ticks = decoder.take()
        if self._symbols and not self._symbols.issuperset(ticks.symbols):
            wanted = np.array([symbol in self._symbols for symbol in ticks.symbols])[ticks.rows["symbol"]]
            counters.ignored += len(wanted) - int(wanted.sum())
            ticks = _with_only_used_symbols(ticks.take(wanted))
        if np.count_nonzero(kinds := ticks.rows["kind"]):
            counters.feed_gaps += int(np.count_nonzero(kinds == LOSS))
        ticks, gaps = self._gaps.mark(ticks)
        counters.feed_gaps += gaps
        return ticks

    def reject(self, rejection: Rejection, count: int) -> None:
        self._counters.rejected += count
        self.rejections.append(rejection)

    def _tick_topic(self, delivered: str) -> str | None:
        """The topic as it was published to, if it carries ticks. A session may hold others from earlier."""
        if not self._subscribed.fullmatch(delivered) or self._of_engines.fullmatch(delivered):
            return None
        levels = f"{delivered}/"
        for split, whole in self._dotted.items():
            levels = levels.replace(split, whole)
        if len(self._tick_topics) < _TOPICS_REMEMBERED and len(delivered) < 1000:
            self._tick_topics[delivered] = levels[:-1]
        return levels[:-1]


def _with_only_used_symbols(ticks: TickBatch) -> TickBatch:
    used, ticks.rows["symbol"] = np.unique(ticks.rows["symbol"], return_inverse=True)
    return ticks._replace(symbols=[ticks.symbols[index] for index in used.tolist()])


def _dotted_levels(symbols: set[str]) -> dict[str, str]:
    """For each named symbol with a dot, its level as RabbitMQ delivers it, and as it was published."""
    split = {symbol: spellings(topic_level(symbol))[-1] for symbol in symbols if "." in symbol}
    return {f"/{parts}/": f"/{topic_level(name)}/" for name, parts in split.items() if parts not in symbols}
