"""Batches of ticks into CSV, JSON Lines or Parquet, in the tick fields."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import Array, text_array, text_bytes, text_scalar, to_arrow
from stream_connectors.files.outputs import iso_times, replacing
from stream_connectors.files.spill import Spill
from stream_connectors.files.spreadsheets import escape_cell
from stream_connectors.files.threads import in_order
from stream_connectors.ticks import (
    ALL_FIELDS,
    CANDLE_NUMBERS,
    DEPTH_FIELDS,
    FIELDS,
    MARKET,
    NO_ID,
    STALE,
    TickBatch,
    blank_ticks,
)
from stream_connectors.times.values import NO_TIME

_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def write_ticks(batches: Iterable[TickBatch], path: Path | None = None, features: Sequence[str] = ()) -> None:
    """Writes in the format of the path's extension, or as CSV to standard output.

    Rows that are no ticks, such as a timer's, are left out.
    """
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".jsonl", ".parquet"):
        raise InputError(f"cannot write {path}: end its name in .csv, .jsonl or .parquet")
    ticks = filter(lambda batch: len(batch.rows), map(_of_the_market, batches))
    if path is None:
        _write_table(map(_safe_for_terminals, ticks), features, sys.stdout.buffer, _write_csv)
        sys.stdout.buffer.flush()
        return
    with replacing(path) as file:
        if suffix == ".jsonl":
            file.writelines(
                text_bytes(it)[1].data for it in in_order(partial(json_lines, features=features), ticks)
            )
        else:
            _write_table(ticks, features, file, _write_csv if suffix == ".csv" else _write_parquet)


def _of_the_market(batch: TickBatch) -> TickBatch:
    kinds = batch.rows["kind"]
    return batch.take((kinds == MARKET) | (kinds == STALE)) if kinds.any() else batch


def _safe_for_terminals(batch: TickBatch) -> TickBatch:
    return batch._replace(
        symbols=[_CONTROLS.sub(lambda it: repr(it[0])[1:-1], name) for name in batch.symbols]
    )


def tick_columns(batch: TickBatch, features: Sequence[str] = ()) -> dict[str, Array]:
    """The ten plain fields as the record has them, and then the others that the batch has."""
    columns = {field: batch.rows[field] for field in FIELDS}
    if batch.candles is not None:
        columns |= {field: batch.candles[field] for field in CANDLE_NUMBERS}
        if batch.candles["at_close"].any():
            columns["close_ts"] = np.where(batch.candles["at_close"], batch.rows["ts"], NO_TIME)
    if batch.depth is not None:
        columns |= dict(zip(DEPTH_FIELDS, batch.depth.reshape(len(batch.rows), -1).T, strict=False))
    return (
        columns if batch.features is None else columns | dict(zip(features, batch.features.T, strict=False))
    )


def in_field_order(names: Iterable[str], features: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(field for field in ALL_FIELDS if field in set(names)), *features]))


def _arrays(
    batch: TickBatch, features: Sequence[str], spell: Callable[[str], str] = str
) -> dict[str, pa.Array]:
    """Typed columns, with nulls for what is absent."""
    arrays = {}
    for field, strided in tick_columns(batch, features).items():
        values = np.ascontiguousarray(strided)
        if field == "symbol":
            arrays[field] = text_array(list(map(spell, batch.symbols))).take(to_arrow(values))
        elif field == "side":
            arrays[field] = text_array(["sell", "", "buy"]).take(to_arrow(values + 1, values != 0))
        elif values.dtype == np.int64:
            arrays[field] = to_arrow(
                values, values != NO_ID, None if field == "id" else pa.timestamp("ns", "UTC")
            )
        else:
            arrays[field] = to_arrow(values, values == values)
    return arrays


def _texts(batch: TickBatch, features: Sequence[str], spell: Callable[[str], str]) -> dict[str, pa.Array]:
    texts, times = {}, iso_times(batch.rows["ts"])
    for field, array in _arrays(batch, features, spell).items():
        if pa.types.is_timestamp(array.type):
            texts[field] = (
                pc.if_else(array.is_valid(), times, pa.nulls(len(array), pa.string()))
                if array.null_count
                else times
            )
        elif pa.types.is_floating(array.type):  # prices repeat, and spelling them is slow
            encoded = array.dictionary_encode()
            texts[field] = encoded.dictionary.cast(pa.string()).take(encoded.indices)
        else:
            texts[field] = array.cast(pa.string())
    return texts


def _joined(*parts: pa.Array | str, between: str = "", nulls: str = "emit_null") -> pa.Array:
    texts = [text_scalar(part) if isinstance(part, str) else part for part in (*parts, between)]
    return pc.binary_join_element_wise(*texts, null_handling=nulls)


def json_lines(batch: TickBatch, features: Sequence[str] = ()) -> pa.Array:
    members = []
    for field, text in _texts(batch, features, partial(json.dumps, ensure_ascii=False)).items():
        quote = '"' if field in ("ts", "side", "close_ts") else ""
        members.append(_joined(f"{'{' if field == 'ts' else ','}{json.dumps(field)}:{quote}", text, quote))
    return _joined(*members, "}\n", nulls="replace")


def _write_table(
    batches: Iterable[TickBatch], features: Sequence[str], file: BinaryIO, write: Callable[..., None]
) -> None:
    """The header has to name the fields of the last batch too, so all are seen before any is written."""
    with Spill() as spill:
        names, places = set(FIELDS), []
        for batch in batches:
            names.update(tick_columns(batch))
            places.append(spill.put(batch))
        write(spill.get(places), in_field_order(names, features), features, file)


def _csv_cell(text: str) -> str:
    text = escape_cell(text)
    # Semicolons and tabs are quoted too: a spreadsheet may take them for separators.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;"\t\r\n') else text


def _write_csv(
    batches: Iterable[TickBatch], names: list[str], features: Sequence[str], file: BinaryIO
) -> None:
    def lines(batch: TickBatch) -> pa.Array:
        texts = _texts(batch, features, _csv_cell)
        *cells, last = (texts.get(name, pa.nulls(len(batch.rows), pa.string())) for name in names)
        return _joined(*cells, _joined(last, "\n", nulls="replace"), between=",", nulls="replace")

    file.write(f"{','.join(map(_csv_cell, names))}\n".encode())
    file.writelines(text_bytes(it)[1].data for it in in_order(lines, batches))


def _write_parquet(
    batches: Iterable[TickBatch], names: list[str], features: Sequence[str], file: BinaryIO
) -> None:
    import pyarrow.parquet as pq

    plain = _arrays(TickBatch([], blank_ticks(0)), ())
    types = {name: it.type for name, it in plain.items()} | {"close_ts": plain["ts"].type}
    schema = pa.schema([(name, types.get(name, pa.float64())) for name in names])
    with pq.ParquetWriter(file, schema, use_dictionary=["symbol", "side"]) as writer:
        for arrays in in_order(partial(_arrays, features=features), batches):
            columns = [arrays.get(it.name, pa.nulls(len(arrays["ts"]), it.type)) for it in schema]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
