"""`feed` into Mosquitto, and what the broker spends on a tick between an engine and its clients."""

import asyncio
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from scripts.benchmarks.live import Feed, drain
from scripts.benchmarks.pairs import Row, median, seconds
from stream_connectors import read_ticks
from tests.brokers import Mosquitto
from tests.live import Running
from tests.support import run_command


def feeding(files, folder, batch):
    ticks = sum(len(read_ticks(file)) for file in files)
    with Mosquitto(folder / "feed", persistence="false") as broker:
        arguments = "feed", *files, "--broker", broker.url, "--speed", "max", "--batch", batch
        took = median(lambda: seconds(lambda: run_command(*arguments, check=True)), runs=3)
    what = f"`feed --speed max --batch {batch}`, {ticks:,} ticks, whole command"
    return Row(what, "µs a tick", took / ticks * 1e6)


def brokering(data, folder, count, size):
    """The subscriber takes signals at QoS 0."""
    options = ("--publish", "batch") if size > 1 else ()
    with (
        Mosquitto(folder, persistence="false") as broker,
        Running(folder, broker.url, *options) as running,
    ):
        running.wait_until_online()
        asyncio.run(drain(broker.url, running.process, Feed(data).messages(count, size), count * size))
        spent = sum(psutil.Process(broker.process.pid).cpu_times()[:2])
    case = "one tick a message" if size == 1 else f"{size} ticks a message, `--publish batch`"
    return Row(f"Mosquitto's CPU under `run`, {case}", "µs a tick", spent / (count * size) * 1e6)


def rows(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), sorted(data.glob("series/*.csv.gz"))
        yield feeding(files[-4:], folder, 1)
        yield feeding(files, folder, 100)
        yield brokering(data, folder / "each", 20_000, 1)
        yield brokering(data, folder / "arrays", 4000, 100)
