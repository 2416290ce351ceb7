"""The journal: each batch of ticks with the signals that it gave, committed together in SQLite."""

import bisect
import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from stream_connectors.errors import InputError
from stream_connectors.ticks import TICK
from stream_engine.engine.snapshot import DamagedState
from stream_engine.engine.stored.entries import FORMAT, Entry, Era, from_parts, to_parts

JOURNAL = "journal.db"
MARK_BYTES = 8
MARKETS_NOTE = "decoder markets"  # the live decoder keeps it up to date, with the rest of its state

_MARKS_KEPT = 2**17  # twice as many as an MQTT broker has ids for
_MARKS_AT_ONCE = 256  # old marks are deleted in lots of this size

_PRAGMAS = """
PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 33554432;
"""
# What takes each format to the next. A reader makes only the new tables, as temporary ones.
_UPGRADES = [
    """
    CREATE TABLE entries (position INTEGER PRIMARY KEY, checksum, settings, withheld, signals, ticks);
    CREATE TABLE marks (messages_so_far INTEGER PRIMARY KEY, position, marks);
    CREATE TABLE symbols (slot INTEGER PRIMARY KEY, name);
    CREATE TABLE notes (name PRIMARY KEY, value) WITHOUT ROWID;
    """,
    """
    CREATE TABLE eras (start INTEGER PRIMARY KEY, layout);
    CREATE TABLE slots (era, slot, name, PRIMARY KEY (era, slot)) WITHOUT ROWID;
    CREATE TABLE shelf (name PRIMARY KEY, state);
    INSERT INTO eras SELECT 0, '[[' || value || '], [], 1]' FROM notes WHERE name = 'horizon';
    INSERT INTO slots SELECT 0, slot, name FROM symbols;
    ALTER TABLE entries RENAME COLUMN settings TO extras;
    DROP TABLE symbols;
    """,
]


class Unwritable(InputError):
    """The state folder cannot be written to, most often because the disk is full."""


