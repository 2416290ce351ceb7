"""The journal: each batch of ticks with the signals that it gave, committed together in SQLite."""

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import MARKET, TICK
from stream_engine.compiled.kernel import Array
from stream_engine.engine.migrations import signals_of_format_1
from stream_engine.engine.snapshot import DamagedState
from stream_engine.records.signals import SIGNAL

FORMAT = 2
MARK_BYTES = 8
REMEMBERED = 2**17  # marks: twice as many as a broker has ids for
_MARKS_AT_ONCE = 256  # are let go

_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (position INTEGER PRIMARY KEY, checksum, settings, withheld, signals, ticks);
CREATE TABLE marks (messages_so_far INTEGER PRIMARY KEY, position, marks);
CREATE TABLE symbols (slot INTEGER PRIMARY KEY, name);
CREATE TABLE notes (name PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Unwritable(InputError):
    """The state folder cannot be written to, most often because the disk is full."""


class Entry(NamedTuple):
    position: int  # counts from 1; a checkpoint at a position holds all entries up to it
    ticks: Array = np.zeros(0, TICK)  # with `symbol` as the engine's slot
    signals: Array = np.zeros(0, SIGNAL)
    withheld: bytes = b""  # for each signal, true if it is not to be published; empty if all are
    settings: bytes = b""  # JSON: the settings from here on, where they change

    @property
    def size(self) -> int:
        return self.ticks.nbytes + self.signals.nbytes + 64

    @property
    def from_feed(self) -> bool:
        """Whether it holds ticks of the market. The bar timer's have entries of their own."""
        return len(self.ticks) > 0 and self.ticks["kind"][0] == MARKET

    def to_publish(self) -> Array:
        return self.signals[~np.frombuffer(self.withheld, bool)] if self.withheld else self.signals


class Journal:
    """Beside the entries it holds the symbols, small named notes, and marks of the latest messages."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        """A journal opened to be read stays as it was at that moment, whatever an engine goes on to write."""
        self.path = path
        with self._reading():
            location = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            self._db = db = sqlite3.connect(location, uri=True, isolation_level=None, check_same_thread=False)
            if read_only:
                db.execute("BEGIN")
            version = self._one("PRAGMA user_version")
            if version > FORMAT:
                raise InputError(
                    f"{path} was written by a later version of stream-engine; upgrade to open it"
                )
            if not read_only:
                db.executescript(
                    "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                    "PRAGMA fullfsync = ON; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 33554432;"
                    + ("" if version else _SCHEMA)
                )
            self.last: int = self._one("SELECT max(position) FROM entries") or 0
            self.symbols = [name for (name,) in db.execute("SELECT name FROM symbols ORDER BY slot")]
            self.notes: dict[str, Any] = {
                name: msgspec.json.decode(value) for name, value in db.execute("SELECT * FROM notes")
            }
            if version == 1:
                added = {"format_1_until": self.last, "horizons": [self.notes.get("horizon")]}
                self.notes |= added
                if not read_only:
                    with self._writing():
                        self._put_notes(added)
                        db.execute(f"PRAGMA user_version = {FORMAT}")
            self._messages: int = self._one("SELECT max(messages_so_far) FROM marks") or 0

    def close(self) -> None:
        self._db.close()

    def append(
        self,
        entry: Entry,
        symbols: Sequence[str] = (),
        marks: bytes = b"",
        notes: Mapping[str, Any] | None = None,
        before_wait: Callable[[], object] = object,
    ) -> None:
        """All of it is on disk when this returns, or none. `symbols` is the engine's whole list.

        `before_wait` is called when only the writing is left, during which other threads can run.
        """
        parts = entry.settings, entry.withheld, entry.signals.tobytes(), entry.ticks.tobytes()
        newcomers, messages = symbols[len(self.symbols) :], self._messages + len(marks) // MARK_BYTES
        # A commit can fail after it has reached the disk, so a second try must be able to overwrite it.
        with self._writing() as db:
            row = entry.position, _checksum(parts), *parts
            db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
            if marks:
                self._put_marks(marks)
            if newcomers:
                db.executemany("REPLACE INTO symbols VALUES (?, ?)", enumerate(newcomers, len(self.symbols)))
            if notes:
                self._put_notes(notes)
            before_wait()
        self.last, self._messages = entry.position, messages
        self.symbols += newcomers
        self.notes |= notes or {}

    def note(self, **notes: Any) -> None:
        if any(self.notes.get(name) != value for name, value in notes.items()):
            with self._writing():
                self._put_notes(notes)
            self.notes |= notes

    def entries(self, after: int = 0) -> Iterator[Entry]:
        """The entries held past a position, in order."""
        while after < self.last:
            with self._reading():
                query = "SELECT * FROM entries WHERE position > ? ORDER BY position LIMIT 1"
                after, checksum, *parts = self._db.execute(query, (after,)).fetchone()
                if checksum != _checksum(parts):
                    raise sqlite3.DatabaseError(f"entry {after} does not match its checksum")
            settings, withheld, signals, ticks = parts
            is_old = after <= self.notes.get("format_1_until", 0)
            rows = signals_of_format_1(signals) if is_old else np.frombuffer(signals, SIGNAL)
            yield Entry(after, np.frombuffer(ticks, TICK), rows, withheld, settings)

    def marks(self) -> bytes:
        """Those of the latest messages, oldest first."""
        with self._reading():
            query = "SELECT marks FROM marks WHERE messages_so_far > ? ORDER BY messages_so_far"
            return b"".join(marks for (marks,) in self._db.execute(query, (self._messages - REMEMBERED,)))

    def append_marks(self, marks: bytes) -> None:
        """For messages that gave no tick."""
        with self._writing():
            self._put_marks(marks)
        self._messages += len(marks) // MARK_BYTES

    def forget_marks(self) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM marks")

    @property
    def first(self) -> int:
        return self._one("SELECT min(position) FROM entries") or 0

    @property
    def size(self) -> int:
        """Bytes in use. SQLite fills the room of dropped entries before it grows the file."""
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size"))

    def trim(self, size: int, up_to: int) -> None:
        """Drops about `size` bytes of the oldest entries, but none past `up_to`, and never the last."""
        query = "SELECT position, length(ticks) + length(signals) + 16 FROM entries WHERE position <= ?"
        with self._writing() as db:
            reached = 0
            with contextlib.closing(db.execute(query, (min(up_to, self.last - 1),))) as oldest:
                while size > 0 and (row := oldest.fetchone()):
                    reached, size = row[0], size - row[1]
            db.execute("DELETE FROM entries WHERE position <= ?", (reached,))

    def _put_marks(self, marks: bytes) -> None:
        messages = self._messages + len(marks) // MARK_BYTES
        self._db.execute("REPLACE INTO marks VALUES (?, NULL, ?)", (messages, marks))
        if messages // _MARKS_AT_ONCE > self._messages // _MARKS_AT_ONCE:
            self._db.execute("DELETE FROM marks WHERE messages_so_far <= ?", (messages - REMEMBERED,))

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _put_notes(self, notes: Mapping[str, Any]) -> None:
        rows = [(name, msgspec.json.encode(value)) for name, value in notes.items()]
        self._db.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.OperationalError as error:
            read_only = error.sqlite_errorname.startswith("SQLITE_READONLY")
            mend = "let this user write to it." if read_only else "is the disk full?"
            raise Unwritable(f"cannot write to {self.path}: {error}; {mend}") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot use {self.path}: {error}; check its permissions and the disk") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError, TypeError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> DamagedState:
        return DamagedState(
            f"{self.path} is damaged: {error}; move {self.path.name}* out of the folder to go on from the "
            "latest checkpoint, without the ticks that came after it"
        )


def _checksum(parts: Sequence[bytes]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
