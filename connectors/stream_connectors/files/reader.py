"""Files of any supported kind into batches of ticks."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stream_connectors.errors import InputError, quoted
from stream_connectors.files import merging
from stream_connectors.files.columnar import ColumnarFile
from stream_connectors.files.delimited import DelimitedFile
from stream_connectors.files.handovers import Handovers
from stream_connectors.files.ordering import OutOfOrder, of_one_length, oldest_first, undated_closes
from stream_connectors.files.recordings import Recording, holds_rows, is_json, write_rows
from stream_connectors.files.rows import Block
from stream_connectors.files.sources import READ_ERRORS, Source, check_path, find_sources
from stream_connectors.files.tally import Tally, check_options, renamed
from stream_connectors.files.text import TextFile
from stream_connectors.files.threads import in_order
from stream_connectors.meaning.columns import Layout, decide_layout, describe, parse_columns
from stream_connectors.meaning.markets import Markets
from stream_connectors.messages.payloads import UNKNOWN, PayloadDecoder
from stream_connectors.ticks import MAX_SYMBOL_LENGTH, TickBatch
from stream_connectors.times.values import find_zone
from stream_connectors.validation import symbol_name

log = logging.getLogger(__name__)

_BLOCK_BYTES, _LEAST_BLOCK_BYTES = 3 * 2**20, 2**16
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")


class TickReader:
    """Iterates the ticks of some files in batches, merged by time. `-` is standard input.

    With `interleave`, the symbols in one file are put in order of time among each other too. With `basket`,
    no file may have prices that would foretell another's.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        symbol: str | None = None,
        tz: str = "UTC",
        columns: str | Sequence[str] | None = None,
        fields: Mapping[str, object] | None = None,
        features: Sequence[str] = (),
        candle_time: str | None = None,
        interleave: bool = False,
        basket: bool = False,
    ) -> None:
        self._paths = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        for path in self._paths:
            check_path(path)
        self.features = check_options(features, candle_time)
        self._decoder = partial(
            PayloadDecoder, fields, tz, features=self.features, subscription="#", recorded=True
        )
        self._decoder()  # so that bad paths are refused at once
        self._symbol = None if symbol is None else symbol_name(symbol)
        self._zone, self._given, self._has_paths = find_zone(tz), parse_columns(columns), bool(fields)
        self._candle_time, self._interleave, self._look_first = candle_time, interleave, interleave
        self._basket = basket
        self.known_markets: Mapping[str, str] = {}  # by symbol: those that already have their names
        self._tallies: list[Tally] = []
        self._layouts: dict[str, Layout] = {}
        self._sources: list[Source] = []
        self.progress, self.given = 0.0, 0
        self.readings: list[str] = []  # how each column of each file is read, once the first batch is out

    skipped = property(lambda self: sum(tally.skipped for tally in self._tallies))
    ignored = property(lambda self: sum(tally.ignored for tally in self._tallies))  # in order, but no ticks
    repeats = property(lambda self: sum(tally.repeats.total() for tally in self._tallies))

    def in_order(self, job: Callable[[], Result], *outs: Path | None) -> Result:
        """Runs a job that reads all the ticks, and starts it again if a file proves to need sorting.

        If the job writes to one of `outs` that is a pipe, it cannot start again, so all is looked at first.
        """
        self._look_first |= any(out and out.exists() and not out.is_file() for out in outs)
        with self._found():
            try:
                return job()
            except OutOfOrder:
                self._look_first = True
                return job()

    @contextmanager
    def _found(self) -> Iterator[list[Source]]:
        """The outermost use finds the sources, so that a pipe is read only once."""
        with ExitStack() as cleanup:
            if not self._sources:
                cleanup.callback(self._sources.clear)
                for path in self._paths:
                    with _named(str(path)):
                        self._sources += find_sources(path, cleanup)
            yield self._sources

    def __iter__(self) -> Iterator[TickBatch]:
        self._tallies, self.readings, self.progress = [Tally("")], [], 0.0
        self.markets = Markets(self.known_markets)
        with self._found() as sources, ExitStack() as cleanup:
            names = [source.name for source in sources]
            streams = [
                cleanup.enter_context(closing(self._ticks(source, len(sources)))) for source in sources
            ]
            batches: merging.Batches = streams[0] if len(streams) == 1 else self._merged(streams, names)
            self.given, size = 0, max(1, sum(source.size for source in sources))
            for batch in batches:
                if not self.given and self._interleave and not self._candle_time:
                    self._refuse_undated_closes(names)
                if not self.given and all(tally.is_table for tally in self._tallies[1:]):
                    self._check_features(names)
                self.given += len(batch.rows)
                share_read = sum(source.done * source.size for source in sources) / size
                share_given = self.given / sum(tally.ticks for tally in self._tallies)
                self.progress = min(1.0, max(self.progress, share_read * share_given))
                yield batch
        self.progress = 1.0
        if not self.given:
            others = (
                f", only {self.ignored:,} messages of other kinds. If one should be a tick, it is {UNKNOWN}"
                if self.ignored
                else ""
            )
            raise InputError(f"{', '.join(names[:3])}: there are no ticks{others}")
        self._check_features(names)

    def _merged(self, streams: Sequence[merging.Batches], names: list[str]) -> merging.Batches:
        batches = merging.merged([merging.tagged(stream, place) for place, stream in enumerate(streams)])
        batches = map(Handovers(names).check, merging.without_repeats(batches, self._tallies[0]))
        return of_one_length(batches, False) if self._basket and self._candle_time != "close" else batches

    def _refuse_undated_closes(self, names: list[str]) -> None:
        """The engine guards whole candles, but cannot tell their bare closes from ticks."""
        spacings = {name: self._layouts[name].spacing if name in self._layouts else 0 for name in names}
        finest = min(spacings, key=spacings.__getitem__)
        for name, layout in self._layouts.items():
            if layout.bare_closes and layout.spacing > spacings[finest]:
                raise InputError(undated_closes(name, finest))

    def _check_features(self, names: list[str]) -> None:
        for place, feature in enumerate(self.features):
            if not any(place in tally.features for tally in self._tallies):
                raise InputError(
                    f"{', '.join(names[:3])}: no column is named {quoted(feature)}; mend --features"
                )

    def _ticks(self, source: Source, among: int) -> Generator[TickBatch, None, None]:
        with _named(source.name):
            stem = source.stem.encode(errors="replace").decode()
            symbol = self._symbol or symbol_name(stem[:MAX_SYMBOL_LENGTH])
            file = self._open(source, symbol)
            tally = Tally(source.name, "row" if isinstance(file, ColumnarFile) else "line", self.markets)
            self._tallies.append(tally)
            if file.table is not None:
                self._decide(file, source, symbol, tally)
            else:
                self.readings.append(f"{source.name}: JSON messages")
            batches = tally.batches(_blocks(file, source, among), file.first_line)
            yield from oldest_first(
                renamed(batches, self._symbol, symbol) if self._symbol else batches,
                tally,
                candle_time=self._candle_time,
                interleave=self._interleave,
                look_first=self._look_first,
            )
            tally.point_out_slips(symbol)

    def _open(self, source: Source, symbol: str) -> Recording | DelimitedFile | ColumnarFile:
        start, by_position = source.head(512), self._given is not None
        if start.startswith((b"PAR1", b"ARROW1")):
            return ColumnarFile(source.seekable(), start.startswith(b"PAR1"), source.packed_size)
        if start.startswith(_WORKBOOKS):
            from stream_connectors.files.workbooks import write_sheet

            sheet = source.rewritten(lambda path: write_sheet(source.seekable(), path))
            return DelimitedFile(TextFile(sheet), by_position, ",")
        if start[257:262] == b"ustar":
            raise InputError("it is a tar archive; unpack it first")
        if not start.strip():
            raise InputError("the file is empty")
        text = TextFile(source)
        if holds_rows(text) and not self._has_paths:
            return DelimitedFile(
                TextFile(source.rewritten(lambda path: write_rows(source, path))), by_position, ","
            )
        if is_json(text) or source.name.lower().endswith((".jsonl", ".ndjson")):
            decoder = self._decoder()
            decoder.markets = self.markets
            return Recording(text, symbol, decoder, None if self._has_paths else self.features)
        return DelimitedFile(text, by_position)

    def _decide(self, file: Any, source: Source, symbol: str, tally: Tally) -> None:
        table = file.table._replace(file_name=Path(source.name).name)
        layout = decide_layout(table, self._given, self._zone, self.features, self._candle_time)
        file.prepare(layout, symbol)
        self._layouts[source.name], tally.bare_closes = layout, layout.bare_closes
        tally.features, tally.is_table = layout.features_found, not isinstance(file, Recording)
        self.readings += [f"{source.name}:", *(f"  {note}" for note in describe(table, layout))]
        if "symbol" not in layout.roles and not layout.by_symbol:
            self.readings.append(f"  symbol: {self._symbol or layout.symbol or symbol!r}")
        if layout.timing is None:
            log.warning(
                "%s has no times: its ticks are taken in order, and all dated 1970-01-01", source.name
            )


def _blocks(file: Any, source: Source, among: int) -> Iterator[Block]:
    """Many files share the memory, and the threads, that one would have."""
    jobs = file.jobs(max(_LEAST_BLOCK_BYTES, _BLOCK_BYTES // among))
    for block, source.done in (map if among > 4 else in_order)(lambda job: (file.read(job[0]), job[1]), jobs):
        yield block() if callable(block) else block  # what depends on earlier blocks is left until its turn


@contextmanager
def _named(name: str) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except READ_ERRORS as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
