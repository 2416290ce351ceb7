"""Reads what a live engine has recorded. It may be running meanwhile."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.engine.core import Engine
from stream_engine.records.signals import Signal, SignalBatch
from stream_engine.service.store.checkpoints import Checkpoints
from stream_engine.service.store.folder import JOURNAL
from stream_engine.service.store.journal import Journal
from stream_engine.service.store.recovery import Replay, merged


class Difference(NamedTuple):
    recorded: Signal | None  # None where that side ran out of signals
    replayed: Signal | None


class Verdict(NamedTuple):
    signals: int  # that agreed
    difference: Difference | None


class Record:
    """`on_progress` is told what share of the journal has been read."""

    def __init__(self, journal: Journal, on_progress: Callable[[float], object]) -> None:
        self._journal, self._on_progress = journal, on_progress

    @property
    def trimmed(self) -> bool:
        """Whether the journal has dropped entries to stay under its cap."""
        return self._journal.first > 1

    @property
    def horizons(self) -> list[int | str]:
        return list(self._journal.notes["horizons"])

    def ticks(self) -> Iterator[TickBatch]:
        for entry in merged(self._journal.entries()):
            yield TickBatch(self._journal.symbols, entry.ticks)
            self._reached(entry.position)

    def signals(self) -> Iterator[SignalBatch]:
        for entry in merged(self._journal.entries()):
            yield self._batch(entry.signals)
            self._reached(entry.position)

    def verify(self) -> Verdict:
        """Replays the ticks from the oldest sound checkpoint, and compares the signals bit for bit."""
        checkpoints = Checkpoints(self._journal.path.parent)
        position, snapshot = checkpoints.first_sound(checkpoints.positions())
        agreed = 0
        for entry, replayed in Replay(Engine.restore(snapshot), self._journal, position):
            if replayed.tobytes() != entry.signals.tobytes():
                at = 0
                while entry.signals[at : at + 1].tobytes() == replayed[at : at + 1].tobytes():
                    at += 1
                sides = (self._batch(side[at : at + 1]).signals() for side in (entry.signals, replayed))
                return Verdict(agreed + at, Difference(*(side[0] if side else None for side in sides)))
            agreed += len(replayed)
            self._reached(entry.position)
        return Verdict(agreed, None)

    def _batch(self, stored: Array) -> SignalBatch:
        return SignalBatch(self._journal.symbols, self.horizons, stored)

    def _reached(self, position: int) -> None:
        first = self._journal.first
        self._on_progress((position - first + 1) / (self._journal.last - first + 1))


@contextlib.contextmanager
def open_record(folder: Path, on_progress: Callable[[float], object] = float) -> Iterator[Record]:
    if not (folder / JOURNAL).is_file():
        raise InputError(
            f"{folder} holds no record of a live engine; give --state the folder that `run` used"
        )
    with contextlib.closing(Journal(folder / JOURNAL, read_only=True)) as journal:
        yield Record(journal, on_progress)
