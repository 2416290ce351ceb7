"""What CSV files, spreadsheets, Parquet files and DataFrames have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from stream_connectors.errors import InputError, quoted

SAMPLE_ROWS = 2000


class Table(NamedTuple):
    """What there is to go on when deciding what the columns mean."""

    names: Sequence[str]  # empty strings where there is no header
    first_row: Callable[[], Sequence[str]]
    sample: Callable[[int], pa.Array]  # a column's first values
    scan: Callable[[int], Iterator[pa.Array]]  # a whole column, for what its start leaves open
    symbols: Mapping[int, str] = {}  # by column, where the header names them
    is_frame: bool = False


class Doubt(Exception):
    """A table could be read in several ways. `settled_by` lists them, as roles by column."""

    def __init__(self, cause: str, *settled_by: Mapping[int, str]) -> None:
        super().__init__(cause)
        self.settled_by = settled_by

    def explained(self, table: Table, roles: Mapping[int, str]) -> InputError:
        """The doubt, the first row, and `--columns` options to choose from, filled in with what is clear."""
        options = []
        for choice in self.settled_by:
            taken = {role.partition(":")[0] for role in choice.values()}
            chosen = {column: role for column, role in roles.items() if role not in taken} | dict(choice)
            listed = ",".join(chosen.get(column, "_") for column in range(max(chosen, default=0) + 1))
            listed = listed.removesuffix(",_")
            options.append(f"columns={listed!r}" if table.is_frame else f"--columns {listed}")
        if not table.is_frame:
            mend = f"Settle it with {' or '.join(options)}" if options else _by_position(table)
        else:
            mend = "Give the table a column ts of datetimes, and price or bid and ask, as numbers"
            if any("symbol" in choice.values() for choice in self.settled_by):
                mend = "Name the column of instruments symbol, or drop a column that is not one"
            elif any("event" in choice.values() for choice in self.settled_by):
                mend = "Put quotes in columns bid and ask, or drop that column if the rows are trades"
        return InputError(f"{self}.\nFirst row: {shown(table.first_row())}\n{mend}")


def _by_position(table: Table) -> str:
    """A form to fill in: an example would be pasted, and read some other layout wrongly."""
    return (
        f"Name the columns in order with --columns {','.join('?' * min(len(table.names), 16))} where each ? "
        "is ts, date, time, symbol, price (a bar's close), size, side, bid, ask, bid_size, ask_size, id, "
        "or _ to skip the column"
    )


def shown(cells: Sequence[str], limit: int = 16) -> str:
    return " | ".join(quoted(cell).strip("'") for cell in cells[:limit]) + " | ..." * (len(cells) > limit)


def label(table: Table, column: int) -> str:
    name = table.names[column]
    return f"column {quoted(name)}" if name else f"column {column + 1}"


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One piece, and not a dictionary of values."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
