"""A broker inside this process: MQTT 3.1.1, no passwords, nothing kept on disk.

It is our own because a busy market's signals are several times more than amqtt can carry.
"""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import Broker, BrokerLost, Publication
from stream_connectors.mqtt.embedded.connection import ClientConnection
from stream_connectors.mqtt.embedded.packets import Published
from stream_connectors.mqtt.embedded.routing import Router

_hosted: dict[str, "HostedBroker"] = {}


class HostedBroker:
    """Takes this process's own messages directly, which costs a fraction of sending them through a client."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._router = listener, Router()
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)

    def publish(self, publications: Iterable[Publication]) -> None:
        """Queues messages, ahead of whatever the caller then sends by a connection. It is thread-safe."""
        messages = [Published(topic.encode(), data, qos, retain) for topic, data, qos, retain in publications]
        self._soon(self._route, messages)

    async def confirm(self) -> None:
        """Waits until the broker has taken all that was queued."""
        taken: Future[None] = Future()
        taken.set_running_or_notify_cancel()  # so that a caller who stops waiting cannot cancel it
        self._soon(taken.set_result, None)
        await asyncio.wrap_future(taken)

    def _soon(self, job: Callable[[Any], None], argument: Any) -> None:
        try:
            self._loop.call_soon_threadsafe(job, argument)
        except RuntimeError:
            raise BrokerLost("the embedded broker has stopped") from None

    def _route(self, messages: list[Published]) -> None:
        for message in messages:
            self._router.publish(message)

    async def _serve(self) -> None:
        transports: set[asyncio.Transport] = set()
        server = await self._loop.create_server(
            lambda: ClientConnection(self._router, transports), sock=self._listener
        )
        await self._stop.wait()
        server.close()
        for transport in list(transports):
            transport.abort()
        await asyncio.sleep(0)  # lets their sockets close


def hosted_here(broker: Broker) -> HostedBroker | None:
    return _hosted.get(str(broker))


@contextlib.contextmanager
def embedded_broker(host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Runs a broker on a thread of its own and gives its URL. Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot host a broker on {host}:{port}: {os.strerror(error.errno or 0)}; "
            "choose another port with --broker, or leave out --embedded to use a broker that is there"
        ) from None
    url = f"mqtt://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    broker = _hosted[url] = HostedBroker(listener)
    thread = threading.Thread(target=broker.run, name="broker", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        del _hosted[url]
        broker.stop()
        thread.join(0.5)
