"""`run --embedded --exchange` against a mock of Binance, in a network namespace with nothing but loopback.

The mock sends the recorded trades and quotes of Binance's spot market, round and round, for two symbols.
"""

import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from scripts.benchmarks.pairs import Row
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker
from tests.brokers import free_port
from tests.isolation import ISOLATED
from tests.live import Running

RATE = 10_000  # messages a second
SECONDS = 20
SLICES = 200  # a second
HORIZONS = "10s", "60s"
BASES = "BTC", "ETH"


def slices(data, venue, count):
    """Each slice's messages by channel and market. Every message differs from the last, and so is a tick."""
    lines = (data / "feeds" / "binance_spot.jsonl").read_text().splitlines()
    recorded = [one for line in lines if (one := json.loads(line)["data"]).get("e") != "depthUpdate"]
    numbered = enumerate(itertools.cycle(recorded), 1)
    for _ in range(count):
        now, parts = venue.now(), {}
        for number, message in itertools.islice(numbered, RATE // SLICES):
            base, channel = BASES[number % 2], "trades" if "e" in message else "quotes"
            news = {"t": number, "T": now} if channel == "trades" else {"B": message["B"] + f"{number:07}"}
            parts.setdefault((channel, base), []).append(message | news | {"s": f"{base}USDT"})
        yield parts


def send(data, venue):
    start = time.perf_counter()
    for number, parts in enumerate(slices(data, venue, SECONDS * SLICES)):
        time.sleep(max(start + number / SLICES - time.perf_counter(), 0))
        for (channel, base), messages in parts.items():
            venue.send(channel, messages, base)


async def delays(url, sending):
    """Milliseconds from when each message was due to leave the mock until a consumer has its signals."""
    arrivals = []
    async with asyncio.timeout(300), mqtt.connect(Broker(url)) as consumer:
        await consumer.subscribe(["signals/#"], qos=0)
        start, sender = time.time_ns(), asyncio.create_task(asyncio.to_thread(sending))
        async for message in consumer.messages():
            arrivals.append(message.arrival_ns)
            if len(arrivals) == RATE * SECONDS * len(HORIZONS):
                break
        await sender
    due = np.arange(RATE * SECONDS) // (RATE // SLICES) / SLICES
    return ((np.array(arrivals[len(HORIZONS) - 1 :: len(HORIZONS)]) - start) / 1e9 - due) * 1e3


def measure(data):
    from tests.connectors.exchanges.mocks.binance import Binance
    from tests.connectors.exchanges.mocks.venue import write_settings

    url = f"mqtt://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, Binance() as venue:
        options = ["--embedded", "--config", write_settings(Path(folder, "settings.toml"), venue)]
        options += [word for base in BASES for word in ("--exchange", f"binance:{base}/USDT")]
        with Running(folder, url, *options, "--horizon", ",".join(HORIZONS), "--basket", "all") as engine:
            engine.wait_until_online()
            for channel, base in itertools.product(("trades", "quotes"), BASES):
                venue.wait_for_subscription(channel, base)
            process = psutil.Process(engine.process.pid)
            before = sum(process.cpu_times()[:2])
            taken = asyncio.run(delays(url, lambda: send(data, venue)))
            cost = (sum(process.cpu_times()[:2]) - before) / len(taken) * 1e6
    return np.median(taken), np.percentile(taken, 99), cost


def rows(data: Path) -> Iterator[Row]:
    command = [*ISOLATED, sys.executable, "-m", "scripts.benchmarks.exchange", data]
    median, p99, cost = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    what = f"`run --embedded --exchange`, {RATE:,} exchange messages a second, two horizons"
    yield Row(f"{what}: message to signal, median", "ms", median)
    yield Row(f"the same, p99 over {SECONDS} s; under a second is keeping up", "ms", p99, target=1000)
    yield Row("the same, CPU time of bridge, broker and engine", "µs a message", cost)


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
