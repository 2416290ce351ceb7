"""Reads what a live engine has recorded. It may be running meanwhile."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import FORMAT as SNAPSHOT_FORMAT
from stream_engine.engine.stored.checkpoints import Checkpoints
from stream_engine.engine.stored.entries import FORMAT, Entry
from stream_engine.engine.stored.journal import JOURNAL, Journal
from stream_engine.engine.stored.recovery import Process, Replay, merged
from stream_engine.records.signals import Signal, SignalBatch
from stream_engine.service.store.states import folder_of


class Difference(NamedTuple):
    recorded: Signal | None  # None where that side ran out of signals
    replayed: Signal | None


class Verification(NamedTuple):
    signals: int  # that agreed
    difference: Difference | None


class Record:
    """Each batch has its own symbols and horizons, since slots and settings can move during a run.

    `on_progress` is told what share of the journal has been read.
    """

    def __init__(self, journal: Journal, on_progress: Callable[[float], object]) -> None:
        self._journal, self._on_progress = journal, on_progress
        self.horizons, self.features = journal.horizons, journal.features()

    @property
    def trimmed(self) -> bool:
        """Whether the journal has dropped entries to stay under its cap."""
        return self._journal.first > 1

    @property
    def put_away(self) -> int:
        """How many symbols wait on disk for want of room."""
        return len(self._journal.shelved_symbols())

    def entries(self) -> Iterator[Entry]:
        """All that the journal holds, in large entries."""
        for entry in merged(self._journal.entries()):
            yield entry
            self._reached(entry.position)

    def ticks(self) -> Iterator[TickBatch]:
        """With a column for each of `features`."""
        for entry in self.entries():
            ticks = entry.ticks
            if ticks.features is not None:
                columns = np.full((len(ticks.rows), len(self.features)), np.nan)
                columns[:, list(map(self.features.index, entry.era.features))] = ticks.features
                ticks = ticks._replace(features=columns)
            yield ticks

    def signals(self) -> Iterator[SignalBatch]:
        return (entry.signal_batch() for entry in self.entries())

    def not_replayed(self) -> tuple[int, int]:
        """How many signals are of an earlier format, and how many others are older than any checkpoint."""
        oldest = min(Checkpoints(self._journal.path.parent).positions(), default=0)
        inherited = too_old = 0
        for entry in self._journal.entries():
            if entry.era.format < FORMAT:
                inherited += len(entry.signals)
            elif entry.position <= oldest:
                too_old += len(entry.signals)
            else:
                break
        return inherited, too_old

    def replay(self) -> Replay | None:
        """From the oldest sound checkpoint. None if only an earlier version has run on the folder."""
        checkpoints = Checkpoints(self._journal.path.parent)
        position, snapshot = checkpoints.first_sound(checkpoints.positions())
        if snapshot.format < SNAPSHOT_FORMAT:
            return None
        return Replay(Engine.restore(snapshot), self._journal, position)

    def rerun(self, process: Process) -> Engine | None:
        """Gives the ticks of `replay` to `process`, and returns the engine as it then stands."""
        if not (replay := self.replay()):
            return None
        for entry, _ in replay.through(process):
            self._reached(entry.position)
        return replay.engine

    def verify(self) -> Verification:
        """Replays the ticks, and compares the signals bit for bit."""
        agreed = 0
        for entry, replayed in self.replay() or ():
            if replayed.tobytes() != entry.signals.tobytes():
                at = 0
                while entry.signals[at : at + 1].tobytes() == replayed[at : at + 1].tobytes():
                    at += 1
                batch = entry.signal_batch()
                sides = (batch._replace(rows=rows[at : at + 1]).signals() for rows in (batch.rows, replayed))
                return Verification(agreed + at, Difference(*(side[0] if side else None for side in sides)))
            agreed += len(replayed)
            self._reached(entry.position)
        return Verification(agreed, None)

    def _reached(self, position: int) -> None:
        first = self._journal.first
        self._on_progress((position - first + 1) / (self._journal.last - first + 1))


@contextlib.contextmanager
def open_record(state: Path, on_progress: Callable[[float], object] = float) -> Iterator[Record]:
    if not (path := folder_of(state) / JOURNAL).is_file():
        raise InputError(f"{state} holds no record of a live engine; give --state the folder that `run` used")
    with contextlib.closing(Journal(path, read_only=True)) as journal:
        yield Record(journal, on_progress)
