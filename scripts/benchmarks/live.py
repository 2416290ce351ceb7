"""`run`, durable, against river glued to aiomqtt, both through Mosquitto at QoS 1; and `export`.

Throughput is the time to work off a backlog that was published while the process was paused, so that the
publisher takes no core from either. Run alone as `python -m scripts.benchmarks.live DATA`.
"""

import asyncio
import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from scripts.benchmarks.pairs import Row, median, paired, seconds
from stream_connectors import read_ticks
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, Publication
from stream_connectors.ticks import TickBatch, blank_ticks
from stream_engine.config import Config
from stream_engine.engine.stored.checkpoints import DRAFT
from stream_engine.service.store.states import warm_start
from tests.brokers import Mosquitto
from tests.live import START_NS, Running
from tests.support import run_command

SYMBOLS = [f"S{number:02d}" for number in range(50)]
WARM_TICKS = 20_000  # of each symbol, to fill the models' memories
PEER = "aiomqtt and river"


class Feed:
    """Real trades: each symbol goes round one of the series from a place of its own."""

    def __init__(self, data):
        self._series = [read_ticks(path) for path in sorted(data.glob("series/trades_*.csv.gz"))]
        self._sent = 0

    def _take(self, count):
        """Times, prices and sizes of each symbol's next ticks."""
        steps, self._sent = np.arange(self._sent, self._sent + count), self._sent + count
        for number in range(len(SYMBOLS)):
            series = self._series[number % len(self._series)]
            at = (steps + 1000 * number) % len(series)
            yield START_NS + steps * 10**8, series["price"].to_numpy()[at], series["size"].to_numpy()[at]

    def teach(self, engine):
        for symbol, columns in zip(SYMBOLS, self._take(WARM_TICKS), strict=True):
            ticks = blank_ticks(WARM_TICKS)
            ticks["ts"], ticks["price"], ticks["size"] = columns
            engine.process(TickBatch([symbol], ticks))

    def messages(self, count, size, levels=0):
        by_symbol = []
        for symbol, columns in zip(SYMBOLS, self._take(count * size // len(SYMBOLS)), strict=True):
            values = zip(*(column.tolist() for column in columns), strict=True)
            ticks = [{"ts": ts // 10**6, "price": price, "size": amount} for ts, price, amount in values]
            for tick in ticks if levels else ():
                for side, sign in ("bids", -1), ("asks", 1):
                    steps = range(1, levels + 1)
                    tick[side] = [[round(tick["price"] * (1 + sign * at / 1e4), 6), at] for at in steps]
            parts = ticks if size == 1 else [ticks[i : i + size] for i in range(0, len(ticks), size)]
            by_symbol.append([Publication(f"ticks/{symbol}", msgspec.json.encode(part)) for part in parts])
        return [message for turn in zip(*by_symbol, strict=True) for message in turn]


@contextlib.contextmanager
def contestants(data, *options, durable_peer=False):
    """Ours and the peer, each on a broker of its own, and the feed."""
    feed = Feed(data)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        with warm_start(folder / "state", Config()) as engine:
            feed.teach(engine)
        brokers = [stack.enter_context(Mosquitto(folder / side, persistence="false")) for side in "ab"]
        ours = stack.enter_context(Running(folder, brokers[0].url, *options))
        command = [sys.executable, "-m", "scripts.benchmarks.glued", str(brokers[1].port)]
        command += [folder / "peer.log"] * durable_peer
        peer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(peer.kill)
        peer.stdout.readline()
        ours.wait_until_online()
        yield (brokers[0].url, ours.process), (brokers[1].url, peer), feed, ours.state


async def drain(url, process, messages, ticks):
    """Microseconds a tick."""
    async with asyncio.timeout(300), mqtt.connect(Broker(url)) as connection:
        await connection.subscribe(["signals/#"], qos=0)
        process.send_signal(signal.SIGSTOP)
        await connection.confirm(await connection.publish(messages))
        process.send_signal(signal.SIGCONT)
        start, seen = time.perf_counter(), 0
        async for message in connection.messages():
            seen += message.payload.count(b"{")
            if seen == ticks:
                break
        return (time.perf_counter() - start) / ticks * 1e6


async def delays(url, messages, marker=None):
    """Milliseconds from tick to signal at 1,000 a second, and whether `marker` existed as each left."""
    sent, marked, received = [], [], []

    async def send():
        start = time.perf_counter()
        for number, message in enumerate(messages):
            await asyncio.sleep(start + number / 1000 - time.perf_counter())
            marked.append(marker is not None and marker.exists())
            sent.append(time.perf_counter())
            await publisher.publish([message])

    async with (
        asyncio.timeout(300),
        mqtt.connect(Broker(url)) as publisher,
        mqtt.connect(Broker(url)) as reader,
    ):
        await reader.subscribe(["signals/#"])
        sending = asyncio.create_task(send())
        async for _ in reader.messages():
            received.append(time.perf_counter())
            if len(received) == len(messages):
                break
        await sending
    return (np.array(received) - sent) * 1e3, np.array(marked)


def throughput(data, count, size, *options):
    with contestants(data, *options) as (ours, peer, feed, state):
        messages = feed.messages(count, size)
        for side in ours, peer:  # fills the peer's windows of prices
            asyncio.run(drain(*side, feed.messages(5000 // size, size), 5000))
        costs = paired(
            lambda: asyncio.run(drain(*ours, feed.messages(count, size), count * size)),
            lambda: asyncio.run(drain(*peer, messages, count * size)),
        )
        return costs, list(exports(state, 5000 + 5 * count * size)) if size > 1 else []


def exports(state, ticks):
    for what, kind in ("ticks", "csv"), ("signals", "parquet"):
        arguments = "export", what, "--state", state, "--out", state.parent / f"{what}.{kind}"
        took = median(lambda given=arguments: seconds(lambda: run_command(*given, check=True)), 3)
        yield Row(
            f"`export {what}` to .{kind}, {ticks // 10**6} million, whole command",
            "µs a row",
            took / ticks * 1e6,
        )


def depth(data):
    with contestants(data) as (ours, _, feed, _):
        plain, deep = paired(
            *(lambda at=at: asyncio.run(drain(*ours, feed.messages(10_000, 1, at), 10_000)) for at in (0, 10))
        )
    return Row(
        "`run`, one tick a message, with ten levels of depth", "µs a tick", deep, "plain trades", plain
    )


def checkpoint_stall(symbols=2000, ticks=300):
    """The longest wait of any tick, at 1,000 a second, while a checkpoint of that many symbols is written."""
    names, random = [f"S{number}" for number in range(symbols)], np.random.default_rng(0)
    rows = blank_ticks(symbols * ticks)
    rows["symbol"], rows["ts"] = np.arange(len(rows)) % symbols, START_NS + np.arange(len(rows)) * 10**5
    rows["price"] = 100 * np.exp(random.normal(0, 1e-4, (ticks, symbols)).cumsum(axis=0)).ravel()
    payloads = (b'{"ts":%d,"price":100}' % (rows["ts"][-1] + i * 10**6) for i in range(8000))
    messages = [Publication(f"ticks/{names[i % symbols]}", payload) for i, payload in enumerate(payloads)]
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name), persistence="false") as broker:
        with warm_start(Path(name, "state"), Config()) as engine:
            engine.process(TickBatch(names, rows))
        del engine
        with Running(name, broker.url, "--journal-mb", 1) as ours:
            ours.wait_until_online()
            draft = ours.state / f"{DRAFT}{ours.process.pid}"
            taken, drafting = asyncio.run(delays(broker.url, messages, draft))
            size = max(ours.state.glob("checkpoint-*")).stat().st_size
    longest = taken[near(drafting)].max()
    yield Row(
        f"tick to signal, the longest during a checkpoint of {symbols:,} symbols", "ms", longest, target=100
    )
    yield Row(f"that checkpoint, after {ticks} ticks of each", "KiB a symbol", size / symbols / 1024)


def near(drafting):
    """A checkpoint starts about when its draft is seen, so the 100 ticks before that count too."""
    return np.convolve(drafting, np.ones(101))[100:] > 0


def delays_side_by_side(data, durable_peer):
    """Ours and the peer's: the medians, and the 99th percentiles."""
    with contestants(data, durable_peer=durable_peer) as (ours, peer, feed, _):
        runs = {ours: [], peer: []}

        def typical(side):
            runs[side].append(asyncio.run(delays(side[0], feed.messages(3000, 1)))[0])
            return float(np.median(runs[side][-1]))

        medians = paired(lambda: typical(ours), lambda: typical(peer))
    return medians, (np.percentile(runs[ours], 99), np.percentile(runs[peer], 99))


def latency(data):
    # Ours flushes each tick to disk before its signal leaves. The second peer shows what that alone costs.
    for peer, target in (PEER, 1), (f"{PEER}, with one flush to disk", None):
        medians, tails = delays_side_by_side(data, durable_peer=target is None)
        what = "tick to signal at 1,000 messages a second"
        yield Row(f"{what}, median", "ms", medians[0], peer, medians[1], target)
        yield Row("the same, p99", "ms", tails[0], peer, tails[1], target)

    # A tiny journal makes checkpoints come about once a second.
    with contestants(data, "--journal-mb", 1) as (ours, _, feed, state):
        taken, drafting = asyncio.run(
            delays(ours[0], feed.messages(10_000, 1), state / f"{DRAFT}{ours[1].pid}")
        )
    yield Row("the same, p99 during a checkpoint", "ms", np.percentile(taken[near(drafting)], 99))


def rows(data: Path) -> Iterator[Row]:
    (ours, theirs), _ = throughput(data, 15_000, 1)
    yield Row("`run`, one tick a message, 50 symbols", "µs a tick", ours, PEER, theirs, target=5.5)
    (ours, theirs), exported = throughput(data, 4000, 100, "--publish", "batch")
    yield Row("`run`, 100 ticks a message, `--publish batch`", "µs a tick", ours, PEER, theirs, target=4)
    yield depth(data)
    yield from latency(data)
    yield from checkpoint_stall()
    yield from exported


if __name__ == "__main__":
    for row in rows(Path(sys.argv[1])):
        print(row, row.ratio, flush=True)
