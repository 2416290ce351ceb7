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
from stream_connectors.ticks import LEVEL_PARTS, TickBatch, blank_ticks

ROWS = 2_000_000
Times = Callable[[pd.Series], dict[str, pd.Series]]
Clock = Callable[[Callable[[], object]], float]


def _parsed(column: str, time_of_day: str = "", **options: Any) -> Callable[[pd.DataFrame], object]:
    return lambda frame: pd.to_datetime(
        frame[column] + " " + frame[time_of_day] if time_of_day else frame[column], **options
    )


def _written(**formats: str) -> Times:
    return lambda times: {
        name: times.dt.strftime(form).str.removesuffix("000" * form.endswith("f"))
        for name, form in formats.items()
    }


def _counted(unit: int, *names: str) -> Times:
    return lambda times: dict.fromkeys(names, times.astype("int64") // unit)


# A vendor's file, how it writes times, and how pandas reads it and them when told the layout.
VENDORS: dict[str, tuple[Times, dict[str, Any], Callable[[pd.DataFrame], object]]] = {
    "dukascopy_ticks.csv": (
        _written(**{"Gmt time": "%d.%m.%Y %H:%M:%S.%f"}),
        {},
        _parsed("Gmt time", format="%d.%m.%Y %H:%M:%S.%f"),
    ),
    "finam_ticks.csv": (
        _written(**{"<DATE>": "%Y%m%d", "<TIME>": "%H%M%S"}),
        {"dtype": {"<DATE>": str, "<TIME>": str}},
        _parsed("<DATE>", "<TIME>", format="%Y%m%d %H%M%S"),
    ),
    "mt5_ticks_tab.csv": (
        _written(**{"<DATE>": "%Y.%m.%d", "<TIME>": "%H:%M:%S.%f"}),
        {"sep": "\t"},
        _parsed("<DATE>", "<TIME>", format="%Y.%m.%d %H:%M:%S.%f"),
    ),
    "tardis_trades.csv": (_counted(1, "timestamp", "local_timestamp"), {}, _parsed("timestamp", unit="us")),
    "tradingview_5m.csv": (_counted(10**6, "time"), {}, _parsed("time", unit="s")),
    "yahoo_chart_export.csv": (
        _written(Date="%Y-%m-%dT%H:%M:%S.000Z"),
        {"thousands": ","},
        _parsed("Date", format="ISO8601"),
    ),
}


def _stream(path: Path) -> None:
    for _ in TickReader(path):
        pass


def _lengthened(source: Path, target: Path, rows: int, times: Times) -> None:
    """The file's rows over and over, with times that go on, since a repeated stretch would be dropped."""
    options: dict[str, Any] = {"sep": "\t" if "_tab" in source.name else ","}
    table = pd.read_csv(source, dtype=str, **options)
    table = table.iloc[np.arange(rows) % len(table)].reset_index(drop=True)
    table = table.assign(
        **times(pd.Series(pd.date_range("2020-01-13", periods=rows, freq="1001ms", unit="us")))
    )
    table.to_csv(target, index=False, quoting=int(source.read_text().startswith('"')), **options)


def _one_after_another(batch: TickBatch, rows: int) -> list[TickBatch]:
    span = np.ptp(batch.rows["ts"]) + 10**9
    batches = [batch.take(np.arange(len(batch.rows))) for _ in range(rows // len(batch.rows))]
    for place, copy in enumerate(reversed(batches)):
        copy.rows["ts"] -= place * span
    return batches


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
    batches = _one_after_another(batch, ROWS)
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
    for name, (times, options, parse_times) in VENDORS.items():
        _lengthened(data / "formats" / name, path, count := ROWS // 4, times)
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


def _book(count: int) -> TickBatch:
    """Ten levels a side, around a random walk."""
    random, rows = np.random.default_rng(0), blank_ticks(count)
    bids = 60_000 + random.integers(-1, 2, count).cumsum()[:, None] - np.arange(10)
    sizes = random.integers(1, 5000, (2, count, 10)) / 1000
    book = np.stack([bids / 10, sizes[0], (bids + 1 + 2 * np.arange(10)) / 10, sizes[1]], -1)
    rows["ts"] = 1_723_161_256 * 10**9 + np.arange(count) * 10**8
    for place, field in enumerate(LEVEL_PARTS):
        rows[field] = book[:, 0, place]
    return TickBatch(["BTCUSDT"], rows, depth=np.ascontiguousarray(book[:, 1:]))


def depth(folder: Path, clock: Clock = seconds) -> Iterator[Row]:
    """Ten levels are ten times the numbers, so each is set beside the best quote alone."""
    book, now = _book(ROWS // 10), time.time_ns()
    for suffix in ("csv", "jsonl", "parquet"):
        deep, top = folder / f"deep.{suffix}", folder / f"top.{suffix}"
        write_ticks([book], deep)
        write_ticks([book._replace(depth=None)], top)
        ours, theirs = (functools.partial(_stream, path) for path in (deep, top))
        yield _compare(f"read {suffix}, ten levels", len(book.rows), ours, "one level", theirs, 0.1, clock)

    def decode(messages: list[bytes]) -> None:
        decoder = PayloadDecoder()
        for message in messages:
            decoder.add("ticks/BTCUSDT", message, now)
        decoder.take()

    flat, top_lines = (
        path.read_bytes().splitlines()[:5000] for path in (folder / "deep.jsonl", folder / "top.jsonl")
    )
    levels = np.concatenate([np.stack([book.rows[it] for it in LEVEL_PARTS], -1)[:, None], book.depth], 1)
    nested = [
        json.dumps({"ts": ts, "bids": it[:, :2].tolist(), "asks": it[:, 2:].tolist()}).encode()
        for ts, it in zip(book.rows["ts"][:5000].tolist(), levels, strict=False)
    ]
    for form, messages in (("`bids` and `asks`", nested), ("`bid_2` and so on", flat)):
        ours, theirs = (functools.partial(decode, it) for it in (messages, top_lines))
        yield _compare(f"decode ten levels a message, {form}", 5000, ours, "one level", theirs, 0.1, clock)


def rows(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from own_fields(data, Path(folder))
        yield from vendor_layouts(data, Path(folder))
        yield from depth(Path(folder))
    yield from payloads()
