"""Arrow arrays to NumPy and back, through their buffers.

pyarrow's own conversions import pandas, which takes longer than reading a small file.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def present(array: pa.Array) -> Array:
    """Which entries are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _bits(array.buffers()[0], array)


def to_numpy(array: pa.Array, dtype: Any, missing: Any = 0) -> Array:
    """The values of an array that stores them as `dtype`; a read-only view, unless there are nulls."""
    if array.null_count == len(array):
        return np.full(len(array), missing, dtype)
    if dtype is bool:
        values = _bits(array.buffers()[1], array)
    else:
        values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(present(array), values, np.array(missing, dtype)) if array.null_count else values


def to_arrow(values: Array, valid: Array | None = None, kind: pa.DataType = None) -> pa.Array:
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def pooled(count: int, dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`, in memory that Arrow uses again. Fresh pages cost as much as reading a row does."""
    return np.frombuffer(pa.allocate_buffer(count * dtype.itemsize), dtype)


def text_bytes(array: pa.Array) -> tuple[Array, Array]:
    """A string array's offsets, from 0, and the bytes that they point into."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32, array.offset + len(array) + 1)[array.offset :]
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def text_from_bytes(offsets: Array, data: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    return text_from_bytes(np.cumsum([0, *map(len, encoded)]), b"".join(encoded))


def text_scalar(text: str) -> pa.Scalar:
    return text_array([text])[0]


def as_text(array: pa.Array) -> pa.Array:
    """Any column as strings, with empty ones for nulls. Lists and the like become JSON."""
    if pa.types.is_nested(array.type):
        return text_array(["" if it is None else json.dumps(it, default=str) for it in array.to_pylist()])
    text = array if array.type == pa.string() else array.cast(pa.string())
    return text.fill_null(text_scalar("")) if text.null_count else text


def one_piece(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def distinct_texts(column: pa.Array | pa.ChunkedArray) -> tuple[list[str], Array]:
    """A column's distinct values as text, and each row's place among them."""
    column = one_piece(column)
    if pa.types.is_nested(column.type):
        column = as_text(column)
    if column.null_count == len(column):
        return [""], np.zeros(len(column), np.int32)
    if not pa.types.is_dictionary(column.type):
        if column[0] == column[-1] and not column.null_count and pc.all(pc.equal(column, column[0])).as_py():
            return as_text(column[:1]).to_pylist(), np.zeros(len(column), np.int32)
        column = column.dictionary_encode(null_encoding="encode")
    texts = as_text(column.dictionary).to_pylist() + [""] * bool(column.null_count)
    return texts, to_numpy(column.indices.cast(pa.int32()), np.int32, len(texts) - 1)
