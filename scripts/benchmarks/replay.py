"""The `replay` command, from the start of its process to the end."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from scripts.benchmarks.engine import on_one_core
from scripts.benchmarks.pairs import Row, median, paired, seconds
from stream_connectors import read_ticks
from stream_connectors.files.outputs import iso_times
from stream_engine import Engine

SYMBOLS, TICKS_EACH = 100, 100_000
TICKS = SYMBOLS * TICKS_EACH
_SLICES = 20

# Forked from this large process, the command would be charged with its memory. A small parent stands between.
_PARENT = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Run(NamedTuple):
    seconds: float
    megabytes: float  # resident, at the peak


def rows(data: Path) -> Iterator[Row]:
    series = sorted((data / "series").glob("*.csv.gz"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _small_replays(data / "series" / "mixed_BTCUSDT.csv.gz", folder)
        write_market(series, folder / "market.csv")
        yield from _large_replays(folder / "market.csv", list(map(read_ticks, series)), folder)


def _small_replays(file: Path, folder: Path) -> Iterator[Row]:
    report = ["--report", folder / "report.html"]
    _replay(file, *report)  # fills the kernels' cache
    small = median(lambda: _replay(file, "--out", folder / "signals.csv").seconds)
    yield Row("replay command, 60,000 ticks to CSV", "s", small, target=2)
    yield Row("the same with --report", "s", median(lambda: _replay(file, *report).seconds))


def _large_replays(market: Path, series: list[pd.DataFrame], folder: Path) -> Iterator[Row]:
    signals, report = folder / "signals.parquet", folder / "report.html"
    runs = []

    def command() -> float:
        signals.unlink(missing_ok=True)  # replacing a file would add the time to flush and free it
        runs.append(_replay(market, "--out", signals))
        assert parquet.read_metadata(signals).num_rows == TICKS
        return 1e6 * runs[-1].seconds / TICKS

    same_ticks = read_ticks(market)
    ours, theirs = paired(command, lambda: _one_core([same_ticks]), runs=3)
    what = "replay command, 10 million ticks of 100 symbols, CSV to Parquet"
    yield Row(what, "µs a tick", ours, "Engine.replay of the same ticks, one core", theirs, target=1.4)
    alone = median(lambda: _one_core(series), runs=3)
    yield Row("the same", "µs a tick", ours, "Engine.replay of each real series from cold, one core", alone)
    yield Row("its peak memory", "MB", max(run.megabytes for run in runs), target=1000)
    outputs = "--out", signals, "--trades", folder / "trades.parquet", "--report", report
    tenth = folder / "tenth.csv"
    with market.open("rb") as whole, tenth.open("wb") as start:
        start.writelines(itertools.islice(whole, TICKS // 10 + 1))
    small, large = _replay(tenth, *outputs), _replay(market, *outputs)
    yield Row(
        "the same with --trades and --report", "µs a tick", 1e6 * large.seconds / TICKS, "without", ours
    )
    yield Row("that run's time", "s", large.seconds, "for a tenth of the ticks", small.seconds, target=0.1)
    yield Row(
        "that run's peak memory", "MB", large.megabytes, "for a tenth of the ticks", small.megabytes, 0.75
    )
    yield Row("that report's size", "MB", report.stat().st_size / 1e6, target=10)


def write_market(series: list[Path], path: Path) -> None:
    """Symbols that take turns, a millisecond apart. Each follows a real series, there and back."""
    tables = [csv.read_csv(file).drop_columns(["ts", "symbol"]) for file in series]
    pool = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
    sources = np.arange(SYMBOLS) % len(tables)
    sizes = np.array([len(table) for table in tables])
    lengths, starts = sizes[sources], (sizes.cumsum() - sizes)[sources]
    offsets = np.random.default_rng(0).integers(lengths)
    names = pa.array([f"S{number:03}" for number in range(SYMBOLS)])
    with path.open("wb") as file:
        for ticks in np.split(np.arange(TICKS), _SLICES):
            turn, symbol = np.divmod(ticks, SYMBOLS)
            last = lengths[symbol] - 1
            place = last - abs((turn + offsets[symbol]) % (2 * last) - last)
            table = pool.take(starts[symbol] + place).add_column(0, "symbol", names.take(symbol))
            table = table.add_column(0, "ts", iso_times(1_700_000_000 * 10**9 + ticks * 10**6))
            csv.write_csv(table, file, csv.WriteOptions(include_header=not ticks[0], quoting_style="none"))


def _one_core(frames: list[pd.DataFrame]) -> float:
    """Microseconds a tick, with times parsed beforehand."""
    engines = [on_one_core() for _ in frames]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return 1e6 * seconds(lambda: list(map(Engine.replay, engines, frames))) / sum(map(len, frames))
    finally:
        os.sched_setaffinity(0, cores)


def _replay(*arguments: object) -> Run:
    command = [
        sys.executable,
        "-c",
        _PARENT,
        sys.executable,
        "-m",
        "stream_engine",
        "replay",
        *map(str, arguments),
    ]
    taken, kibibytes = subprocess.run(command, capture_output=True, check=True).stdout.split()
    return Run(float(taken), int(kibibytes) * 1024 / 1e6)
