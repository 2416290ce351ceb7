"""Feeds a live engine for a long time through Mosquitto, watching its memory and disk, then kills it.

    python -m scripts.soak_test [TICKS [SYMBOLS [JOURNAL_MB]]]
    python -m scripts.soak_test passing [SYMBOLS]

By default 20 million ticks on 200 symbols, with the default cap on the journal. `passing` sends 20,000
symbols that tick three times each, and then brings an earlier one back. Linux only.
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
from stream_engine.service.store.record import open_record
from tests.brokers import Mosquitto
from tests.live import START_NS, Listener, Running, publish, tick_messages, unbroken_signals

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


def passing(folder, symbols=20_000, show=print):
    returning, samples, step = tick_messages(4000, ["BACK"]), [], symbols // SAMPLES
    with Mosquitto(folder) as broker, Listener(broker.url, ["signals/#"]) as listener:
        with Running(folder, broker.url) as engine:
            engine.wait_until_online()
            publish(broker.url, returning[:2000])
            for first in range(0, symbols, step):
                names = (f"ticks/S{number}" for number in range(first, first + step))
                publish(broker.url, [Publication(name, b"100") for name in names for _ in range(3)])
                listener.wait_for_signals(2000 + 3 * (first + step), 120)
                samples.append(footprint(engine))
                show("{:>8,} symbols  {:>5} MiB memory  {:>7} MiB disk".format(first + step, *samples[-1]))
            publish(broker.url, returning[2000:])
            signals = listener.wait_for_signals(4000 + 3 * symbols)
        with open_record(engine.state) as record:
            verified = record.verify().difference is None
    memory = [sample[0] for sample in samples]
    return {
        "memory_growth": round(
            median(memory[-SAMPLES // 4 :]) / median(memory[SAMPLES // 4 : SAMPLES // 2]), 3
        ),
        "returned_unchanged": unbroken_signals(returning).items() <= signals.items(),
        "verified": verified,
    }


def main(arguments):
    with tempfile.TemporaryDirectory() as name:
        if arguments[:1] == ["passing"]:
            print(result := passing(Path(name), *map(int, arguments[1:])))
            return result["memory_growth"] < 1.1 and result["returned_unchanged"] and result["verified"]
        print(result := soak(Path(name), *map(int, arguments)))
    level = result["memory_growth"] < 1.1 and result["disk_growth"] < 1.1
    return level and result["kib_a_symbol"] <= 512 and result["seconds_to_come_back"] <= 5


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
