"""Parquet and Feather."""

import mmap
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
_FRAME_STARTS = (rb"\x28\xb5\x2f\xfd", rb"\x04\x22\x4d\x18")


def _check_feather(path: Path, size: int) -> None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [found.start() for frame in _FRAME_STARTS for found in re.finditer(frame, data)]
        lengths = [int.from_bytes(data[start - 8 : start], "little") for start in starts]
    check_expansion(sum(length for length in lengths if length < 2**40), size)  # larger ones are chance


class ColumnarFile:
    first_line = 1

    def __init__(self, path: Path, is_parquet: bool, size: int) -> None:
        self._path, self._is_parquet, self._size = path, is_parquet, size
        if is_parquet:
            self._check_parquet()
        else:
            _check_feather(path, size)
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

    def _check_parquet(self) -> None:
        import pyarrow.parquet as pq

        with pa.OSFile(bytes(self._path)) as file:
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            self._metadata = metadata = parquet.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            chunks = [
                (metadata.schema.column(c), it.column(c)) for it in groups for c in range(it.num_columns)
            ]
            unpacked = sum(
                it.total_uncompressed_size + it.num_values * max(2, column.length or 0)
                for column, it in chunks
            )
            check_expansion(max(unpacked, 8 * metadata.num_rows), self._size)
            texts = [it for _, it in chunks if it.physical_type == "BYTE_ARRAY"]
            deltas = [it for it in texts if any("DELTA" in name for name in it.encodings)]
            names = {it.path_in_schema for it in deltas}
            # Other text stays a dictionary, in which a long value that many rows share is held once.
            self._dictionaries = {it.path_in_schema for it in texts} - names
            if deltas:  # each row may repeat all of the one before, which only reading them shows
                longest = max(it.total_uncompressed_size for it in deltas)
                rows = max(1, 2**24 // (longest * len(names)), self._size // 2**12)
                for batch in parquet.iter_batches(rows, columns=list(names)):
                    check_expansion(unpacked := unpacked + batch.nbytes, self._size)

    def _parquet_batches(
        self, file: pa.OSFile, names: Sequence[object] | None, rows: int
    ) -> Iterator[tuple[pa.RecordBatch, float]]:
        import pyarrow.parquet as pq

        parquet = pq.ParquetFile(
            file,
            metadata=self._metadata,
            read_dictionary=self._dictionaries,
            buffer_size=2**20,
            pre_buffer=False,
        )
        done = 0
        for batch in parquet.iter_batches(rows, columns=names):
            done += len(batch)
            yield batch.select(names) if names else batch, done / self._metadata.num_rows
