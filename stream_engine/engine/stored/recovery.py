"""Takes an engine through the journal again."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch, join_batches
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config, Horizon
from stream_engine.engine.snapshot import DamagedState, Snapshot
from stream_engine.engine.stored.checkpoints import Checkpoints
from stream_engine.engine.stored.entries import FORMAT, Change, Entry
from stream_engine.engine.stored.journal import JOURNAL, MARKETS_NOTE, Journal
from stream_engine.engine.stored.packing import unpack
from stream_engine.records.signals import SIGNAL, SignalBatch

if TYPE_CHECKING:
    from stream_engine.engine.core import Engine

log = logging.getLogger(__name__)

_RUN_TICKS = 65_536  # entries are joined until they hold this many

Process = Callable[["Engine", TickBatch], SignalBatch]  # `Engine.process`, or what stands in for it


def stored_snapshot(path: Path, kind: "type[Engine]") -> Snapshot:
    """The state in a file, or that which a folder has reached. An engine may be running on the folder."""
    if not path.is_dir():
        return unpack(path.read_bytes())
    checkpoints = Checkpoints(path)
    if not checkpoints.positions():
        raise InputError(f"{path} holds no state; give the folder that `run` or `replay --state` used")
    position, snapshot = checkpoints.first_sound(reversed(checkpoints.positions()))
    if not (path / JOURNAL).exists():
        return snapshot
    with contextlib.closing(Journal(path / JOURNAL, read_only=True)) as journal:
        if shelved := journal.shelved_symbols():
            log.warning("%d symbols that were put away in %s are left out", len(shelved), path)
        replay = Replay(kind.restore(snapshot), journal, position)
        for _ in replay:
            pass
    return replay.engine.shared_snapshot()


def changed(engine: "Engine", change: Change) -> "Engine":
    """Applies the change to this engine and gives it back. New settings give a new engine instead."""
    if change.put_away:
        engine.forget(change.put_away)
    if change.settings is not None:
        engine = engine.restore(engine.shared_snapshot(), Config.build(change.settings))
    for state in change.brought_back.values():
        engine.adopt(_with_a_horizon_of(engine, unpack(state)))
    return engine


def _with_a_horizon_of(engine: "Engine", snapshot: Snapshot) -> Snapshot:
    """While a symbol was away, each of its horizons may have been dropped in turn."""
    own, wanted = snapshot.config.horizons, engine.horizons
    if set(map(Horizon.of, own)) & set(map(Horizon.of, wanted)):
        return snapshot
    bridge = msgspec.structs.replace(snapshot.config, horizon=(own[0], wanted[0]))
    return engine.restore(snapshot, bridge).snapshot()


def merged(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Entries joined into large ones, which are quicker to work on. A change starts a new one."""
    run: list[Entry] = []
    ticks = 0
    for entry in entries:
        if run and (entry.change or ticks >= _RUN_TICKS):
            yield _join(run)
            run, ticks = [], 0
        run.append(entry)
        ticks += len(entry.ticks.rows) or 1
    if run:
        yield _join(run)


def _join(run: list[Entry]) -> Entry:
    ticks = join_batches([entry.ticks for entry in run])
    signals = np.frombuffer(b"".join(entry.signals.data for entry in run), SIGNAL)
    return Entry(run[-1].position, run[-1].era, ticks, signals, change=run[0].change)


class Replay:
    """Iterating gives each stretch of the journal with the signals that the engine now makes of it."""

    def __init__(self, engine: "Engine", journal: Journal, after: int) -> None:
        self.engine, self._journal, self._after = engine, journal, after
        engine.markets.first |= journal.notes.get(MARKETS_NOTE, {})

    def __iter__(self) -> Iterator[tuple[Entry, Array]]:
        return self.through(type(self.engine).process)

    def through(self, process: Process) -> Iterator[tuple[Entry, Array]]:
        for entry in merged(self._unbroken()):
            if entry.change:
                self.engine = changed(self.engine, entry.change)
            ticks = entry.ticks if entry.era.format == FORMAT else self._never_late(entry.ticks)
            yield entry, process(self.engine, ticks).rows

    def _unbroken(self) -> Iterator[Entry]:
        for expected, entry in enumerate(self._journal.entries(self._after), self._after + 1):
            if entry.position != expected:
                raise DamagedState(
                    f"{self._journal.path} does not reach back to a sound checkpoint; restore the folder "
                    "from a backup, or start afresh with another --state"
                )
            yield entry

    def _never_late(self, ticks: TickBatch) -> TickBatch:
        """Format 1 made a step of a late repeat. Dated at its symbol's time it still does, so `seq` holds."""
        rows, latest = ticks.rows.copy(), self.engine.latest_times()
        for slot in np.unique(rows["symbol"]).tolist():
            own = rows["symbol"] == slot
            times = np.maximum.accumulate(rows["ts"][own])
            rows["ts"][own] = np.maximum(times, latest[slot]) if slot < len(latest) else times
        return ticks._replace(rows=rows)
