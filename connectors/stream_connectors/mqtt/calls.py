"""Follows an engine's signals, and knows at each moment which calls stand."""

import asyncio
import contextlib
import re
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any, Self

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import DEFAULT_URL, Broker, BrokerLost
from stream_connectors.mqtt.reconnecting import Reconnector
from stream_connectors.mqtt.standing import CallChange, HorizonLabel, ReceivedSignal, Standing
from stream_connectors.mqtt.topics import check_filter, topic_level

_EXPIRY_CHECK_SECONDS = 0.02
_UNREAD_CHANGES = 10_000


class Calls:
    """The calls that stand. Use it in `with` or `async with`.

    A call stands until it expires, a later signal replaces it, the engine goes offline or the broker is lost.
    `name` and `signals_topic` are the engine's settings of those names. Other keywords are those of `Broker`,
    such as `username` and `ca_file`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        name: str = "default",
        signals_topic: str = "signals/#",
        **broker_options: Any,
    ) -> None:
        self._broker = Broker(url, **broker_options)
        self._status_topic = f"engines/{topic_level(name)}/status"
        self._signals_filter = re.sub(r"[^/]*\{(symbol|horizon)\}.*", "#", signals_topic)
        check_filter(self._signals_filter, "the signals topic")
        self._standing = Standing()
        self._unread: deque[CallChange] = deque()
        self._following: asyncio.Task[None] | None = None
        self._thread: threading.Thread | None = None

    @property
    def online(self) -> bool:
        """Whether the broker is reached, and says that the engine is running."""
        return self._standing.online

    def direction(self, symbol: str, horizon: HorizonLabel | None = None) -> int:
        """1 or -1, or 0 if no call stands. Write the horizon as the engine does; the default is its first."""
        signal = self.latest(symbol, horizon)
        return int(signal["direction"]) if signal else 0

    def latest(self, symbol: str, horizon: HorizonLabel | None = None) -> ReceivedSignal | None:
        """The signal of the call that stands, or None."""
        if self._following is None:
            raise RuntimeError("Calls follows the broker only inside `with` or `async with`")
        if self._following.done() and not self._following.cancelled():
            self._following.result()
        return self._standing.latest(symbol, horizon, time.time())

    async def __aenter__(self) -> Self:
        """Waits for the first attempt to connect. A refusal is raised; an absent broker is tried again."""
        self._news = asyncio.Event()
        self._following = following = asyncio.create_task(self._follow())
        following.add_done_callback(lambda _: self._news.set())
        try:
            await self._news.wait()
        except asyncio.CancelledError:
            following.cancel()
            raise
        if following.done():
            following.result()
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._following
        self._following.cancel()
        await asyncio.gather(self._following, return_exceptions=True)

    async def __aiter__(self) -> AsyncIterator[CallChange]:
        """Each change, in order."""
        if self._following is None or self._thread:
            raise RuntimeError("`async for` needs Calls to be opened by `async with`")
        while self._unread or not self._following.done():
            if self._unread:
                yield self._unread.popleft()
            else:
                self._news.clear()
                await self._news.wait()
        if not self._following.cancelled():
            self._following.result()

    def __enter__(self) -> Self:
        entered: Future[None] = Future()

        async def follow() -> None:
            try:
                await self.__aenter__()
            except Exception as error:
                entered.set_exception(error)
                return
            entered.set_result(None)
            assert self._following
            await asyncio.gather(self._following, return_exceptions=True)

        self._thread = threading.Thread(target=asyncio.run, args=[follow()], name="calls", daemon=True)
        self._thread.start()
        entered.result()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._following and self._thread
        with contextlib.suppress(RuntimeError):  # its loop has closed if the broker turned us out
            self._following.get_loop().call_soon_threadsafe(self._following.cancel)
        self._thread.join()

    async def _follow(self) -> None:
        reconnector = Reconnector(self._broker, asyncio.Event())

        async def connect() -> None:
            try:
                async with mqtt.connect(self._broker) as connection:
                    reconnector.let_in()
                    await self._listen(connection)
            except BrokerLost:
                self._news.set()
                raise

        await reconnector.keep_running(connect)

    async def _listen(self, connection: mqtt.Connection) -> None:
        standing = self._standing
        expiring = asyncio.create_task(self._expire())
        try:
            # A session that ends with its connection gains nothing from QoS 1, which only slows the broker.
            await connection.subscribe([self._status_topic, self._signals_filter], qos=0)
            self._news.set()
            async for message in connection.messages():
                if message.topic == self._status_topic:
                    standing.hear_status(message.payload)
                    self._tell(standing.changes(time.time()))
                else:
                    self._tell(standing.hear_signals(message.payload, time.time()))
        finally:
            expiring.cancel()
            standing.go_offline()
            self._tell(standing.changes(time.time()))

    async def _expire(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_CHECK_SECONDS)
            self._tell(self._standing.changes(time.time()))

    def _tell(self, changes: list[CallChange]) -> None:
        if changes and not self._thread:
            self._unread += changes
            if len(self._unread) > _UNREAD_CHANGES:  # a reader so far behind gets each call's last change
                self._unread = deque({change[:2]: change for change in self._unread}.values())
            self._news.set()
