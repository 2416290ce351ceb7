"""Which signals are published, in what messages, and how far the broker has confirmed them."""

import functools
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np

from stream_connectors.mqtt.broker import Publication
from stream_engine.config.engine import duration_ns
from stream_engine.engine.stored.entries import FORMAT, Entry
from stream_engine.engine.stored.journal import Journal
from stream_engine.records.signals import SignalBatch
from stream_engine.service.counters import Counters
from stream_engine.service.publish_changes import ChangeFilter
from stream_engine.service.settings import ServiceConfig

ARRAY_SIGNALS = 256  # keeps a message under the 128 KiB that some brokers allow

_WORTH_A_THREAD = 4096  # signals
_ENTRIES_AT_HAND = 4  # the latest; any others that are still to be sent are read back

_encode = msgspec.json.Encoder().encode
_encoding_thread = ThreadPoolExecutor(1, "outbox")


class Outbox:
    """The journal is the queue: a signal is sent as it was stored, however often that takes."""

    def __init__(self, settings: ServiceConfig, journal: Journal, counters: Counters) -> None:
        self._settings, self._journal, self._counters = settings, journal, counters
        self._max_age_ns = duration_ns(settings.max_age) if settings.max_age else None
        self._topic = functools.lru_cache(2**15)(settings.signal_topic)
        self._at_hand: deque[Entry] = deque(maxlen=_ENTRIES_AT_HAND)
        self._prepared: tuple[int, Future[list[Publication]]] | None = None
        self._changes = ChangeFilter(journal.notes)
        if settings.publish != "changes":
            journal.note(**self._changes.forget_all())

        self.confirmed: int = journal.notes.get("confirmed", 0)
        self._sent = self.confirmed
        self._unconfirmed: deque[tuple[int, int]] = deque()  # position and number of signals
        self.backlog = 0
        for entry in journal.entries(self.confirmed):
            self.add(entry)

    def choose(self, signals: SignalBatch, now_ns: int, notes: dict[str, Any]) -> bytes:
        """An entry's `withheld`. It may add to the notes that are to be committed with the entry."""
        changes_only = self._settings.publish == "changes"
        if self._max_age_ns is None and not changes_only:
            return b""
        withheld = np.zeros(len(signals.rows), bool)
        if self._max_age_ns is not None:
            withheld = signals.rows["ts"] < now_ns - self._max_age_ns
            self._counters.held_back += int(withheld.sum())
        if changes_only:
            self._changes.withhold(signals, withheld, now_ns, notes)
        return withheld.tobytes() if withheld.any() else b""

    def forget(self, symbols: Iterable[str], horizons: Sequence[int | str]) -> dict[str, None]:
        """For symbols that are put away. Gives the notes to remove."""
        return self._changes.forget(symbols, horizons)

    def renewals(self, now_ns: int) -> list[Publication]:
        """Calls to send before those that consumers hold expire. Not between `choose` and the commit."""
        if self._sent < self._journal.last:
            return []
        return [one for signals in self._changes.renewals(now_ns) for one in self._messages(signals)]

    def prepare(self, entries: Sequence[Entry]) -> None:
        """Starts writing a large entry's messages on another thread, to use the wait for the disk."""
        if entries and len(entries[0].signals) >= _WORTH_A_THREAD and self._sent >= self._journal.last:
            self._prepared = entries[0].position, _encoding_thread.submit(self._publications, entries[0])

    def add(self, entry: Entry) -> None:
        """Takes an entry that has been committed."""
        count = len(entry.signals) - entry.withheld.count(1)
        self._at_hand.append(entry)
        self._unconfirmed.append((entry.position, count))
        self.backlog += count

    def rewind(self) -> None:
        self._sent = self.confirmed

    def next(self) -> tuple[int, list[Publication]] | None:
        """The next entry's position and messages. Pass that to `confirm` once the broker has them all."""
        if self._sent >= self._journal.last:
            return None
        if self._at_hand and self._at_hand[0].position == self._sent + 1:
            entry = self._at_hand.popleft()
        else:
            entry = next(self._journal.entries(self._sent))
            if self._at_hand and self._at_hand[0].position == entry.position:
                self._at_hand.popleft()
        self._sent = entry.position
        prepared, self._prepared = self._prepared, None
        if prepared and prepared[0] == entry.position:
            return entry.position, prepared[1].result()
        return entry.position, self._publications(entry)

    def confirm(self, position: int) -> None:
        self.confirmed = position
        while self._unconfirmed and self._unconfirmed[0][0] <= position:
            count = self._unconfirmed.popleft()[1]
            self.backlog -= count
            self._counters.published += count

    def _publications(self, entry: Entry) -> list[Publication]:
        signals = SignalBatch(entry.era.symbols, entry.era.horizons, entry.to_publish())
        messages = self._messages(signals)
        return messages if entry.era.format == FORMAT else list(map(_as_first_sent, messages))

    def _messages(self, batch: SignalBatch) -> list[Publication]:
        if self._settings.publish != "batch":
            return [
                Publication(self._topic(one.symbol, one.horizon), _encode(one)) for one in batch.signals()
            ]
        groups = batch.rows["slot"].astype(np.int64) * len(batch.horizons)
        if "{horizon}" in self._settings.signals_topic:
            groups += batch.rows["horizon"]
        rows = batch.rows.take(np.argsort(groups, kind="stable"))
        ends = np.cumsum(np.unique(groups, return_counts=True)[1]).tolist()
        arrays = (  # made one at a time, so that each is encoded while it is still in the cache
            batch._replace(rows=rows[first : min(first + ARRAY_SIGNALS, end)]).signals()
            for start, end in zip([0, *ends], ends, strict=False)
            for first in range(start, end, ARRAY_SIGNALS)
        )
        return [
            Publication(self._topic(array[0].symbol, array[0].horizon), _encode(array)) for array in arrays
        ]


def _as_first_sent(message: Publication) -> Publication:
    """A repeat is identical, even after an upgrade, and signals of format 1 did not say when they expire."""
    decoded = msgspec.json.decode(message.payload)
    for signal in decoded if isinstance(decoded, list) else [decoded]:
        del signal["expires"]
    return message._replace(payload=_encode(decoded))
