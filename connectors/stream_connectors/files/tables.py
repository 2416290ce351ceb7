"""What CSV files, spreadsheets, Parquet files and DataFrames have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt, InputError, quoted
from stream_connectors.files.arrays import as_text, one_piece

SAMPLE_ROWS = 2000


class Table(NamedTuple):
    """What there is to go on when deciding what the columns mean."""

    names: Sequence[str]  # empty strings where there is no header
    first_row: Callable[[], Sequence[str]]
    sample: Callable[[int], pa.Array]  # a column's first values
    scan: Callable[[int], Iterator[pa.Array]]  # a whole column, for what its start leaves open
    symbols: Mapping[int, str] = {}  # by column, where the header names them
    is_frame: bool = False
    file_name: str = ""


def explained(doubt: Doubt, table: Table, roles: Mapping[int, str]) -> InputError:
    """The doubt, the first row, and `--columns` options to choose from, filled in with what is clear."""
    options = []
    for choice in doubt.settled_by:
        taken = {role.partition(":")[0] for role in choice.values()}
        chosen = {column: role for column, role in roles.items() if role not in taken} | dict(choice)
        listed = ",".join(chosen.get(column, "_") for column in range(max(chosen, default=0) + 1))
        options.append(f"--columns {listed.removesuffix(',_')}")
    mend = f"Settle it with {' or '.join(options)}" if options else _by_position(table)
    if table.is_frame:
        offered = {role for choice in doubt.settled_by for role in choice.values()}
        mend = "Give the table a column ts of datetimes, and price or bid and ask, as numbers"
        if offered & {"symbol", "market"}:
            mend = "Name the column of instruments symbol or market, or drop a column that is not one"
        elif "event" in offered:
            mend = "Put quotes in columns bid and ask, or drop that column if the rows are trades"
    return InputError(f"{doubt}.\nFirst row: {shown(table.first_row())}\n{mend}")


def _by_position(table: Table) -> str:
    """A form to fill in: an example would be pasted, and read some other layout wrongly."""
    return (
        f"Name the columns in order with --columns {','.join('?' * min(len(table.names), 16))} where each ? "
        "is ts, date, time, symbol, price (a candle's close), open, high, low, size, side, bid, ask, "
        "bid_size, ask_size, id, or _ to skip the column"
    )


def shown(cells: Sequence[str], limit: int = 16) -> str:
    return " | ".join(quoted(cell).strip("'") for cell in cells[:limit]) + " | ..." * (len(cells) > limit)


def label(table: Table, column: int) -> str:
    name = table.names[column]
    return f"column {quoted(name)}" if name else f"column {column + 1}"


def first_cell(column: pa.Array) -> str:
    return str(as_text(plain(column[:1]))[0].as_py())


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One piece, and not a dictionary of values."""
    column = one_piece(column)
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary
    # No good cell is this long, and many rows may share it.
    if is_text(values) and values.nbytes > 256 and pc.max(pc.binary_length(as_text(values))).as_py() > 256:
        values = pc.utf8_slice_codeunits(as_text(values), 0, 256)
    return values.take(column.indices)


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
