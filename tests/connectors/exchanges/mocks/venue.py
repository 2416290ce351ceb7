import asyncio
import contextlib
import json
import threading
import time
from collections import defaultdict
from socket import create_server
from typing import NamedTuple

import msgspec
import tomli_w
from aiohttp import WSMsgType, web

from tests.brokers import wait_for
from tests.isolation import is_isolated


class Trade(NamedTuple):
    id: int
    ms: int
    price: float
    size: float = 0.5
    side: str = "buy"


def now_ms():
    return time.time_ns() // 10**6


class Venue:
    """A context manager that serves BTC and ETH. Its channels are trades, quotes, book and candles."""

    name = ""
    quote = "USDT"

    def __init__(self, clock_ahead_ms=0):
        assert is_isolated(), "exchange libraries run only in a network namespace with nothing but loopback"
        self.clock_ahead_ms = clock_ahead_ms
        self.resend = []  # the trades that each new subscriber is sent first
        self.bids, self.asks = {100.0 - i: 1.5 for i in range(10)}, {101.0 + i: 2.5 for i in range(10)}
        self.sequence = 1000  # of the book
        self.subscriptions = defaultdict(int)
        self._subscribers = defaultdict(set)
        self._connections = {}

    def __enter__(self):
        listener = create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start(listener))
        return self

    def __exit__(self, *_):
        self.drop()
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def symbol(self, base="BTC"):
        return f"{base}/{self.quote}"

    def now(self):
        return now_ms() + self.clock_ahead_ms

    def wait_for_subscription(self, channel, base="BTC", count=1):
        wait_for(lambda: self.subscriptions[channel, base] >= count, 60)

    def send(self, channel, messages, base="BTC"):
        self._call(self._broadcast((channel, base), messages))

    def send_trades(self, trades, base="BTC"):
        self.send("trades", self.trade_messages(base, trades), base)

    def change_book(self, bids=(), asks=(), lost=False):
        """Sets the sizes of (price, size) levels. The message of a change that is `lost` is never sent."""

        async def change():
            for side, levels in (self.bids, bids), (self.asks, asks):
                for price, size in levels:
                    side.update({price: size}) if size else side.pop(price)
            self.sequence += 1
            if not lost:
                await self._broadcast(("book", "BTC"), [self.book_message("BTC", bids, asks)])

        self._call(change())

    def levels(self):
        return sorted(self.bids.items(), reverse=True), sorted(self.asks.items())

    def drop(self):
        """Ends every connection with no closing handshake, once what was sent has left."""

        async def close():
            for transport in self._connections.values():
                transport.close()
            self._subscribers.clear()

        self._call(close())

    async def subscribe(self, socket, channel, base, *greeting):
        self._subscribers[channel, base].add(socket)
        for message in [*greeting, *(self.trade_messages(base, self.resend) if channel == "trades" else ())]:
            await socket.send_json(message)
        self.subscriptions[channel, base] += 1

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, listener):
        self._runner = web.ServerRunner(web.Server(self._serve), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def _serve(self, request):
        if request.headers.get("Upgrade") != "websocket":
            answer = self.answer(request.path, request.query)
            return answer if isinstance(answer, web.Response) else web.json_response(answer)
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        self._connections[socket] = request.transport
        async for message in socket:
            if message.data == "ping":
                await socket.send_str("pong")
            elif message.type == WSMsgType.TEXT:
                await self.hear(socket, json.loads(message.data))
        return socket

    async def _broadcast(self, subject, messages):
        for socket in list(self._subscribers[subject]):
            with contextlib.suppress(ConnectionError):
                for message in messages:
                    await socket.send_frame(msgspec.json.encode(message), WSMsgType.TEXT)


def tables(*venues):
    return {venue.name: venue.settings() for venue in venues}


def write_settings(path, *venues):
    path.write_text(tomli_w.dumps({"exchange": tables(*venues)}))
    return path


def as_text(levels):
    return [[str(price), str(size)] for price, size in levels]
