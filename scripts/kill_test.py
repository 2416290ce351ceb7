"""Kills a live engine at random moments under load, and compares its signals with an unbroken replay's.

The ticks have no ids, and many are exactly alike. STREAM_ENGINE_MOSQUITTO and STREAM_ENGINE_RABBITMQ choose
the brokers' programs. With RabbitMQ, the test moves into a network namespace that has only loopback.
"""

import argparse
import asyncio
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker
from stream_engine.service.store.record import open_record
from tests.brokers import Mosquitto, RabbitMQ
from tests.isolation import ISOLATED, is_isolated
from tests.live import Listener, Running, tick_messages, unbroken_signals

SYMBOLS = tuple("ABCDE")
BROKERS = {"mosquitto": lambda folder: Mosquitto(folder, max_queued_messages=60_000), "rabbitmq": RabbitMQ}
HORIZONS, BASKET = ("1s", "10s", "60s"), ("A", "B", "C")
BURST = 50
MOST_AHEAD = 10_000  # ticks without a signal yet; keeps the broker's queue from overflowing


async def feed(url, messages, listener, enough):
    """Publishes about 2,000 ticks a second until told to stop, and gives the number sent."""
    sent = 0
    async with mqtt.connect(Broker(url)) as connection:
        while sent < len(messages) and not enough.is_set():
            if sent - len(listener.signals) // len(HORIZONS) < MOST_AHEAD:
                await connection.confirm(await connection.publish(messages[sent : sent + BURST]))
                sent += BURST
            await asyncio.sleep(0.02)
    return sent


def survive(folder, kills, broker_name="mosquitto", mqtt_version="5", seed=0):
    chance, enough = random.Random(seed), threading.Event()
    messages = tick_messages(15_000 * kills, SYMBOLS, seed)
    options = (
        *("--horizon", ",".join(HORIZONS), "--basket", ",".join(BASKET), "--mqtt-version", mqtt_version),
        *("--journal-mb", 2),  # so that kills meet checkpoints and trimming
    )
    with (
        BROKERS[broker_name](folder) as broker,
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
        expected = unbroken_signals(messages[: feeding.result()], horizon=HORIZONS, basket=BASKET)
        listener.wait_for_signals(len(expected), 90)
        status = listener.wait_for_status(state="online", unconfirmed=0)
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
        "false_alarms": status["broker_dropped"] + status["sessions_lost"],
        "verified": verdict.difference is None,
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m scripts.kill_test", description=__doc__)
    parser.add_argument("kills", nargs="?", type=int, default=50)
    parser.add_argument("--broker", choices=BROKERS, default="mosquitto")
    parser.add_argument("--mqtt-version", choices=["5", "3.1.1"], default="5")
    options = parser.parse_args()
    if options.broker == "rabbitmq" and not is_isolated():
        return subprocess.run(
            [*ISOLATED, sys.executable, "-m", "scripts.kill_test", *sys.argv[1:]]
        ).returncode
    with tempfile.TemporaryDirectory() as name:
        result = survive(Path(name), options.kills, options.broker, options.mqtt_version)
    print(result)
    return any(result[name] for name in ("missing", "different", "false_alarms")) or not result["verified"]


if __name__ == "__main__":
    sys.exit(main())
