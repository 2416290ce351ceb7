"""Writes signals to a .csv, .jsonl or .parquet file as they come. Floats read back exactly."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.outputs import iso_times, replacing
from stream_connectors.files.spreadsheets import escape_cell
from stream_engine.records.signals import COLUMNS, OPINIONS, SIGNAL, TIMES, SignalBatch

Write = Callable[[SignalBatch], object]
Horizons = Sequence[int | str]

ROW_GROUP = 65_536  # the fewest rows in one, but for the last


@contextmanager
def signal_file(path: Path, horizons: Horizons) -> Iterator[Write]:
    """A function that takes batches of any size. A file that exists is replaced only if all goes well."""
    open_format = _FORMATS.get(path.suffix.lower())
    if open_format is None:
        raise InputError(
            f"cannot tell which format {path} should have; end its name in {', '.join(_FORMATS)}"
        )
    with replacing(path) as file, open_format(file, horizons) as write:
        yield write


@contextmanager
def _csv(file: BinaryIO, _: Horizons) -> Iterator[Write]:
    from pyarrow import csv

    def write(signals: SignalBatch) -> None:
        table = signals._replace(symbols=list(map(escape_cell, signals.symbols))).table()
        for name in TIMES:
            table = table.set_column(COLUMNS.index(name), name, iso_times(signals.rows[name]))
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))

    file.write(",".join(COLUMNS).encode() + b"\n")
    yield write


@contextmanager
def _json_lines(file: BinaryIO, _: Horizons) -> Iterator[Write]:
    encoder = msgspec.json.Encoder()
    yield lambda signals: file.write(encoder.encode_lines(signals.signals()))


@contextmanager
def _parquet(file: BinaryIO, horizons: Horizons) -> Iterator[Write]:
    from pyarrow import parquet

    columns = SignalBatch([], horizons, np.zeros(0, SIGNAL)).table(coded=True).schema
    schema = pa.schema(column.with_nullable(column.name in OPINIONS) for column in columns)
    waiting: list[pa.Table] = []
    waiting_rows = 0

    def write(signals: SignalBatch) -> None:
        nonlocal waiting_rows
        if len(signals.rows):
            waiting.append(pa.table(signals.table(coded=True).columns, schema=schema))
            waiting_rows += len(signals.rows)
        if waiting_rows >= ROW_GROUP:
            flush()

    def flush() -> None:
        nonlocal waiting_rows
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
        waiting.clear()
        waiting_rows = 0

    with parquet.ParquetWriter(
        file,
        schema,
        store_schema=False,  # so that the coded columns read back as plain text
        write_batch_size=ROW_GROUP,
        # Forecasts neither repeat nor compress, and trying takes four times as long.
        use_dictionary=["symbol", "horizon", "direction", "reason"],
        compression=dict.fromkeys(["seq", *TIMES, "price"], "snappy"),
        write_statistics=["seq", "ts"],
    ) as writer:
        yield write
        flush()


_FORMATS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
