"""The order of work that makes each tick count once. It knows no network, clock or event loop.

For each batch its driver calls `take` and then `commit`. Only then does it acknowledge the messages and
publish what `outbox.next` gives, telling `outbox.confirm` what the broker has taken.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stream_connectors.errors import quoted
from stream_connectors.ticks import CLOSE_BAR, TickBatch, blank_ticks
from stream_engine.compiled.kernel import Array
from stream_engine.config import Config
from stream_engine.config.engine import duration_ns
from stream_engine.service.bar_timer import BarTimer
from stream_engine.service.counters import Counters
from stream_engine.service.intake import Intake, Rejection
from stream_engine.service.outbox import Outbox
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.folder import StateFolder
from stream_engine.service.store.journal import Entry
from stream_engine.service.transport import Batch

_MOST_THREADS = 4  # for large batches


class Core:
    def __init__(
        self, settings: ServiceConfig, config: Config, fields: Mapping[str, Any] | None = None
    ) -> None:
        self.counters = Counters()
        self.intake = Intake(settings, fields, self.counters)
        self.folder = StateFolder(settings.state, config, round(settings.journal_mb * 2**20))
        self.engine, self.journal = self.folder.engine, self.folder.journal
        self.engine.threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self.outbox = Outbox(settings, self.journal, self.counters)
        self.timer = BarTimer(config.bar_ns, duration_ns(settings.bar_grace))
        self._slots: dict[str, int] = {}
        self._uncommitted: tuple[Entry, bytes, dict[str, Any]] | None = None

    def reconnect(self) -> None:
        """Call on each new connection. Whatever the last one left unconfirmed is sent again."""
        self.commit()
        self.outbox.rewind()

    def take(self, batch: Batch, now_ns: int) -> None:
        ticks = self._learn(self.intake.decode(batch.messages), batch.marks, now_ns)
        if self.timer.in_use and len(ticks):
            self.timer.hear(ticks, self.engine.symbols, now_ns)
        self.counters.messages += len(batch.messages)
        self.counters.ticks += len(ticks)

    def close_bars(self, now_ns: int) -> None:
        """Closes the time bars that are due. The timer's word is recorded like a tick."""
        ends = self.timer.due(self.engine.open_bars(), now_ns)
        rows = blank_ticks(len(ends))
        rows["kind"], rows["symbol"], rows["ts"] = CLOSE_BAR, range(len(ends)), list(ends.values())
        self._learn(TickBatch(list(ends), rows), b"", now_ns)

    def commit(self) -> Entry | None:
        """Puts what was learned on disk. After `Unwritable`, call it again until it works."""
        if self._uncommitted is None:
            return None
        entry, marks, notes = self._uncommitted
        if not len(entry.ticks):
            self.journal.append_marks(marks)
            self._uncommitted = None
            return None
        self.folder.append(entry, marks, notes, lambda: self.outbox.prepare(entry, self.engine.symbols))
        self._uncommitted = None
        self.outbox.add(entry)
        return entry

    def tidy(self) -> None:
        """Notes how far the broker has confirmed, and lets old entries go."""
        self.journal.note(confirmed=self.outbox.confirmed)
        self.folder.trim(self.outbox.confirmed)

    def begin_checkpoint(self) -> Callable[[], None] | None:
        """The job of writing a checkpoint; None while the engine is ahead of the journal."""
        return None if self._uncommitted else self.folder.begin_checkpoint()

    def _learn(self, ticks: TickBatch, marks: bytes, now_ns: int) -> Array:
        assert self._uncommitted is None, "commit comes between batches"
        if not marks and not len(ticks.rows):
            return ticks.rows
        signals = self.engine.process(ticks).rows
        rows = self._by_slot(ticks)
        withheld, notes = self.outbox.choose(signals, now_ns)
        self._uncommitted = Entry(self.journal.last + 1, rows, signals, withheld), marks, notes
        self.counters.signals += len(signals)
        return rows

    def _by_slot(self, ticks: TickBatch) -> Array:
        """The ticks that the engine took, as the journal holds them."""
        symbols, known = self.engine.symbols, self._slots
        if len(known) < len(symbols):
            known.update((symbols[slot], slot) for slot in range(len(known), len(symbols)))
        slots = [known.get(symbol, -1) for symbol in ticks.symbols]
        rows, named = ticks.rows, np.array(slots, np.int32)[ticks.rows["symbol"]]
        if -1 in slots and len(refused := rows["symbol"][named < 0]):
            fault = (
                f"symbol {quoted(ticks.symbols[refused[0]])} is one too many: "
                f"max_symbols is {self.engine.config.max_symbols}"
            )
            self.intake.reject(Rejection(None, None, fault), len(refused))
            rows, named = rows[named >= 0], named[named >= 0]
        rows["symbol"] = named
        return rows
