"""A broker inside this process, for trying things out: MQTT 3.1.1, no passwords, nothing kept on disk."""

import asyncio
import contextlib
import logging
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker as Amqtt

from stream_connectors.errors import InputError

_SETTINGS = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}
_WRONG_VERSION = bytes([0x20, 2, 0, 1])  # the CONNACK that turns down a version of MQTT


@contextlib.contextmanager
def embedded_broker(host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Runs a broker on a thread of its own and gives its URL. Port 0 takes a free one."""
    for chatty in ("amqtt", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot host a broker on {host}:{port}: {os.strerror(error.errno or 0)}; "
            "choose another port with --broker, or leave out --embedded to use a broker that is there"
        ) from None
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
    thread = threading.Thread(target=_host, args=(listener, started), name="broker", daemon=True)
    thread.start()
    loop, stop = started.result()
    try:
        yield f"mqtt://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(0.5)


def _host(listener: socket.socket, started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]) -> None:
    async def serve() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_exception_handler(lambda *_: None)  # amqtt leaves a traceback for each client that vanishes
        broker = _Broker(_SETTINGS)
        await broker.start()

        async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.closing(writer):
                opening = await reader.readuntil(b"MQTT") + await reader.readexactly(1)
                if opening[-1] != 4:  # amqtt would leave an MQTT 5 client waiting
                    writer.write(_WRONG_VERSION)
                    return
                await broker.external_connected(
                    StreamReaderAdapter(_Rewound(opening, reader)), StreamWriterAdapter(writer), "default"
                )

        server = await asyncio.start_server(admit, sock=listener)
        started.set_result((loop, stop))
        await stop.wait()
        server.close()

    try:
        asyncio.run(serve())
    except Exception as error:
        if started.done():
            raise
        started.set_exception(error)


class _Broker(Amqtt):  # type: ignore[misc]
    async def _publish_retained_messages_for_subscription(self, subscription: Any, session: Any) -> None:
        """amqtt greets each new client with the retained messages of every other client's subscriptions."""
        if any(member is session for member, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


class _Rewound:
    """A stream with the bytes that were read from it put back."""

    def __init__(self, head: bytes, rest: asyncio.StreamReader) -> None:
        self._head, self._rest = head, rest

    async def readexactly(self, count: int) -> bytes:
        taken, self._head = self._head[:count], self._head[count:]
        return taken + await self._rest.readexactly(count - len(taken))

    def feed_eof(self) -> None:
        self._rest.feed_eof()
