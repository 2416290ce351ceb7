"""Parquet and Feather."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import as_text
from stream_connectors.files.rows import Block
from stream_connectors.files.tables import SAMPLE_ROWS, Table, plain
from stream_connectors.meaning.columns import Layout
from stream_connectors.meaning.wide import read_table

_BYTES_IN_A_ROW = 64


class ColumnarFile:
    first_line = 1

    def __init__(self, path: Path, is_parquet: bool) -> None:
        self._path, self._is_parquet = path, is_parquet
        sample = next((batch for batch, _ in self._batches(None, SAMPLE_ROWS) if len(batch)), None)
        if sample is None:
            raise InputError("there are no rows of data")
        self._names = sample.schema.names
        self.table = Table(
            ["" if name.startswith("__index_level_") else name for name in self._names],
            lambda: [first_cell(column) for column in sample.columns],
            lambda column: plain(sample.column(column)),
            lambda column: (plain(batch.column(0)) for batch, _ in self._batches([column], 2**16)),
        )

    def prepare(self, layout: Layout, symbol: str) -> None:
        self._layout, self._symbol = layout, symbol

    def jobs(self, size: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        return self._batches(list(self._layout.used), size // _BYTES_IN_A_ROW)

    def read(self, batch: pa.RecordBatch) -> Block:
        return read_table(
            dict(zip(self._layout.used, batch.columns, strict=True)), self._layout, self._symbol
        )

    def _batches(self, columns: Sequence[int] | None, rows: int) -> Iterator[tuple[pa.RecordBatch, float]]:
        with pa.OSFile(bytes(self._path)) as file:
            if self._is_parquet:
                yield from _parquet_batches(file, columns and [self._names[c] for c in columns], rows)
            else:
                yield from _feather_batches(file, columns, rows)


def _parquet_batches(
    file: pa.OSFile, names: Sequence[object] | None, rows: int
) -> Iterator[tuple[pa.RecordBatch, float]]:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(file)
    words = [name for name in metadata.schema.names if name in ("symbol", "side")]
    parquet = pq.ParquetFile(
        file, metadata=metadata, read_dictionary=words, buffer_size=2**20, pre_buffer=False
    )
    done = 0
    for batch in parquet.iter_batches(rows, columns=names):
        done += len(batch)
        yield batch.select(names) if names else batch, done / metadata.num_rows


def _feather_batches(
    file: pa.OSFile, columns: Sequence[int] | None, rows: int
) -> Iterator[tuple[pa.RecordBatch, float]]:
    feather = pa.ipc.open_file(file)
    for part in range(feather.num_record_batches):
        batch = feather.get_batch(part)
        for start in range(0, len(batch), rows):
            share = (part + min(1, (start + rows) / len(batch))) / feather.num_record_batches
            yield (batch.select(columns) if columns else batch).slice(start, rows), share


def first_cell(column: pa.Array) -> str:
    try:
        return str(as_text(plain(column[:1]))[0].as_py())
    except pa.ArrowException:
        return str(column.type)
