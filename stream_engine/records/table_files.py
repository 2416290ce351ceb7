"""Writes tables to a .csv, .jsonl or .parquet file as they come. Floats read back exactly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import distinct_texts, one_piece, text_array, to_arrow, to_numpy
from stream_connectors.files.outputs import iso_times, replacing
from stream_connectors.files.spreadsheets import escape_cell

WriteTable = Callable[[pa.Table], object]

ROW_GROUP = 65_536  # the fewest rows in one, but for the last


@contextmanager
def table_file(path: Path, schema: pa.Schema, **parquet_options: Any) -> Iterator[WriteTable]:
    """A function that takes tables of any size. A file that exists is replaced only if all goes well."""
    if (ending := path.suffix.lower()) not in (".csv", ".jsonl", ".parquet"):
        raise InputError(
            f"cannot tell which format {path} should have; end its name in .csv, .jsonl, .parquet"
        )
    with replacing(path) as file:
        if ending == ".parquet":
            with _parquet(file, schema, parquet_options) as write:
                yield write
        elif ending == ".csv":
            file.write(",".join(schema.names).encode() + b"\n")
            yield lambda table: _write_csv(file, table)
        else:
            yield lambda table: file.write(
                msgspec.json.Encoder().encode_lines(_times_spelt(table).to_pylist())
            )


def _write_csv(file: BinaryIO, table: pa.Table) -> None:
    from pyarrow import csv

    if len(table):
        symbols, places = distinct_texts(table["symbol"])
        safe = text_array(list(map(escape_cell, symbols))).take(to_arrow(places))
        table = table.set_column(table.schema.get_field_index("symbol"), "symbol", safe)
        csv.write_csv(_times_spelt(table), file, csv.WriteOptions(include_header=False))


def _times_spelt(table: pa.Table) -> pa.Table:
    for index, column in enumerate(table.schema):
        if pa.types.is_timestamp(column.type) and len(table):
            table = table.set_column(
                index, column.name, iso_times(to_numpy(one_piece(table[index]), np.int64))
            )
    return table


@contextmanager
def _parquet(file: BinaryIO, schema: pa.Schema, options: dict[str, Any]) -> Iterator[WriteTable]:
    from pyarrow import parquet

    waiting: list[pa.Table] = []
    waiting_rows = 0

    def write(table: pa.Table) -> None:
        nonlocal waiting_rows
        if len(table):
            waiting.append(pa.table(table.columns, schema=schema))
            waiting_rows += len(table)
        if waiting_rows >= ROW_GROUP:
            flush()

    def flush() -> None:
        nonlocal waiting_rows
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
        waiting.clear()
        waiting_rows = 0

    # With no schema stored, coded columns read back as plain text.
    with parquet.ParquetWriter(
        file, schema, store_schema=False, write_batch_size=ROW_GROUP, **options
    ) as writer:
        yield write
        flush()
