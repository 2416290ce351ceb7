"""The order of work that makes each tick count once. It knows no network, clock or event loop.

Its driver calls `take` for some batches and then `commit`. Only then does it acknowledge the messages and
publish what `outbox.next` gives, telling `outbox.confirm` what the broker has taken.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stream_connectors.errors import quoted
from stream_connectors.ticks import CLOSE_BAR, LOSS, TickBatch, blank_ticks
from stream_engine.config import Config
from stream_engine.engine.refusals import UNFIT_CANDLES
from stream_engine.engine.stored.entries import Change, Entry
from stream_engine.engine.stored.recovery import changed
from stream_engine.service.bar_timer import BarTimer
from stream_engine.service.counters import Counters
from stream_engine.service.intake import Intake, Rejection
from stream_engine.service.outbox import Outbox
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.shelf import used_symbols
from stream_engine.service.store.states import open_state
from stream_engine.service.transport import Batch


class Core:
    def __init__(
        self, settings: ServiceConfig, config: Config, fields: Mapping[str, Any] | None = None
    ) -> None:
        self.counters = Counters()
        self.intake = Intake(settings, config, fields, self.counters)
        self.folder = open_state(Path(settings.state), config, round(settings.journal_mb * 2**20))
        self.engine, self.journal = self.folder.engine, self.folder.journal
        self.intake.resume(self.journal)
        self.outbox = Outbox(settings, self.journal, self.counters)
        self.timer = BarTimer(config.bar_ns, config.grace_ns)
        self._left_out = self.engine.duplicates, self.engine.unfit  # as last counted
        # What the next commit is to write.
        self._entries: list[Entry] = []
        self._marks = b""
        self._notes: dict[str, Any] = {}

    def reconnect(self) -> None:
        """Call on each new connection. Whatever the last one left unconfirmed is sent again."""
        self.commit()
        self.outbox.rewind()

    def take(self, batch: Batch, now_ns: int) -> None:
        if batch.after_loss:
            self._learn(_rows_of(LOSS, self.engine.symbols, now_ns), now_ns)
        self._marks += batch.marks
        if batch.messages:
            self.counters.messages += len(batch.messages)
            self._learn(self.intake.decode(batch.messages, batch.stale), now_ns)
            self._notes |= self.intake.changed_notes()

    def close_bars(self, now_ns: int) -> None:
        """Closes the time bars that are due. The timer's word is recorded like a tick."""
        if ends := self.timer.due(self.engine.open_bars(), now_ns):
            self._learn(_rows_of(CLOSE_BAR, ends, list(ends.values())), now_ns)

    def commit(self) -> list[Entry]:
        """Puts what was learned on disk. After `Unwritable`, call it again until it works."""
        entries = self._entries
        if entries or self._marks or self._notes:
            self.folder.append(entries, self._marks, self._notes, lambda: self.outbox.prepare(entries))
            self._entries, self._marks, self._notes = [], b"", {}
        for entry in entries:
            self.outbox.add(entry)
        return entries

    def tidy(self) -> None:
        """Notes how far the broker has confirmed, and lets old entries go."""
        with self.journal.without_waiting():
            self.journal.note(confirmed=self.outbox.confirmed)
            self.folder.trim(self.outbox.confirmed)

    def begin_checkpoint(self) -> Callable[[], None] | None:
        """The job of writing a checkpoint; None while the engine is ahead of the journal."""
        if self._entries:
            return None
        self._notes |= self.intake.id_runs(self.journal.last)
        return self.folder.begin_checkpoint()

    def count_left_out(self) -> None:
        """Brings the counters up to date with the ticks that the engine itself has left out."""
        (duplicates, unfit), self._left_out = self._left_out, (self.engine.duplicates, self.engine.unfit)
        self.counters.duplicates += self._left_out[0] - duplicates
        if self._left_out[1] > unfit:
            self.intake.reject(Rejection(None, None, UNFIT_CANDLES), self._left_out[1] - unfit)

    def _learn(self, ticks: TickBatch, now_ns: int) -> None:
        if not len(ticks.rows):
            return
        if all(map(self.engine.slots.__contains__, ticks.symbols)):
            self._learn_piece(ticks, None, now_ns)
            return
        for piece in self.folder.shelf.pieces(ticks):
            if change := self.folder.shelf.change_for(self.engine, used_symbols(piece)):
                self.count_left_out()
                changed(self.engine, change)
                self._left_out = self.engine.duplicates, self.engine.unfit
                self._notes |= self.outbox.forget(change.put_away, self.engine.horizons)
                self.intake.forget(change.put_away)
            self._learn_piece(piece, change, now_ns)

    def _learn_piece(self, ticks: TickBatch, change: Change | None, now_ns: int) -> None:
        signals = self.engine.process(ticks)
        withheld = self.outbox.choose(signals, now_ns, self._notes)
        position = self.journal.last + len(self._entries) + 1
        entry = Entry(position, self.folder.era(), self._by_slot(ticks), signals.rows, withheld, change)
        self._entries.append(entry)
        rows = entry.market_rows()
        self.counters.ticks += len(rows)
        self.counters.signals += len(signals.rows)
        if self.timer.in_use and len(rows):
            self.timer.hear(rows, self.engine.symbols, now_ns)

    def _by_slot(self, ticks: TickBatch) -> TickBatch:
        """The ticks that the engine took, as the journal holds them."""
        slots = [self.engine.slots.get(symbol, -1) for symbol in ticks.symbols]
        named = np.array(slots, np.int32)[ticks.rows["symbol"]]
        if -1 in slots and len(refused := ticks.rows["symbol"][named < 0]):
            fault = (
                f"symbol {quoted(ticks.symbols[refused[0]])} is one too many: "
                f"max_symbols is {self.engine.config.max_symbols}, and members of baskets fill it"
            )
            self.intake.reject(Rejection(None, None, fault), len(refused))
            ticks, named = ticks.take(named >= 0), named[named >= 0]
        ticks.rows["symbol"] = named
        return TickBatch(self.engine.symbols, *ticks[1:])


def _rows_of(kind: int, symbols: Iterable[str], times: int | list[int]) -> TickBatch:
    """One row for each symbol."""
    names = list(symbols)
    rows = blank_ticks(len(names))
    rows["kind"], rows["symbol"], rows["ts"] = kind, range(len(names)), times
    return TickBatch(names, rows)
