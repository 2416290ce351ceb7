"""Tick files of every kind as one stream of batches."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from stream_connectors.errors import InputError
from stream_connectors.files.columnar import ColumnarFile
from stream_connectors.files.delimited import DelimitedFile
from stream_connectors.files.ordering import merged, oldest_first
from stream_connectors.files.recordings import Recording, is_json
from stream_connectors.files.rows import Block
from stream_connectors.files.sources import READ_ERRORS, Source, check_path, find_sources
from stream_connectors.files.tally import Tally, renamed
from stream_connectors.files.text import TextFile
from stream_connectors.files.threads import in_order
from stream_connectors.meaning.columns import decide_layout, describe, parse_columns
from stream_connectors.messages.paths import user_paths
from stream_connectors.ticks import MAX_SYMBOL_LENGTH, TickBatch, symbol_name
from stream_connectors.times.values import find_zone

log = logging.getLogger(__name__)

_BLOCK_BYTES, _LEAST_BLOCK_BYTES = 2**22, 2**16
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")

PathLike = str | os.PathLike[str]


class TickReader:
    """Iterates the ticks of some files in batches, merged by time. `-` is standard input.

    With `interleave`, symbols that a file stores one after the other are merged by time too.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        symbol: str | None = None,
        tz: str = "UTC",
        columns: str | Sequence[str] | None = None,
        fields: Mapping[str, object] | None = None,
        interleave: bool = False,
    ) -> None:
        self._paths = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        for path in self._paths:
            check_path(path)
        if fields:
            user_paths(fields)
        self._symbol = None if symbol is None else symbol_name(symbol)
        self._tz, self._zone, self._given = tz, find_zone(tz), parse_columns(columns)
        self._fields, self._interleave = fields, interleave
        self._tallies: list[Tally] = []
        self.progress = 0.0
        self.readings: list[str] = []  # how each column of each file is read, once the first batch is out

    @property
    def skipped(self) -> int:
        return sum(tally.skipped for tally in self._tallies)

    @property
    def ignored(self) -> int:
        """Rows and recorded messages that are in order but hold no tick."""
        return sum(tally.ignored for tally in self._tallies)

    def __iter__(self) -> Iterator[TickBatch]:
        self._tallies, self.readings, self.progress = [], [], 0.0
        with ExitStack() as cleanup:
            sources = []
            for path in self._paths:
                with _named(str(path)):
                    sources += find_sources(path, cleanup)
            streams = [
                cleanup.enter_context(closing(self._ticks(source, len(sources)))) for source in sources
            ]
            given, size = 0, max(1, sum(source.size for source in sources))
            for batch in merged(streams):
                given += len(batch.rows)
                share_read = sum(source.done * source.size for source in sources) / size
                share_given = given / sum(tally.ticks for tally in self._tallies)
                self.progress = min(1.0, max(self.progress, share_read * share_given))
                yield batch
        self.progress = 1.0
        if not given:
            names = ", ".join(source.name for source in sources[:3])
            others = f", only {self.ignored:,} messages of other kinds" if self.ignored else ""
            raise InputError(f"{names}: there are no ticks{others}")

    def _ticks(self, source: Source, among: int) -> Generator[TickBatch, None, None]:
        with _named(source.name):
            symbol = self._symbol or symbol_name(
                source.stem.encode(errors="replace").decode()[:MAX_SYMBOL_LENGTH]
            )
            file = self._open(source, symbol)
            tally = Tally(source.name, "row" if isinstance(file, ColumnarFile) else "line")
            self._tallies.append(tally)
            batches = tally.batches(_blocks(file, source, among), file.first_line)
            if self._symbol:
                batches = renamed(batches, self._symbol, symbol)
            yield from oldest_first(batches, self._interleave)
            tally.point_out_slips(symbol)

    def _open(self, source: Source, symbol: str) -> Recording | DelimitedFile | ColumnarFile:
        start = source.head(512)
        file: DelimitedFile | ColumnarFile
        if start.startswith((b"PAR1", b"ARROW1")):
            file = ColumnarFile(source.seekable(), start.startswith(b"PAR1"))
        elif start.startswith(_WORKBOOKS):
            from stream_connectors.files.workbooks import write_sheet

            sheet = source.rewritten(lambda path: write_sheet(source.seekable(), path))
            file = DelimitedFile(TextFile(sheet), self._given is not None, ",")
        elif start[257:262] == b"ustar":
            raise InputError("it is a tar archive; unpack it first")
        elif not start.strip():
            raise InputError("the file is empty")
        elif is_json(text := TextFile(source)) or source.name.lower().endswith((".jsonl", ".ndjson")):
            self.readings.append(f"{source.name}: JSON messages")
            return Recording(text, symbol, self._fields, self._tz)
        else:
            file = DelimitedFile(text, self._given is not None)
        layout = decide_layout(file.table, self._given, self._zone)
        file.prepare(layout, symbol)
        self.readings += [f"{source.name}:", *(f"  {note}" for note in describe(file.table, layout))]
        if "symbol" not in layout.roles and not layout.by_symbol:
            self.readings.append(f"  symbol: {self._symbol or layout.symbol or symbol!r}")
        if layout.timing is None:
            log.warning(
                "%s has no times: its ticks are taken in order, and all dated 1970-01-01", source.name
            )
        return file


def _blocks(file: Any, source: Source, among: int) -> Iterator[Block]:
    """Many files share the memory, and the threads, that one would have."""
    jobs = file.jobs(max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES // among))
    for block, source.done in (map if among > 4 else in_order)(lambda job: (file.read(job[0]), job[1]), jobs):
        yield block


@contextmanager
def _named(name: str) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except READ_ERRORS as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
