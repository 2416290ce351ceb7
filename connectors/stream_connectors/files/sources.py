"""Paths into streams of plain bytes: standard input, compressed files and zip archives."""

import lzma
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from stream_connectors.errors import InputError

STANDARD_INPUT = "-"
MOST_EXPANSION = 500
READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: pa.CompressedInputStream(file, "gzip"),
    b"BZh": lambda file: pa.CompressedInputStream(file, "bz2"),
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
    b"\xfd7zXZ": lzma.open,
}
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".zst", ".zstd", ".lz4", ".xz", ".zip")
_TABLE_SUFFIXES = ".csv .tsv .txt .jsonl .ndjson .json .parquet .feather .arrow .xlsx"


class Source:
    """One file, or one member of an archive. It can be read again from its start."""

    def __init__(
        self, name: str, path: Path, cleanup: ExitStack, member: zipfile.ZipInfo | None = None
    ) -> None:
        self.name = f"{name}/{member.filename}" if member else name
        self.packed_size = path.stat().st_size
        self.size = member.file_size if member else self.packed_size
        self.done = 0.0  # the share that has been read
        self._path, self._member, self._cleanup = path, member, cleanup

    @property
    def stem(self) -> str:
        name = PurePath(self.name)
        return (name.with_suffix("") if name.suffix.lower() in _COMPRESSED_SUFFIXES else name).stem

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        """The plain bytes, and a function that tells what share of them has been read."""
        with ExitStack() as opened:
            file: Any = opened.enter_context(self._path.open("rb"))
            if self._member:
                try:
                    file = opened.enter_context(zipfile.ZipFile(file).open(self._member))
                except (RuntimeError, NotImplementedError) as error:  # a password, or a rare method
                    raise InputError(f"cannot unzip it: {error}") from None
            start = file.peek(8)
            unpack = next(
                (unpack for magic, unpack in _DECOMPRESSORS.items() if start.startswith(magic)), None
            )
            yield (
                opened.enter_context(unpack(file)) if unpack else file,
                lambda: file.tell() / max(self.size, 1),
            )

    def head(self, size: int) -> bytes:
        with self.open() as (stream, _):
            return stream.read(size)

    def seekable(self) -> Path:
        """A file with the plain bytes, for formats that are not read from start to end."""
        with self._path.open("rb") as file:
            if not self._member and file.read(8) == self.head(8):
                return self._path
        with self.open() as (stream, _):
            return _spooled(stream, self._cleanup, self.packed_size)

    def rewritten(self, write: Callable[[Path], None]) -> "Source":
        """A source of the same name, whose bytes are written to a temporary file by `write`."""
        path = _temporary(self._cleanup)
        write(path)
        return Source(self.name, path, self._cleanup)


def check_expansion(unpacked: int, size: int) -> None:
    """Real ticks never pack this well, and a small file must not fill the memory or the disk."""
    if unpacked > 2**24 + MOST_EXPANSION * size:
        raise InputError(
            f"it unpacks to over {MOST_EXPANSION} times its size; if it does hold ticks, save it as plain CSV"
        )


def check_path(path: Path) -> None:
    if str(path) == STANDARD_INPUT:
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the files in it, as in {path / '*.csv'}")
    if not path.exists():
        raise InputError(f"{path}: no such file")


def find_sources(path: Path, cleanup: ExitStack) -> list[Source]:
    name = str(path)
    # A pipe is copied to disk, since settling a column's meaning may take a look at all of it.
    if name == STANDARD_INPUT:
        name, path = "stdin", _spooled(sys.stdin.buffer, cleanup)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _spooled(pipe, cleanup)
    with path.open("rb") as file:
        if file.read(2) != b"PK" or file.read(2) not in (b"\3\4", b"\5\6"):
            return [Source(name, path, cleanup)]
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook
            return [Source(name, path, cleanup)]
        members = [member for member in archive.infolist() if _may_hold_ticks(member)]
    tables = [
        member
        for member in members
        if set(PurePath(member.filename.lower()).suffixes) & set(_TABLE_SUFFIXES.split())
    ]
    # HistData and others put a report in a .txt beside the data.
    chosen = (
        [member for member in tables if not member.filename.lower().endswith(".txt")] or tables or members
    )
    if not chosen:
        raise InputError("the archive is empty")
    return [Source(name, path, cleanup, member) for member in sorted(chosen, key=lambda it: it.filename)]


def _may_hold_ticks(member: zipfile.ZipInfo) -> bool:
    return not member.is_dir() and not any(
        part.startswith((".", "__MACOSX")) for part in PurePath(member.filename).parts
    )


def _temporary(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stream-engine-"))) / "ticks"


def _spooled(stream: IO[bytes], cleanup: ExitStack, packed_size: int = 2**63) -> Path:
    path = _temporary(cleanup)
    with path.open("wb") as copy:
        while copy.write(stream.read(2**20)):
            check_expansion(copy.tell(), packed_size)
    return path
