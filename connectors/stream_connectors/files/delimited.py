"""CSV, TSV and their kin."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from math import inf

import pyarrow as pa

from stream_connectors.errors import Doubt, InputError
from stream_connectors.files.arrays import text_array
from stream_connectors.files.cells import Grid, filled_width, split_line
from stream_connectors.files.headers import find_header
from stream_connectors.files.rows import FAULTS_SHOWN, Block
from stream_connectors.files.tables import SAMPLE_ROWS, Table, explained, plain, shown
from stream_connectors.files.text import TextFile
from stream_connectors.files.wide import read_table
from stream_connectors.meaning.columns import Layout, is_numeric
from stream_connectors.ticks import FIELDS

_HEADER_LINES = 200
_SAMPLE_BYTES = 2**17


def _find_delimiter(lines: Sequence[str]) -> str:
    if set(lines[0].strip().split(",")) <= set(FIELDS):
        return ","
    sample = "\n".join([line[:1000] for line in lines if line.strip()][:60][-30:]).replace("\0", "")
    marks = [mark for mark in ",;\t|" if mark in sample] or ["," if " " not in lines[0].strip() else " "]
    if len(marks) == 1:
        return marks[0]
    import clevercsv  # slow to import, and most files leave nothing to choose

    dialect = clevercsv.Detector().detect(sample, delimiters=marks)
    return str(dialect.delimiter) if dialect and dialect.delimiter in marks else marks[-1]


def _find_grid(
    delimiter: str, names: Sequence[str], rows: Sequence[Sequence[str]], by_position: bool
) -> Grid:
    named = filled_width(names)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    # Some programs leave out the empty cells at the end of a row. A lone short row has been cut off.
    ragged = sum(len(row) < max(named, width) for row in rows) > max(2, len(rows) // 10)
    if ragged or len(rows) < 4:
        width = max(width, named)
    most = len(names) if named else width
    return Grid(delimiter, width, 1 if ragged else min(width, named or width), inf if by_position else most)


class DelimitedFile:
    def __init__(self, text: TextFile, by_position: bool, delimiter: str | None = None) -> None:
        self._text = text
        lines = re.split(r"\r\n|\r|\n", text.head)[:_HEADER_LINES]
        delimiter = delimiter or _find_delimiter(lines)
        rows = [split_line(line, delimiter) for line in lines]
        header = find_header(rows)
        self.first_line = header.end + 1
        rows = [row for row in rows[header.end :] if filled_width(row)]
        if not rows:
            raise InputError("there are no rows of data")
        self._grid = grid = _find_grid(delimiter, header.names, rows, by_position)
        self._sample = grid.text(next(self.jobs(_SAMPLE_BYTES))[0], range(grid.width)).columns
        names = header.names[: grid.width] + [""] * (grid.width - len(header.names))
        self.table = Table(names, lambda: rows[0], cache(self._first_values), self._scan, header.symbols)
        longer = [row for row in rows if filled_width(row) > grid.most]
        if 2 * len(longer) > len(rows):
            cause = f"rows have more cells than the header has names ({shown(header.names)}), "
            cause += "as when numbers hold commas or the first column has no name"
            raise explained(Doubt(cause), self.table._replace(first_row=lambda: longer[0]), {})

    def prepare(self, layout: Layout, symbol: str) -> None:
        self._layout, self._symbol = layout, symbol
        if set(layout.decimals.values()) == {","}:
            self._grid = self._grid._replace(decimal=",")
        self._types = {column: self._quickest_type(column, role) for column, role in layout.used.items()}

    def jobs(self, size: int) -> Iterator[tuple[bytes, float]]:
        above = self.first_line - 1
        for block, share in self._text.blocks(size, quoted=True):
            if above:
                *skipped, block = block.split(b"\n", above)
                above -= len(skipped)
            if block:
                yield block, share

    def read(self, block: bytes) -> Block:
        cells = self._grid.cells(block, self._types)
        read = read_table(cells.columns, self._layout, self._symbol, escaped=True)
        if read.skipped or cells.faults:
            self._refuse_another_header(block)
        if cells.lines is None:
            return read
        faults = sorted([*cells.faults, *((int(cells.lines[row]), fault) for row, fault in read.faults)])
        skipped = read.skipped + len(cells.faults)
        return Block(read.batch, cells.length, faults[:FAULTS_SHOWN], skipped, read.ignored)

    def _refuse_another_header(self, block: bytes) -> None:
        """Files that are joined end to end repeat the header. That is harmless unless the order changes."""
        names = {column: name for column in self._layout.used if (name := self.table.names[column])}
        longest = max(names.values(), key=len, default="").encode()
        if not longest or longest not in block:
            return
        for line in {line for line in block.split(b"\n") if longest in line}:
            row = [cell.strip() for cell in split_line(line.decode(errors="replace"), self._grid.delimiter)]
            moved = [name in row and row[column : column + 1] != [name] for column, name in names.items()]
            if any(moved) and set(names.values()) <= set(row):
                raise InputError(
                    f"a second header has the columns in another order: {shown(row)}; "
                    "give the parts as separate files"
                )

    def _first_values(self, column: int) -> pa.Array:
        return plain(self._sample[column])[:SAMPLE_ROWS]

    def _scan(self, column: int) -> Iterator[pa.Array]:
        for block, _ in self.jobs(2**21):
            yield plain(self._grid.text(block, [column]).columns[column])

    def _quickest_type(self, column: int, role: str) -> pa.DataType:
        """A type that Arrow can give the column while it parses, and that means what our reading does."""
        layout, mark = self._layout, self._grid.decimal
        values = [value.strip() for value in self._first_values(column)[:50].to_pylist() if value.strip()]
        kinds, timings = [], (layout.timing, layout.closing)
        if is_numeric(role):
            kinds = [pa.float64()] if layout.decimals[column] == mark else []
        elif role == "id":
            kinds = [pa.int64()]
        elif role != "ts":
            return pa.dictionary(pa.int32(), pa.string()) if len(set(values)) > 1 else pa.string()
        elif all(it.forms[column].numbers != "digits" for it in timings if it and column in it.forms):
            kinds = [pa.int64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")]
            if all(
                len(value.partition(mark)[0]) < 15 for value in values
            ):  # a float holds such digits exactly
                kinds.append(pa.float64())
        for kind in kinds:
            with suppress(pa.ArrowInvalid):
                text_array([value.replace(mark, ".") for value in values]).cast(kind)
                return kind
        return pa.string()
