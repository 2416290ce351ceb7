"""A live engine in its own process, and clients to feed it and listen to it."""

import asyncio
import contextlib
import json
import signal
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerLost, Publication
from stream_engine import Engine
from stream_engine.config import Config
from stream_engine.service.mqtt.live import Service
from stream_engine.service.settings import ServiceConfig
from tests.brokers import wait_for
from tests.support import COMMAND

START_NS = 1_700_000_000 * 10**9

BROKEN_PAYLOADS = [
    b"",
    b"not json",
    b'{"price": 10',
    b'{"price": 10}}',
    b"\xff\xfe\x00\x01",
    b'{"symbol": "\xff", "price": 10}',
    b"null",
    b"true",
    b"-5",
    b"[[]]",
    b"[" * 100_000,
    b'{"a":' * 50 + b"1" + b"}" * 50,
    b'{"ts": 1700000000}',
    b'{"price": 0}',
    b'{"price": -1}',
    b'{"price": NaN}',
    b'{"price": "inf"}',
    b'{"price": 1e999}',
    b'{"price": "ten"}',
    b'{"price": true}',
    b'{"price": [1]}',
    b'{"bid": 0, "ask": 0}',
    b'{"price": 10, "ts": "yesterday"}',
    b'{"price": 10, "ts": "2200-01-01T00:00:00Z"}',
    b'{"price": 10, "ts": 1e300}',
    b'{"price": 10, "symbol": "%b"}' % (b"x" * 70_000),
    b'{"price": 10}' + b" " * 2**24,
]


def tick_messages(count, symbols=("A", "B"), seed=0, first=0):
    """Ticks without ids, on a grid of prices and with shared times, so that some are exactly alike."""
    random = np.random.default_rng(seed)
    prices = 10_000 + np.cumsum(random.integers(-1, 2, count))
    return [
        Publication(
            f"ticks/{symbols[which]}", b'{"ts":%d,"price":%d}' % (START_NS + (first + i) // 8 * 10**8, price)
        )
        for i, (which, price) in enumerate(
            zip(random.integers(len(symbols), size=count), prices, strict=True)
        )
    ]


def unbroken_signals(messages, engine=None, **settings):
    """{(symbol, seq, horizon): JSON} as one engine that never stops gives them."""
    decoder = PayloadDecoder()
    for message in messages:
        decoder.add(message.topic, message.payload, 2 * START_NS)
    signals = (engine or Engine(**settings)).process(decoder.take()).signals()
    return {(one.symbol, one.seq, one.horizon): msgspec.json.encode(one) for one in signals}


def as_broker(broker):
    return Broker(broker) if isinstance(broker, str) else broker


def publish(broker, publications):
    async def send():
        async with mqtt.connect(as_broker(broker)) as connection:
            await connection.confirm(await connection.publish(publications))

    asyncio.run(send())


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        return answer.status, answer.read().decode()


class Listener:
    """A context manager that gathers what engines publish, on a thread and a session of its own."""

    def __init__(self, broker, filters=("signals/#", "engines/#")):
        self.signals, self.different, self.repeats = {}, [], 0
        self.latest, self.rejected = {}, []
        self._broker, self._filters = as_broker(broker), filters
        self._subscribed = threading.Event()

    def __enter__(self):
        self._thread = threading.Thread(target=asyncio.run, args=[self._listen()], daemon=True)
        self._thread.start()
        assert self._subscribed.wait(10)
        return self

    def __exit__(self, *_):
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def status(self, name="default"):
        return json.loads(self.latest.get(f"engines/{name}/status", "{}"))

    def wait_for_status(self, **wanted):
        return wait_for(lambda: wanted.items() <= (status := self.status()).items() and status)

    def wait_for_signals(self, count, seconds=30):
        wait_for(lambda: len(self.signals) >= count, seconds)
        assert not self.different
        return self.signals

    async def _listen(self):
        self._task = asyncio.current_task()
        with contextlib.suppress(asyncio.CancelledError):
            while True:
                with contextlib.suppress(BrokerLost):
                    async with mqtt.connect(self._broker, session=f"listener-{id(self)}") as connection:
                        if not connection.resumed:
                            await connection.subscribe(self._filters)
                        self._subscribed.set()
                        async for message in connection.messages():
                            self._keep(message)
                            await connection.acknowledge(message.packet_id > 0)
                await asyncio.sleep(0.05)

    def _keep(self, message):
        self.latest[message.topic] = message.payload
        if message.topic.endswith("/rejected"):
            self.rejected.append(json.loads(message.payload))
        elif not message.topic.startswith("engines/"):
            decoded = msgspec.json.decode(message.payload)
            for one in decoded if isinstance(decoded, list) else [decoded]:
                text = msgspec.json.encode(one) if one is not decoded else message.payload
                name = one["symbol"], one["seq"], one["horizon"]
                self.repeats += name in self.signals
                if self.signals.setdefault(name, text) != text:
                    self.different.append(name)


class Serving:
    """A context manager: the service on a thread of this process. Leaving raises what it raised."""

    def __init__(self, state, url, config=None, outputs=(), **settings):
        settings = ServiceConfig.build({"state": str(state), "broker": url} | settings)
        self._open(settings, config or Config(), outputs)

    @classmethod
    def of(cls, settings, config):
        serving = cls.__new__(cls)
        serving._open(settings, config, ())
        return serving

    def _open(self, settings, config, outputs):
        self.service = Service(settings, config, outputs=outputs)
        self.counters, self._loop = self.service.core.counters, asyncio.new_event_loop()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(1)
        self.outcome = self._pool.submit(self._loop.run_until_complete, self.service.run())
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self.service.stop)
        self._pool.shutdown()
        self._loop.close()
        self.outcome.result()

    def wait_until_online(self):
        wait_for(lambda: self.service.monitor.connected or self.outcome.done())


class Running:
    """A context manager: `stream-engine run` with its state and log in a folder."""

    def __init__(self, folder, url, *arguments, **options):
        self.state, self._log = Path(folder, "state"), Path(folder, "run.log")
        self._command = [*COMMAND, "run", "--broker", url, "--state", self.state, *map(str, arguments)]
        self._options = options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stderr=log, **self._options)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_said(self, words, seconds=90):
        wait_for(lambda: words in self.log or self.process.poll() is not None, seconds)
        assert words in self.log, self.log

    def wait_until_online(self):
        self.wait_until_said("online at")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """The exit status after a SIGTERM."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(20)
