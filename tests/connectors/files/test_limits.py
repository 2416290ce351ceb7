"""A small file must not take much memory."""

import io
import tracemalloc

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from stream_connectors.errors import InputError


def packed(start, unit):
    return pa.compress(start + unit * (2**26 // len(unit)), "zstd", asbytes=True)


def written(write, **columns):
    file = io.BytesIO()
    write(pa.table(columns), file, compression="zstd")
    return file.getvalue()


def stray_cell():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["ts", "price"])
    book.active.append([1700000000, 5])
    book.active["CQ1048576"] = "x"
    book.save(file)
    return file.getvalue()


def one_long_symbol():
    symbols = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["A" * 2**19])
    return written(pa.parquet.write_table, symbol=symbols, price=np.ones(5000))


def repeated_by_deltas():
    file, symbols = io.BytesIO(), pa.chunked_array([pa.array(["A" * 2**18])] * 2000)
    table, encoding = pa.table({"symbol": symbols, "price": np.ones(2000)}), {"symbol": "DELTA_BYTE_ARRAY"}
    pa.parquet.write_table(table, file, compression="zstd", use_dictionary=False, column_encoding=encoding)
    return file.getvalue()


FILES = {
    "blank lines": (lambda: packed(b"ts,price\n1700000000,5\n", b"\n"), "bad or empty"),
    "blank lines after a date in doubt": (
        lambda: packed(b"date,price\n01/02/2024,5\n", b" " * 9999 + b"\n"),
        "unpacks",
    ),
    "blank JSON lines": (lambda: packed(b'{"price":5}\n', b"\n"), "bad or empty"),
    "empty rows of JSON": (lambda: packed(b"[[1,2]", b",[]"), "unpacks"),
    "empty rows of Parquet": (
        lambda: written(pa.parquet.write_table, price=pa.nulls(10**7, pa.int8())),
        "unpacks",
    ),
    "a long cell in Feather": (
        lambda: written(pa.feather.write_feather, symbol=["A" * 2**25], price=[5]),
        "unpacks",
    ),
    "a long cell in every row": (one_long_symbol, "longer than 128"),
    "a long cell repeated by deltas": (repeated_by_deltas, "unpacks"),
    "a stray cell": (stray_cell, "column CQ and row 1,048,576"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_small_file_is_refused_within_bounds(read, monkeypatch, kind):
    make, cause = FILES[kind]
    content, usual = make(), pa.default_memory_pool()
    monkeypatch.setattr("stream_connectors.files.threads._THREADS", 2)
    monkeypatch.setattr("stream_connectors.files.tally._HOPELESS", 10_000)
    before = usual.max_memory()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(content)
        assert tracemalloc.get_traced_memory()[1] + usual.max_memory() - before < 2**27
    finally:
        tracemalloc.stop()
