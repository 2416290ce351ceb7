"""A broker inside this process: MQTT 3.1.1, no passwords, nothing kept on disk.

It is our own because a busy market's signals are several times more than amqtt can carry.
"""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Iterator

from stream_connectors.errors import InputError
from stream_connectors.mqtt.embedded.connection import ClientConnection
from stream_connectors.mqtt.embedded.routing import Router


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
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    def host_broker() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_serve(listener, stop))

    thread = threading.Thread(target=host_broker, name="broker", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(0.5)


async def _serve(listener: socket.socket, stop: asyncio.Event) -> None:
    router, transports = Router(), set[asyncio.Transport]()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: ClientConnection(router, transports), sock=listener)
    await stop.wait()
    server.close()
    for transport in list(transports):
        transport.abort()
    await asyncio.sleep(0)  # in which their sockets close
