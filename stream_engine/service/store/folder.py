"""A state folder: checkpoints and a journal that together hold one engine, for one process at a time."""

import contextlib
import fcntl
import functools
import logging
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_connectors.errors import InputError
from stream_engine.config import Config
from stream_engine.engine.changes import check_fits
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import Snapshot
from stream_engine.service.store.checkpoints import Checkpoints
from stream_engine.service.store.journal import Entry, Journal
from stream_engine.service.store.recovery import Replay

log = logging.getLogger(__name__)

JOURNAL = "journal.db"
CHECKPOINT_TICKS = 400_000  # bounds the time that recovery takes
_ENTRY_TICKS = 8  # reading an entry back takes as long as this many ticks
_CHECKPOINTS_KEPT = 5
_TRIM_BYTES = 256 * 1024


class StateFolder:
    """Opens or creates the folder, and recovers `engine` to where it stood. A refusal changes nothing."""

    def __init__(self, path: Path | str, config: Config, journal_bytes: int = 2**30) -> None:
        self.path = Path(path)
        self.checkpoints = Checkpoints(self.path)
        self._journal_bytes = journal_bytes
        self._work = self._bytes = 0  # since the last checkpoint
        self._untrimmed = 0
        with contextlib.ExitStack() as self._held:
            self._lock()
            self._recover(config)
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

    def append(
        self,
        entry: Entry,
        marks: bytes = b"",
        notes: Mapping[str, Any] | None = None,
        before_wait: Callable[[], object] = object,
    ) -> None:
        self.journal.append(entry, self.engine.symbols, marks, notes, before_wait)
        self._count(entry)

    @property
    def checkpoint_due(self) -> bool:
        return self._work >= CHECKPOINT_TICKS or self._bytes >= self._journal_bytes / 4

    @property
    def has_news(self) -> bool:
        return self._work > 0

    def begin_checkpoint(self) -> Callable[[], None]:
        """Copies the engine's state, and gives the job of writing it, which may run on another thread."""
        self._work = self._bytes = 0
        return functools.partial(self._write_checkpoint, self.journal.last, self.engine.snapshot())

    def trim(self, confirmed: int) -> None:
        """Holds the journal to its cap, but keeps what the newest two checkpoints and the broker lack."""
        if self._untrimmed < _TRIM_BYTES:
            return
        # Room is made for as much again as has just come. Little goes at a time, so that no tick waits long.
        added, self._untrimmed = self._untrimmed, 0
        floor = max(self._journal_bytes - added, self.journal.size - 2 * added)
        held = self.checkpoints.positions()
        while held:
            self.journal.trim(self.journal.size - floor, min(held[0], confirmed))
            if self.journal.size <= floor or len(held) <= 2 or confirmed <= held[0]:
                break
            self.checkpoints.remove([held.pop(0)])

    def start_from_here(self) -> None:
        """Makes the engine's present state the start of the record, whatever the journal says."""
        position = self.journal.last + 1
        self.checkpoints.write(position, self.engine.snapshot())
        self._start_from(position)

    def _start_from(self, position: int) -> None:
        """Lets go of older checkpoints, from which no entries lead here, and makes a spare."""
        self.checkpoints.remove(set(self.checkpoints.positions()) - {position})
        self.append(Entry(position + 1), notes={"horizons": list(self.engine.horizons)})
        self.begin_checkpoint()()

    def _write_checkpoint(self, position: int, snapshot: Snapshot) -> None:
        self.checkpoints.write(position, snapshot)
        self.checkpoints.thin_out(_CHECKPOINTS_KEPT)

    def _lock(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.path, os.O_RDONLY)
            self._held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._check_writable()
        except BlockingIOError:
            raise InputError(
                f"another engine is using {self.path}; stop it, or give this one its own --state"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as a state folder: {error.strerror}; choose another --state"
            ) from None

    def _check_writable(self) -> None:
        """SQLite would open such a folder for reading, and fail only at the first tick."""
        for path in self.path, *self.path.glob(f"{JOURNAL}*"):
            if not os.access(path, os.W_OK, effective_ids=True):
                raise InputError(f"{path} is read-only; let this user write to it, or choose another --state")

    def _recover(self, config: Config) -> None:
        positions = self.checkpoints.positions()
        if not positions and not (self.path / JOURNAL).exists():
            self.engine = Engine(config)
            self.checkpoints.write(0, self.engine.snapshot())
            positions = [0]
        position, snapshot = self.checkpoints.first_sound(reversed(positions))
        check_fits(snapshot.config, config)
        if position and not (self.path / JOURNAL).exists():
            log.warning("%s has no journal; any ticks after its last checkpoint are lost", self.path)
        self.journal = self._held.enter_context(contextlib.closing(Journal(self.path / JOURNAL)))

        replay = Replay(Engine.restore(snapshot), self.journal, position)
        differs = False
        for entry, signals in replay:
            differs |= signals.tobytes() != entry.signals.tobytes()
            self._count(entry)
        if differs:
            log.warning("this version or CPU learns a little differently; recorded signals stay as they were")
        self.engine = engine = replay.engine
        if engine.config != config:
            self.engine = Engine.restore(engine.snapshot(), config)

        if self.checkpoints.damaged:
            self.checkpoints.remove(self.checkpoints.damaged)
            self._work += CHECKPOINT_TICKS  # so that there is soon a spare again
        if position > self.journal.last or not self.journal.last:
            self._start_from(position)
        if engine.config != config:
            changed = Entry(self.journal.last + 1, settings=msgspec.json.encode(config))
            self.append(changed, notes={"horizons": list(config.horizons)})

    def _count(self, entry: Entry) -> None:
        self._work += len(entry.ticks) + _ENTRY_TICKS
        self._bytes += entry.size
        self._untrimmed += entry.size


@contextlib.contextmanager
def warm_start(path: Path | str, config: Config) -> Iterator[Engine]:
    """The folder's engine, to be taught from files. What it learns is kept if no error ends the block.

    Nothing is published for those ticks, now or later.
    """
    with contextlib.closing(StateFolder(path, config)) as folder:
        yield folder.engine
        folder.start_from_here()
