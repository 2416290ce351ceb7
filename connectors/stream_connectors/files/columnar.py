"""Parquet and Feather."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.rows import Block
from stream_connectors.files.sources import check_expansion
from stream_connectors.files.tables import SAMPLE_ROWS, Table, first_cell, plain
from stream_connectors.files.wide import read_table
from stream_connectors.meaning.columns import Layout

_BYTES_IN_A_ROW = 48
# In Feather, the length of a compressed buffer stands before its zstd or lz4 frame.
_PACKED_BUFFERS = re.compile(rb"(.{5})\0\0\0(?:\x28\xb5\x2f\xfd|\x04\x22\x4d\x18)", re.DOTALL).findall


class ColumnarFile:
    first_line = 1

    def __init__(self, path: Path, is_parquet: bool, size: int) -> None:
        self._path, self._is_parquet, self._size = path, is_parquet, size
        if not is_parquet and size < 2**22:
            check_expansion(
                sum(int.from_bytes(it, "little") for it in _PACKED_BUFFERS(path.read_bytes())), size
            )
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
                yield from self._parquet_batches(file, columns and [self._names[c] for c in columns], rows)
                return
            feather = pa.ipc.open_file(file)
            for part in range(feather.num_record_batches):
                batch = feather.get_batch(part)
                for start in range(0, len(batch), rows):
                    share = (part + min(1, (start + rows) / len(batch))) / feather.num_record_batches
                    yield (batch.select(columns) if columns else batch).slice(start, rows), share

    def _parquet_batches(
        self, file: pa.OSFile, names: Sequence[object] | None, rows: int
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        import pyarrow.parquet as pq

        metadata = pq.read_metadata(file)
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        chunks = [
            (metadata.schema.column(c), group.column(c)) for group in groups for c in range(group.num_columns)
        ]
        unpacked = (
            it.total_uncompressed_size + it.num_values * max(2, column.length or 0) for column, it in chunks
        )
        check_expansion(max(sum(unpacked), 8 * metadata.num_rows), self._size)
        # Text stays a dictionary, in which a long value that many rows share is held once.
        words = {it.path_in_schema for _, it in chunks if it.physical_type == "BYTE_ARRAY"}
        words -= {it.path_in_schema for _, it in chunks if any("DELTA" in name for name in it.encodings)}
        parquet = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=words, buffer_size=2**20, pre_buffer=False
        )
        done = 0
        for batch in parquet.iter_batches(rows, columns=names):
            done += len(batch)
            yield batch.select(names) if names else batch, done / metadata.num_rows
