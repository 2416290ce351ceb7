"""Arrow arrays to NumPy and back, through their buffers.

pyarrow's own conversions import pandas, which takes longer than reading a small file.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

_TILE_BYTES = 2**18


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


def pooled(count: int, kind: Any) -> Array:
    """Like `np.empty`. Arrow uses its memory again, and fresh pages cost as much as reading a row does."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(kind).itemsize), kind)


def as_rows(columns: Mapping[Any, Array], blank: Array, count: int) -> Array:
    """Rows like `blank`, which is a record or a vector, with the columns put in by name or by place."""
    raw = pooled(count * blank.nbytes, np.uint8)
    rows = raw.view(blank.dtype).reshape(count, *blank.shape)
    pairs = [(rows[key] if blank.dtype.names else rows[:, key], values) for key, values in columns.items()]
    # A tile stays in the processor's cache while one column after another is written into it.
    step = _TILE_BYTES // blank.nbytes
    blanks = np.frombuffer(blank.tobytes() * min(step, count), np.uint8)
    for start in range(0, count, step):
        tile = raw[start * blank.nbytes :][: len(blanks)]
        tile[:] = blanks[: len(tile)]
        for target, values in pairs:
            target[start : start + step] = values[start : start + step]
    return rows


def text_bytes(array: pa.Array) -> tuple[Array, Array]:
    """A string array's offsets, from 0, and the bytes that they point into."""
    _, offsets, data = array.buffers()
    kind = np.int64 if array.type == pa.large_string() else np.int32
    bounds = np.frombuffer(offsets, kind, array.offset + len(array) + 1)[array.offset :]
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def repeated_text(offsets: Array, data: Array) -> bytes | None:
    """The text that every entry has, if there is one and it is not empty."""
    width = len(data) // max(len(offsets) - 1, 1)
    if width and (data[width:] == data[:-width]).all() and (offsets[1:] - offsets[:-1] == width).all():
        return data[:width].tobytes()
    return None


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
    if column.null_count == len(column):
        return [""], np.zeros(len(column), np.int32)
    column = one_piece(column)
    if pa.types.is_nested(column.type):
        column = as_text(column)
    is_text = column.type in (pa.string(), pa.large_string())
    if is_text and not column.null_count and repeated_text(*text_bytes(column)):
        return [column[0].as_py()], np.zeros(len(column), np.int32)
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode(null_encoding="encode")
    texts = as_text(column.dictionary).to_pylist() + [""] * bool(column.null_count)
    return texts, to_numpy(column.indices.cast(pa.int32()), np.int32, len(texts) - 1)
