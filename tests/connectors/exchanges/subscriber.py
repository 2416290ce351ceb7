import asyncio
import contextlib
import json
import threading

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker
from tests.brokers import wait_for


@contextlib.contextmanager
def in_background(job):
    """Runs a coroutine on a thread until the block ends, and then raises what it raised."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(job)

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        if not task.done():
            loop.call_soon_threadsafe(task.cancel)
        thread.join()
        if not task.cancelled():
            task.result()


class Ticks(list):
    def __init__(self):
        self.topics = []

    def having(self, field):
        return [tick for tick in self if field in tick]

    def wait_for(self, field, count):
        return wait_for(lambda: len(found := self.having(field)) >= count and found)


@contextlib.contextmanager
def ticks_at(url):
    """Gives a list that fills with the ticks that are published."""
    ticks, subscribed = Ticks(), threading.Event()

    async def listen():
        async with mqtt.connect(Broker(url)) as connection:
            await connection.subscribe(["ticks/#"])
            subscribed.set()
            async for message in connection.messages():
                ticks.topics.append(message.topic)
                ticks.extend(json.loads(message.payload))

    with in_background(listen()):
        assert subscribed.wait(10)
        yield ticks
