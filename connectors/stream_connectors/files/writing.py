"""Batches of ticks into CSV, JSON Lines or Parquet, in the tick fields."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import text_array, text_bytes, text_scalar, to_arrow
from stream_connectors.files.outputs import iso_times, replacing
from stream_connectors.files.spreadsheets import escape_cell
from stream_connectors.files.threads import in_order
from stream_connectors.ticks import FIELDS, MARKET, NO_ID, NUMBERS, TickBatch, blank_ticks


def write_ticks(batches: Iterable[TickBatch], path: Path | None = None) -> None:
    """Writes in the format of the path's extension, or as CSV to standard output. Timer rows are left out."""
    ticks = (
        TickBatch(symbols, rows[rows["kind"] == MARKET] if rows["kind"].any() else rows)
        for symbols, rows, *_ in batches
    )
    if path is None:
        _write_csv(ticks, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"cannot write {path}: end its name in .csv, .jsonl or .parquet")
    with replacing(path) as file:
        write(ticks, file)


def tick_table(batch: TickBatch) -> pa.Table:
    """The tick fields as typed columns, with nulls for what is absent."""
    rows = batch.rows
    columns = {
        "ts": to_arrow(rows["ts"], kind=pa.timestamp("ns", "UTC")),
        "symbol": text_array(batch.symbols).take(to_arrow(rows["symbol"])),
        "side": text_array(["sell", "", "buy"]).take(to_arrow(rows["side"] + 1, rows["side"] != 0)),
        "id": to_arrow(rows["id"], rows["id"] != NO_ID),
    }
    for field in NUMBERS:
        values = np.ascontiguousarray(rows[field])
        columns[field] = to_arrow(values, values == values)
    return pa.Table.from_arrays([columns[field] for field in FIELDS], FIELDS)


def _texts(batch: TickBatch, spell: Callable[[str], str]) -> dict[str, pa.Array]:
    table = tick_table(TickBatch([spell(symbol) for symbol in batch.symbols], batch.rows))
    texts = {field: table[field].chunk(0).cast(pa.string()) for field in FIELDS[1:]}
    return {"ts": iso_times(batch.rows["ts"]), **texts}


def _joined(*parts: pa.Array | str, between: str = "", nulls: str = "emit_null") -> pa.Array:
    texts = [text_scalar(part) if isinstance(part, str) else part for part in (*parts, between)]
    return pc.binary_join_element_wise(*texts, null_handling=nulls)


def _csv_cell(text: str) -> str:
    text = escape_cell(text)
    # Semicolons and tabs are quoted too: a spreadsheet may take them for separators.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text


def _csv_lines(batch: TickBatch) -> pa.Array:
    *cells, last = _texts(batch, _csv_cell).values()
    return _joined(*cells, _joined(last, "\n", nulls="replace"), between=",", nulls="replace")


def json_lines(batch: TickBatch) -> pa.Array:
    members = []
    for field, text in _texts(batch, lambda symbol: json.dumps(symbol, ensure_ascii=False)).items():
        quote = '"' if field in ("ts", "side") else ""
        members.append(_joined(f'{"{" if field == "ts" else ","}"{field}":{quote}', text, quote))
    return _joined(*members, "}\n", nulls="replace")


def _write_lines(
    batches: Iterable[TickBatch], file: BinaryIO, lines_of: Callable[[TickBatch], pa.Array], header: str = ""
) -> None:
    for lines in in_order(lines_of, (batch for batch in batches if len(batch.rows))):
        file.write(header.encode())  # only now, so that a file that is refused prints nothing
        file.write(text_bytes(lines)[1].data)
        header = ""
    file.write(header.encode())


def _write_csv(batches: Iterable[TickBatch], file: BinaryIO) -> None:
    _write_lines(batches, file, _csv_lines, ",".join(FIELDS) + "\n")


def _write_json_lines(batches: Iterable[TickBatch], file: BinaryIO) -> None:
    _write_lines(batches, file, json_lines)


def _write_parquet(batches: Iterable[TickBatch], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    schema = tick_table(TickBatch([], blank_ticks(0))).schema
    with pq.ParquetWriter(file, schema, use_dictionary=["symbol", "side"]) as writer:
        for table in in_order(tick_table, batches):
            writer.write_table(table)


_WRITERS = {".csv": _write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}
