"""Cuts a block of delimited lines into columns, so that a bad line disturbs no other."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stream_connectors.files.arrays import Array, text_array
from stream_connectors.files.tables import shown
from stream_connectors.files.text import count_lines

_LINES_IN_A_CELL = 100


class Cells(NamedTuple):
    columns: Mapping[int, Any]
    length: int  # of the block, in lines
    lines: Array | None = None  # each row's line in the block, where they are not one to one
    faults: Sequence[tuple[int, str]] = ()


def split_line(line: str, delimiter: str) -> list[str]:
    line = line.rstrip("\r")
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader(io.StringIO(line, newline=""), delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


class Grid(NamedTuple):
    """The form of a file's rows."""

    delimiter: str
    width: int
    fewest: int  # cells that a good row may have
    most: float  # filled cells that a good row may have
    decimal: str = "."

    def text(self, block: bytes, columns: Sequence[int]) -> Cells:
        return self.cells(block, dict.fromkeys(columns, pa.string()))

    def cells(self, block: bytes, types: Mapping[int, pa.DataType]) -> Cells:
        """Arrow parses the block, with its types or else as text. One that it would misread goes by line."""
        block = block if block.isascii() else block.decode(errors="replace").encode()
        # Arrow takes a quote after a space for text.
        spaced = self.delimiter != " " and f'{self.delimiter} "'.encode() in block[: 2**14]
        # A row may have something in the cell that the others' trailing separator leaves empty.
        unnamed = dict.fromkeys(range(int(min(self.most, self.width)), self.width), pa.null())
        cells = None
        if not spaced and (not unnamed or self._by_arrow(block, unnamed)):
            cells = self._by_arrow(block, types) or self._by_arrow(block, dict.fromkeys(types, pa.string()))
        return cells or self._by_line(block, list(types))

    def _by_arrow(self, block: bytes, types: Mapping[int, pa.DataType]) -> Cells | None:
        """None if a cell is not of its type, a good row is short, or a quote runs past the end of a line."""
        names = [str(column) for column in range(self.width)]
        odd: dict[int, list[str] | str] = {}

        def set_aside(row: Any) -> str:
            fitted = odd[row.number - 1] = self._fit(split_line(row.text, self.delimiter))
            return "error" if isinstance(fitted, list) and filled_width(fitted) else "skip"

        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={names[column]: kind for column, kind in types.items()},
                    include_columns=[names[column] for column in types],
                    null_values=[""],
                    check_utf8=False,  # `cells` has seen to that
                    decimal_point=self.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns, length = dict(zip(types, table.columns, strict=True)), len(table) + len(odd)
        if b'"' in block and length != count_lines(block):
            return None
        faults = [(line, fault) for line, fault in odd.items() if isinstance(fault, str)]
        return Cells(columns, length, np.delete(np.arange(length), list(odd)) if odd else None, faults)

    def _by_line(self, block: bytes, wanted: Sequence[int]) -> Cells:
        lines = block.decode().split("\n")[:-1]
        rows, numbers, faults = [], [], []
        line = 0
        while line < len(lines):
            span = self._span(lines, line)
            row = self._fit(split_line("\n".join(lines[line : line + span]), self.delimiter))
            if isinstance(row, str):
                faults.append((line, row))
            else:
                rows.append(row)
                numbers.append(line)
            line += span
        columns = {column: text_array([row[column] for row in rows]) for column in wanted}
        return Cells(columns, len(lines), np.array(numbers, np.int64), faults)

    def _span(self, lines: Sequence[str], first: int) -> int:
        """The lines in a row: one, unless a quoted cell goes on. A stray quote must not swallow good rows."""
        if lines[first].count('"') % 2:
            for last in range(first + 1, min(first + _LINES_IN_A_CELL, len(lines))):
                if lines[last].count('"') % 2:
                    whole = len(split_line("\n".join(lines[first : last + 1]), self.delimiter)) == self.width
                    return last + 1 - first if whole else 1
                if lines[last].count(self.delimiter) == self.width - 1:
                    break
        return 1

    def _fit(self, row: list[str]) -> list[str] | str:
        """The row at the file's width, or what is wrong with it."""
        filled = filled_width(row)
        if filled > self.most or (filled and len(row) < self.fewest):
            expected = min(self.width, self.most)
            return f"{len(row)} cell{'s' * (len(row) > 1)} where {expected} are expected: {shown(row)}"
        return row[: self.width] + [""] * (self.width - len(row))
