"""Which signals are published, in what messages, and how far the broker has confirmed them."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np

from stream_connectors.mqtt.broker import Publication
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import duration_ns
from stream_engine.records.signals import SignalBatch
from stream_engine.service.counters import Counters
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.journal import Entry, Journal

ARRAY_SIGNALS = 256  # keeps a message under the 128 KiB that some brokers allow

_WORTH_A_THREAD = 4096  # signals

_encode = msgspec.json.Encoder().encode
_helper = ThreadPoolExecutor(1, "outbox")


class Outbox:
    """The journal is the queue: a signal is sent as it was stored, however often that takes."""

    def __init__(self, settings: ServiceConfig, journal: Journal, counters: Counters) -> None:
        self._settings, self._journal, self._counters = settings, journal, counters
        self._max_age_ns = duration_ns(settings.max_age) if settings.max_age else None
        self._topics: list[str] = []
        self._latest = Entry(0)
        self._prepared: tuple[int, Future[list[Publication]]] | None = None
        self._directions: dict[str, int] = dict(journal.notes.get("directions", {}))

        self.confirmed: int = journal.notes.get("confirmed", 0)
        self._sent = self.confirmed
        self._unconfirmed: deque[tuple[int, int]] = deque()  # position and number of signals
        self.backlog = 0
        for entry in journal.entries(self.confirmed):
            self.add(entry)

    def choose(self, signals: Array, now_ns: int) -> tuple[bytes, dict[str, Any]]:
        """An entry's `withheld`, and the notes to commit with it."""
        changes_only = self._settings.publish == "changes"
        if self._max_age_ns is None and not changes_only:
            return b"", self._forget_directions()
        withheld = np.zeros(len(signals), bool)
        if self._max_age_ns is not None:
            withheld = signals["ts"] < now_ns - self._max_age_ns
            self._counters.held_back += int(withheld.sum())
        notes = self._keep_changes(signals, withheld) if changes_only else self._forget_directions()
        return withheld.tobytes() if withheld.any() else b"", notes

    def prepare(self, entry: Entry, symbols: Sequence[str]) -> None:
        """Starts writing a large entry's messages on another thread, to use the wait for the disk."""
        if len(entry.signals) >= _WORTH_A_THREAD and self._sent >= self._latest.position:
            self._prepared = entry.position, _helper.submit(self._publications, entry, symbols)

    def add(self, entry: Entry) -> None:
        """Takes an entry that has been committed."""
        count = len(entry.signals) - entry.withheld.count(1)
        self._latest = entry
        self._unconfirmed.append((entry.position, count))
        self.backlog += count

    def rewind(self) -> None:
        self._sent = self.confirmed

    def next(self) -> tuple[int, list[Publication]] | None:
        """The next entry's position and messages. Pass that to `confirm` once the broker has them all."""
        if self._sent >= self._latest.position:
            return None
        at_hand = self._sent + 1 == self._latest.position
        entry = self._latest if at_hand else next(self._journal.entries(self._sent))
        self._sent = entry.position
        prepared, self._prepared = self._prepared, None
        if prepared and prepared[0] == entry.position:
            return entry.position, prepared[1].result()
        return entry.position, self._publications(entry, self._journal.symbols)

    def confirm(self, position: int) -> None:
        self.confirmed = position
        while self._unconfirmed and self._unconfirmed[0][0] <= position:
            count = self._unconfirmed.popleft()[1]
            self.backlog -= count
            self._counters.published += count

    def _publications(self, entry: Entry, symbols: Sequence[str]) -> list[Publication]:
        stored = entry.to_publish()
        topics = self._topics  # read once, since the other thread may replace it
        if len(topics) < len(symbols):
            self._topics = topics = [*topics, *map(self._settings.signal_topic, symbols[len(topics) :])]
        in_arrays = self._settings.publish == "batch"
        if in_arrays:
            stored = stored.take(np.argsort(stored["slot"], kind="stable"))
        signals = SignalBatch(symbols, self._journal.notes["horizons"], stored).signals()
        if not in_arrays:
            slots = stored["slot"].tolist()
            return [Publication(topics[slot], _encode(one)) for slot, one in zip(slots, signals, strict=True)]
        slots, starts, counts = np.unique(stored["slot"], return_index=True, return_counts=True)
        return [
            Publication(topics[slot], _encode(signals[first : min(first + ARRAY_SIGNALS, end)]))
            for slot, start, end in zip(slots.tolist(), starts.tolist(), starts + counts, strict=True)
            for first in range(start, end, ARRAY_SIGNALS)
        ]

    def _keep_changes(self, signals: Array, withheld: Array) -> dict[str, Any]:
        """Withholds each signal whose direction is the one last published for its symbol."""
        fresh = np.flatnonzero(~withheld)
        for index, (slot, direction) in zip(
            fresh, signals[["slot", "direction"]][fresh].tolist(), strict=True
        ):
            withheld[index] = self._directions.get(str(slot)) == direction
            self._directions[str(slot)] = direction
        return {} if withheld.all() else {"directions": dict(self._directions)}

    def _forget_directions(self) -> dict[str, Any]:
        had, self._directions = self._directions, {}
        return {"directions": {}} if had else {}