class Journal:
    """Beside the entries it holds small named notes, marks of the latest messages, and the shelf: the
    packed state of each symbol that has been put away."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        """A journal opened to be read stays as it was at that moment, whatever an engine goes on to write."""
        self.path = path
        with self._reading():
            location = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            self._db = db = sqlite3.connect(location, uri=True, isolation_level=None, check_same_thread=False)
            self._upgrade(read_only)
            self.last: int = self._one("SELECT max(position) FROM entries") or 0
            self.notes: dict[str, Any] = {
                name: msgspec.json.decode(value) for name, value in db.execute("SELECT * FROM notes")
            }
            self._messages: int = self._one("SELECT max(messages_so_far) FROM marks") or 0
            self._shelf_bytes: int = self._one("SELECT sum(length(state)) FROM shelf") or 0
            self._era_starts = [start for (start,) in db.execute("SELECT start FROM eras ORDER BY start")]
            self._era = self._read_era(self._era_starts[-1]) if self._era_starts else Era([], (), ())

    def close(self) -> None:
        self._db.close()

    def append(
        self,
        entries: Sequence[Entry],
        marks: bytes = b"",
        notes: Mapping[str, Any] | None = None,
        shelf: Mapping[str, bytes | None] | None = None,
        before_wait: Callable[[], object] = object,
    ) -> None:
        """All of it is on disk when this returns, or none. None removes a note, or a symbol from the shelf.

        `before_wait` is called when only the writing is left, during which other threads can run.
        """
        era, starts, shelved = self._era, self._era_starts, 0
        # A commit can fail after it has reached the disk, so a second try must be able to overwrite it.
        with self._writing() as db:
            for entry in entries:
                parts = to_parts(entry)
                row = entry.position, _checksum(parts), *parts
                db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
                if entry.change and not _continues(entry.era, era):
                    era, starts = entry.era._replace(symbols=[]), [*starts, entry.position]
                    db.execute("REPLACE INTO eras VALUES (?, ?)", (starts[-1], msgspec.json.encode(era[1:])))
                if len(entry.era.symbols) > len(era.symbols):
                    newcomers = enumerate(entry.era.symbols[len(era.symbols) :], len(era.symbols))
                    db.executemany(f"REPLACE INTO slots VALUES ({starts[-1]}, ?, ?)", newcomers)
                    era = era._replace(symbols=list(entry.era.symbols))
            if marks:
                self._put_marks(marks)
            if notes:
                self._put_notes(notes)
            for name, state in shelf.items() if shelf else ():
                shelved += self._put_on_shelf(name, state)
            before_wait()
        self.last = entries[-1].position if entries else self.last
        self._era, self._era_starts = era, starts
        self._messages += len(marks) // MARK_BYTES
        self._shelf_bytes += shelved
        for name, value in notes.items() if notes else ():
            self.notes[name] = value
            if value is None:
                del self.notes[name]

    def note(self, **notes: Any) -> None:
        if any(self.notes.get(name) != value for name, value in notes.items()):
            self.append([], notes=notes)

    @contextlib.contextmanager
    def without_waiting(self) -> Iterator[None]:
        """What is written in the block outlives a kill, but a power cut only after the next commit."""
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    def entries(self, after: int = 0) -> Iterator[Entry]:
        """The entries held past a position, in order."""
        era, era_start = self._era, -1
        while after < self.last:
            with self._reading():
                query = "SELECT * FROM entries WHERE position > ? ORDER BY position LIMIT 1"
                after, checksum, *parts = self._db.execute(query, (after,)).fetchone()
                if checksum != _checksum(parts):
                    raise sqlite3.DatabaseError(f"entry {after} does not match its checksum")
                start = self._era_starts[bisect.bisect(self._era_starts, after) - 1]
                if start == self._era_starts[-1]:
                    era = self._era
                elif start != era_start:
                    era, era_start = self._read_era(start), start
            yield from_parts(after, era, parts)

    def position_before(self, ticks: int) -> int:
        """The position after which the entries hold about that many ticks, or all that there are."""
        query, left = (
            "SELECT position, length(ticks) FROM entries ORDER BY position DESC",
            ticks * TICK.itemsize,
        )
        with self._reading(), contextlib.closing(self._db.execute(query)) as newest:
            for position, size in newest:
                if (left := left - size - TICK.itemsize) <= 0:
                    return int(position) - 1
        return 0

    def features(self) -> list[str]:
        """Those of every era, in the order of their first use."""
        with self._reading():
            return list(
                dict.fromkeys(name for at in self._era_starts for name in self._read_era(at).features)
            )

    def marks(self) -> bytes:
        """Those of the latest messages, oldest first."""
        with self._reading():
            query = "SELECT marks FROM marks WHERE messages_so_far > ? ORDER BY messages_so_far"
            return b"".join(marks for (marks,) in self._db.execute(query, (self._messages - _MARKS_KEPT,)))

    def forget_marks(self) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM marks")

    def shelved(self, symbol: str) -> bytes | None:
        with self._reading():
            row = self._db.execute("SELECT state FROM shelf WHERE name = ?", (symbol,)).fetchone()
        return row[0] if row else None

    def shelved_symbols(self) -> list[str]:
        with self._reading():
            return [name for (name,) in self._db.execute("SELECT name FROM shelf")]

    @property
    def horizons(self) -> tuple[int | str, ...]:
        """The latest."""
        return self._era.horizons

    @property
    def first(self) -> int:
        return self._one("SELECT min(position) FROM entries") or 0

    @property
    def size(self) -> int:
        """Bytes in use, but for the shelf. SQLite fills the room of dropped entries before it grows."""
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return int(pages * self._one("PRAGMA page_size") - self._shelf_bytes)

    def trim(self, size: int, up_to: int) -> None:
        """Drops about `size` bytes of the oldest entries, but none past `up_to`, and never the last."""
        lengths = "length(ticks) + length(signals) + length(extras) + 16"
        query = f"SELECT position, {lengths} FROM entries WHERE position <= ?"
        with self._writing() as db:
            reached = 0
            with contextlib.closing(db.execute(query, (min(up_to, self.last - 1),))) as oldest:
                while size > 0 and (row := oldest.fetchone()):
                    reached, size = row[0], size - row[1]
            starts = self._era_starts[max(bisect.bisect(self._era_starts, reached + 1) - 1, 0) :]
            db.execute("DELETE FROM entries WHERE position <= ?", (reached,))
            db.execute("DELETE FROM eras WHERE start < ?", starts[:1])
            db.execute("DELETE FROM slots WHERE era < ?", starts[:1])
        self._era_starts = starts

    def _upgrade(self, read_only: bool) -> None:
        if read_only:
            self._db.execute("BEGIN")
        version = self._one("PRAGMA user_version")
        if version > FORMAT:
            raise InputError(
                f"{self.path} was written by a later version of stream-engine; upgrade to open it"
            )
        script = "".join(_UPGRADES[version:])
        if read_only:
            for statement in script.replace("CREATE TABLE", "CREATE TEMP TABLE").split(";"):
                if statement.strip().startswith(("CREATE", "INSERT")):
                    self._db.execute(statement)
        else:
            upgrade = f"BEGIN; {script} PRAGMA user_version = {FORMAT}; COMMIT;" if script else ""
            self._db.executescript(_PRAGMAS + upgrade)

    def _read_era(self, start: int) -> Era:
        (layout,) = self._db.execute("SELECT layout FROM eras WHERE start = ?", (start,)).fetchone()
        names = self._db.execute("SELECT name FROM slots WHERE era = ? ORDER BY slot", (start,))
        horizons, features, version = msgspec.json.decode(layout)
        return Era([name for (name,) in names], tuple(horizons), tuple(features), version)

    def _put_marks(self, marks: bytes) -> None:
        messages = self._messages + len(marks) // MARK_BYTES
        self._db.execute("REPLACE INTO marks VALUES (?, NULL, ?)", (messages, marks))
        if messages // _MARKS_AT_ONCE > self._messages // _MARKS_AT_ONCE:
            self._db.execute("DELETE FROM marks WHERE messages_so_far <= ?", (messages - _MARKS_KEPT,))

    def _put_notes(self, notes: Mapping[str, Any]) -> None:
        for name, value in notes.items():
            if value is None:
                self._db.execute("DELETE FROM notes WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgspec.json.encode(value)))

    def _put_on_shelf(self, name: str, state: bytes | None) -> int:
        """Says by how many bytes the shelf has grown."""
        before = self.shelved(name) or b""
        self._db.execute("DELETE FROM shelf WHERE name = ?", (name,))
        if state is not None:
            self._db.execute("INSERT INTO shelf VALUES (?, ?)", (name, state))
        return len(state or b"") - len(before)

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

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
            "latest checkpoint, without the ticks that came after it or the symbols that were put away"
        )


def _continues(era: Era, earlier: Era) -> bool:
    return era[1:] == earlier[1:] and era.symbols[: len(earlier.symbols)] == earlier.symbols


def _checksum(parts: Sequence[bytes]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
