"""A state folder: checkpoints and a journal that together hold one engine, for one process at a time."""

import contextlib
import fcntl
import functools
import logging
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch, blank_ticks
from stream_engine.config import Config
from stream_engine.engine.changes import check_fits, describe_changes
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import FORMAT, Snapshot
from stream_engine.engine.stored.checkpoints import Checkpoints
from stream_engine.engine.stored.entries import Change, Entry, Era
from stream_engine.engine.stored.journal import JOURNAL, MARKETS_NOTE, Journal
from stream_engine.engine.stored.recovery import Replay, changed
from stream_engine.records.signals import SIGNAL
from stream_engine.service.store.shelf import Shelf

log = logging.getLogger(__name__)

CHECKPOINT_TICKS = 400_000  # bounds the time that recovery takes
MOST_SYMBOLS_COPIED = 32  # with more, a checkpoint forks, which holds signals up for less time than a copy
_TICKS_A_SYMBOL = 1000  # a large state is slow to write, so it is written less often
_ENTRY_TICKS = 8  # reading an entry back takes as long as this many ticks
_CHECKPOINTS_KEPT = 5
_TRIM_BYTES = 256 * 1024


class StateFolder:
    """Opens or creates the folder, and recovers `engine` to where it stood. A refusal changes nothing.

    A new folder starts from `seed`, if there is one. `on_trial`, no change lasts until `start_from_here`.
    """

    engine: Engine

    def __init__(
        self,
        path: Path | str,
        config: Config,
        journal_bytes: int = 2**30,
        seed: Snapshot | None = None,
        on_trial: bool = False,
    ) -> None:
        self.path = Path(path)
        self.checkpoints = Checkpoints(self.path)
        self._journal_bytes, self._on_trial = journal_bytes, on_trial
        self._work = self._bytes = 0  # since the last checkpoint
        self._untrimmed, self._wants_checkpoint = 0, False
        with contextlib.ExitStack() as self._held:
            self._lock()
            self._recover(config, seed)
            self._change_settings(config)
            self._held = self._held.pop_all()

    def close(self) -> None:
        self._held.close()

    def session(self, name: str) -> str:
        """The MQTT client id. Two engines on one would each get only some of the ticks.

        So it belongs to the folder, and a copy of the folder that runs under another name gets its own.
        """
        if self.journal.notes.get("name") != name:
            self.journal.note(name=name, session=f"stream-engine-{secrets.token_hex(4)}")
        return str(self.journal.notes["session"])

    def era(self) -> Era:
        return Era(self.engine.symbols, self.engine.horizons, self.engine.config.features)

    def append(
        self,
        entries: Sequence[Entry],
        marks: bytes = b"",
        notes: Mapping[str, Any] | None = None,
        before_wait: Callable[[], object] = object,
    ) -> None:
        self.journal.append(entries, marks, notes, self.shelf.uncommitted, before_wait)
        self.shelf.uncommitted.clear()
        for entry in entries:
            self._count(entry)

    @property
    def checkpoint_due(self) -> bool:
        most_work = max(CHECKPOINT_TICKS, _TICKS_A_SYMBOL * len(self.engine.symbols))
        return self._wants_checkpoint or self._work >= most_work or self._bytes >= self._journal_bytes / 4

    @property
    def has_news(self) -> bool:
        return self._work > 0

    def begin_checkpoint(self) -> Callable[[], None]:
        """Fixes the engine's state, and gives the job of writing it, which may run on another thread."""
        self._work = self._bytes = 0
        self._wants_checkpoint = False
        if len(self.engine.symbols) > MOST_SYMBOLS_COPIED:
            write = self.checkpoints.begin_in_child(self.journal.last, self.engine.shared_snapshot())
        else:
            write = functools.partial(self.checkpoints.write, self.journal.last, self.engine.snapshot())

        def job() -> None:
            write()
            self.checkpoints.thin_out(_CHECKPOINTS_KEPT, self._journal_bytes / 2)

        return job

    def trim(self, confirmed: int) -> None:
        """Holds the journal to its cap, but keeps what the newest two checkpoints and the broker lack."""
        if self._untrimmed < _TRIM_BYTES:
            return
        # Room is made for as much again as has just come. Little goes at a time, so that no tick waits long.
        added, self._untrimmed = self._untrimmed, 0
        floor = max(self._journal_bytes - added, self.journal.size - 2 * added)
        held = self.checkpoints.positions()
        while held and self.journal.size > floor:
            self.journal.trim(self.journal.size - floor, min(held[0], confirmed))
            if self.journal.size <= floor or len(held) <= 2 or confirmed <= held[0]:
                break
            self.checkpoints.remove([held.pop(0)])

    def apply(self, change: Change) -> None:
        """Makes a change to the engine, and records it in an entry of its own."""
        self.engine = changed(self.engine, change)
        if not self._on_trial:
            self._record(self.journal.last + 1, change)

    def start_from_here(self) -> None:
        """Makes the engine's present state the start of the record, whatever the journal says."""
        position = self.journal.last + 1
        if put_away := {symbol: state for symbol, state in self.shelf.uncommitted.items() if state}:
            self.journal.append([], shelf=put_away)  # first, since the checkpoint lacks them
        self.checkpoints.write(position, self.engine.shared_snapshot())
        self._start_from(position)

    def _start_from(self, position: int) -> None:
        """Lets go of older checkpoints, from which no entries lead here, and makes a spare."""
        self.checkpoints.remove(set(self.checkpoints.positions()) - {position})
        self._record(position + 1, Change())
        self.begin_checkpoint()()

    def _record(self, position: int, change: Change) -> None:
        notes = {
            "settings": msgspec.to_builtins(self.engine.config),
            MARKETS_NOTE: dict(self.engine.markets.first),
        }
        no_ticks = TickBatch(self.engine.symbols, blank_ticks(0))
        self.append([Entry(position, self.era(), no_ticks, np.zeros(0, SIGNAL), change=change)], notes=notes)

    def _lock(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.path, os.O_RDONLY)
            self._held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another engine is using {self.path}; stop it, or give this one its own --state"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as a state folder: {error.strerror}; choose another --state"
            ) from None
        for path in self.path, *self.path.glob(f"{JOURNAL}*"):
            if not os.access(path, os.W_OK, effective_ids=True):  # SQLite would fail only at the first tick
                raise InputError(f"{path} is read-only; let this user write to it, or choose another --state")

    def _recover(self, config: Config, seed: Snapshot | None) -> None:
        positions = self.checkpoints.positions()
        if not positions and not (self.path / JOURNAL).exists():
            check_fits(seed.config if seed else config, config)
            self.checkpoints.write(0, (Engine.restore(seed) if seed else Engine(config)).snapshot())
            positions = [0]
        position, snapshot = self.checkpoints.first_sound(reversed(positions))
        check_fits(snapshot.config, config)
        if position and not (self.path / JOURNAL).exists():
            log.warning("%s has no journal; any ticks after its last checkpoint are lost", self.path)
        replay_from = Engine.restore(snapshot)
        self.journal = self._held.enter_context(contextlib.closing(Journal(self.path / JOURNAL)))
        self.shelf = Shelf(self.journal, config)

        replay, differs = Replay(replay_from, self.journal, position), False
        for entry, signals in replay:
            differs |= signals.tobytes() != entry.signals.tobytes()
            self._count(entry)
        self.engine = replay.engine
        self.checkpoints.remove(self.checkpoints.damaged)
        self._wants_checkpoint = bool(self.checkpoints.damaged)  # so that there is soon a spare again

        if snapshot.format < FORMAT:
            log.info("%s is from an earlier version, and has been upgraded with all that it holds", self.path)
            self.start_from_here()
        elif position > self.journal.last or not self.journal.last:
            self._start_from(position)
        elif differs:
            log.warning("this version or CPU learns a little differently; recorded signals stay as they were")

    def _change_settings(self, config: Config) -> None:
        if (stored := self.engine.config) == config:
            return
        check_fits(stored, config)
        self.apply(Change(self.shelf.put_away(self.engine), msgspec.to_builtins(config)))
        if not self._on_trial:  # the next start checks its settings against the newest checkpoint's
            self.begin_checkpoint()()
        tell_of_changes(stored, config)

    def _count(self, entry: Entry) -> None:
        size, moved = entry.size, entry.change
        self._work += len(entry.ticks.rows) + _ENTRY_TICKS
        self._work += _TICKS_A_SYMBOL // 10 * (len(moved.put_away) + len(moved.brought_back)) if moved else 0
        self._bytes += size
        self._untrimmed += size


def tell_of_changes(stored: Config, config: Config) -> None:
    if sentences := describe_changes(stored, config):
        log.warning("The settings have changed. %s All else goes on as it was.", " ".join(sentences))
