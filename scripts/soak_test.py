"""Feeds a live engine for a long time through Mosquitto, watching its memory and disk, then kills it.

    python -m scripts.soak_test [TICKS [SYMBOLS [JOURNAL_MB]]]

By default 20 million ticks on 200 symbols, with the default cap on the journal. Linux only.
"""

import asyncio
import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import msgspec
import numpy as np

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, Publication
from tests.brokers import Mosquitto
from tests.live import START_NS, Running

MESSAGE_TICKS = 100
MOST_AHEAD = 100_000
SAMPLES = 20


def rounds(symbols):
    """Endless lists of one message a symbol. Returns are autocorrelated, so there is something to learn."""
    random, prices, now = np.random.default_rng(0), np.full((symbols, 1), 100.0), START_NS // 10**6
    while True:
        noise = random.standard_normal((symbols, MESSAGE_TICKS + 1))
        prices = prices[:, -1:] * np.exp(np.cumsum(noise[:, 1:] + noise[:, :-1] / 2, axis=1) * 1e-4)
        ticks = [[{"ts": now + i, "price": price} for i, price in enumerate(row)] for row in prices.tolist()]
        yield [Publication(f"ticks/S{number}", msgspec.json.encode(row)) for number, row in enumerate(ticks)]
        now += MESSAGE_TICKS


def footprint(engine):
    """Resident memory and the state folder's size, in MiB."""
    memory = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{engine.process.pid}/status").read_text())
    disk = 0
    for path in engine.state.glob("*.*"):
        with contextlib.suppress(FileNotFoundError):
            disk += path.stat().st_size
    return round(int(memory[1]) / 1024), round(disk / 2**20, 1)


async def load(url, engine, ticks, symbols, show):
    samples, sent, seen, source = [], 0, 0, rounds(symbols)
    async with mqtt.connect(Broker(url)) as connection:
        await connection.subscribe(["signals/#"])
        signals = connection.messages()
        while seen < ticks:
            if sent < ticks and sent - seen < min(MOST_AHEAD, ticks / SAMPLES):
                await connection.publish(next(source))
                sent += symbols * MESSAGE_TICKS
                continue
            seen += (await asyncio.wait_for(anext(signals), 60)).payload.count(b"{")
            if seen >= (len(samples) + 1) * ticks / SAMPLES:
                samples.append(footprint(engine))
                show(f"{seen:>12,} signals  {samples[-1][0]:>5} MiB memory  {samples[-1][1]:>7} MiB disk")
    return samples


def soak(folder, ticks=20_000_000, symbols=200, journal_mb=1024, show=print):
    options = "--publish", "batch", "--journal-mb", journal_mb
    with Mosquitto(folder) as broker, Running(folder, broker.url, *options) as engine:
        engine.wait_until_online()
        memory, disk = zip(*asyncio.run(load(broker.url, engine, ticks, symbols, show)), strict=True)
        engine.kill()
        killed = time.monotonic()
        engine.start()
        engine.wait_until_online()
        back = time.monotonic() - killed
        checkpoint = max(engine.state.glob("checkpoint-*")).stat().st_size
    third, last = slice(SAMPLES // 2, SAMPLES * 3 // 4), slice(SAMPLES * 3 // 4, None)
    return {
        # The last quarter over the third. Medians, since a sample may meet the copy made for a checkpoint.
        "memory_growth": round(median(memory[last]) / median(memory[third]), 3),
        "disk_growth": round(median(disk[last]) / median(disk[third]), 3),
        "kib_a_symbol": round(checkpoint / symbols / 1024),
        "seconds_to_come_back": round(back, 2),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        result = soak(Path(name), *map(int, sys.argv[1:]))
    print(result)
    level = result["memory_growth"] < 1.1 and result["disk_growth"] < 1.1
    sys.exit(not (level and result["kib_a_symbol"] <= 512 and result["seconds_to_come_back"] <= 5))
