"""Reading and converting files, and decoding payloads, beside pyarrow and pandas."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from scripts.benchmarks.pairs import Row, median, paired, seconds
from stream_connectors import read_ticks
from stream_connectors.files.frames import frame_batches
from stream_connectors.files.reader import TickReader
from stream_connectors.files.writing import write_ticks
from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.ticks import TickBatch

ROWS = 2_000_000
Clock = Callable[[Callable[[], object]], float]


def _parsed(column: str, time_of_day: str = "", **options: Any) -> Callable[[pd.DataFrame], object]:
    return lambda frame: pd.to_datetime(
        frame[column] + " " + frame[time_of_day] if time_of_day else frame[column], **options
    )


# A vendor's file, and how pandas reads it and its times when told the layout.
VENDORS: dict[str, tuple[dict[str, Any], Callable[[pd.DataFrame], object]]] = {
    "dukascopy_ticks.csv": ({}, _parsed("Gmt time", format="%d.%m.%Y %H:%M:%S.%f")),
    "finam_ticks.csv": (
        {"dtype": {"<DATE>": str, "<TIME>": str}},
        _parsed("<DATE>", "<TIME>", format="%Y%m%d %H%M%S"),
    ),
    "mt5_ticks_tab.csv": ({"sep": "\t"}, _parsed("<DATE>", "<TIME>", format="%Y.%m.%d %H:%M:%S.%f")),
    "tardis_trades.csv": ({}, _parsed("timestamp", unit="us")),
    "tradingview_5m.csv": ({}, _parsed("time", unit="s")),
    "yahoo_chart_export.csv": ({"thousands": ","}, _parsed("Date", format="ISO8601")),
}


def _stream(path: Path) -> None:
    for _ in TickReader(path):
        pass


def _repeated(source: Path, target: Path, rows: int) -> int:
    header, *lines = source.read_bytes().splitlines(keepends=True)
    target.write_bytes(header + b"".join(lines) * (rows // len(lines)))
    return rows // len(lines) * len(lines)


def _compare(
    what: str,
    rows: int,
    ours: Callable[[], object],
    peer: str,
    theirs: Callable[[], object],
    target: float | None,
    clock: Clock,
) -> Row:
    our_time, their_time = paired(lambda: clock(ours), lambda: clock(theirs), runs=3)
    return Row(what, "ns a row", our_time / rows * 1e9, peer, their_time / rows * 1e9, target)


def own_fields(data: Path, folder: Path, clock: Clock = seconds) -> Iterator[Row]:
    (batch,) = frame_batches(read_ticks(data / "series" / "mixed_BTCUSDT.csv.gz"))
    batches: list[TickBatch] = [batch] * (ROWS // len(batch.rows))
    count = len(batches) * len(batch.rows)
    for suffix, read in (
        ("csv", pa.csv.read_csv),
        ("jsonl", pa.json.read_json),
        ("parquet", pa.parquet.read_table),
    ):
        path = folder / f"own.{suffix}"
        write_ticks(batches, path)
        theirs = functools.partial(read, path)
        yield _compare(
            f"read {suffix}, our fields",
            count,
            functools.partial(_stream, path),
            "pyarrow",
            theirs,
            1 / 1.5,
            clock,
        )
    path = folder / "own.csv"
    yield _compare(
        "read_ticks, csv to DataFrame",
        count,
        lambda: read_ticks(path),
        "pyarrow, to_pandas",
        lambda: pa.csv.read_csv(path).to_pandas(),
        1 / 1.5,
        clock,
    )
    frame = read_ticks(path)
    yield Row(
        "DataFrame to ticks",
        "ns a row",
        median(lambda: clock(lambda: sum(1 for _ in frame_batches(frame))), 3) / count * 1e9,
    )
    command = [
        sys.executable,
        "-m",
        "stream_engine",
        "convert",
        str(path),
        "--out",
        os.fspath(folder / "out.csv"),
    ]
    yield _compare(
        "convert, csv to csv",
        count,
        lambda: subprocess.run(command, check=True, capture_output=True),
        "pyarrow, read and write",
        lambda: pa.csv.write_csv(pa.csv.read_csv(path), folder / "out.csv"),
        None,
        seconds,
    )


def vendor_layouts(data: Path, folder: Path, clock: Clock = seconds) -> Iterator[Row]:
    path = folder / "vendor.csv"
    for name, (options, parse_times) in VENDORS.items():
        count = _repeated(data / "formats" / name, path, ROWS // 4)
        theirs = lambda: parse_times(pd.read_csv(path, **options))  # noqa: B023, E731
        yield _compare(
            f"read_ticks, {name.partition('_')[0]}",
            count,
            lambda: read_ticks(path),
            "pandas.read_csv",
            theirs,
            1,
            clock,
        )


def payloads(clock: Clock = seconds) -> Iterator[Row]:
    decoder, now = PayloadDecoder(), time.time_ns()
    prices = (61800 + np.arange(100) / 10).tolist()
    for form, ts in (
        ("epoch", 1723161256300),
        ("float", 1723161256.3),
        ("ISO", "2024-08-08T23:54:16.300000Z"),
    ):
        ticks = [{"ts": ts, "price": price, "size": 0.5} for price in prices]
        for what, message, repeats in (("one tick", ticks[0], 1000), ("100 ticks", ticks, 10)):
            payload = json.dumps(message).encode()

            def decode(payload: bytes = payload, repeats: int = repeats) -> None:
                for _ in range(repeats):
                    decoder.add("ticks/BTCUSDT", payload, now)
                decoder.take()

            yield Row(
                f"decode {what} a message, {form} times", "µs a tick", median(lambda: clock(decode), 21) * 1e3
            )


def rows(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from own_fields(data, Path(folder))
        yield from vendor_layouts(data, Path(folder))
    yield from payloads()
