"""Kills a live engine at random moments under load, and compares its signals with an unbroken replay's.

    python -m scripts.kill_test [KILLS [MQTT_VERSION]]

STREAM_ENGINE_MOSQUITTO chooses the broker's program. The ticks have no ids, and many are exactly alike.
"""

import asyncio
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker
from stream_engine.service.store.record import open_record
from tests.brokers import Mosquitto
from tests.live import Listener, Running, tick_messages, unbroken_signals

SYMBOLS = tuple("ABCDE")
BURST = 100
MOST_AHEAD = 20_000  # ticks without a signal yet; keeps the broker's queue from overflowing


async def feed(url, messages, listener, enough):
    """Publishes about 4,000 ticks a second until told to stop, and gives the number sent."""
    sent = 0
    async with mqtt.connect(Broker(url)) as connection:
        while sent < len(messages) and not enough.is_set():
            if sent - len(listener.signals) < MOST_AHEAD:
                await connection.confirm(await connection.publish(messages[sent : sent + BURST]))
                sent += BURST
            await asyncio.sleep(0.02)
    return sent


def survive(folder, kills, mqtt_version="5", seed=0):
    chance, enough = random.Random(seed), threading.Event()
    messages = tick_messages(30_000 * kills, SYMBOLS, seed)
    options = "--mqtt-version", mqtt_version, "--journal-mb", 2  # so that kills meet checkpoints and trimming
    with (
        Mosquitto(folder, max_queued_messages=60_000) as broker,
        Listener(broker.url) as listener,
        Running(folder, broker.url, *options) as engine,
        ThreadPoolExecutor(1) as pool,
    ):
        engine.wait_until_online()
        feeding = pool.submit(asyncio.run, feed(broker.url, messages, listener, enough))
        try:
            for kill in range(kills):
                if kill % 8 != 7:  # the eighth comes while the engine is starting or recovering
                    engine.wait_until_online()
                time.sleep(chance.uniform(0, 1))
                assert engine.process.poll() is None, engine.log
                engine.kill()
                engine.start()
        finally:
            enough.set()
        expected = unbroken_signals(messages[: feeding.result()])
        listener.wait_for_signals(len(expected), 90)
        listener.wait_for_status(state="online", unconfirmed=0)
        engine.stop()
    with open_record(engine.state) as record:
        verdict = record.verify()
    got = listener.signals
    return {
        "kills": kills,
        "signals": len(expected),
        "repeats": listener.repeats,
        "missing": len(expected.keys() - got.keys()),
        "different": len(listener.different) + sum(expected.get(name) != text for name, text in got.items()),
        "verified": verdict.difference is None,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        result = survive(Path(name), int(sys.argv[1]) if sys.argv[1:] else 50, *sys.argv[2:])
    print(result)
    sys.exit(bool(result["missing"] or result["different"] or not result["verified"]))
