"""Takes each update from ccxt's connections as it is parsed. This relies on ccxt's internals.

A `watch_*` call returns only the latest state: of a burst, it loses trades past its cache, holds back the
last ones and merges the book's updates. So a tapped call is left waiting, and ends only with an error.
"""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import ccxt
from ccxt.async_support.base.ws.cache import BaseCache

from stream_connectors.exchanges.venues import Exchange, describe

# Takes an update and the message that it came from, and says whether the update was of its kind.
Listener = Callable[[Any, Any], bool]

# A task sets this before it calls a `watch_*` method.
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

_CACHE_SIZE = 50_000  # only has to hold one message's items, since it is emptied after each


class Tap:
    """Goes before one of ccxt's exchanges among a class's bases."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._ccxt: Any = super()
        self._ccxt.__init__(settings)  # type: ignore[misc]
        self.options: dict[str, Any]
        self.options |= {"tradesLimit": _CACHE_SIZE, "OHLCVLimit": _CACHE_SIZE}
        self._listeners: defaultdict[tuple[str, str], set[Listener]] = defaultdict(set)
        self._message: Any = None

    def watch(self, url: str, message_hash: str, *args: Any, **kwargs: Any) -> Any:
        self._listen(url, [message_hash])
        return self._ccxt.watch(url, message_hash, *args, **kwargs)

    def watch_multiple(self, url: str, message_hashes: list[str], *args: Any, **kwargs: Any) -> Any:
        self._listen(url, message_hashes)
        return self._ccxt.watch_multiple(url, message_hashes, *args, **kwargs)

    def client(self, url: str) -> Any:
        client = self._ccxt.client(url)
        if "resolve" not in vars(client):
            client.resolve = partial(self._hand_over, url, client.resolve)
            client.handle_message = partial(_read_or_hang_up, client, client.handle_message)
        return client

    def route_message(self, client: Any, message: Any) -> None:
        self._message = message
        self._ccxt.route_message(client, message)

    def _hand_over(self, url: str, resolve: Callable[[Any, str], Any], result: Any, message_hash: str) -> Any:
        if listeners := self._listeners.get((url, message_hash)):
            last = result[-1] if type(result) is list and result else result  # candles follow their symbol
            cached = isinstance(last, BaseCache)
            update = list(last) if cached else result
            if sum(listen(update, self._message) for listen in listeners):
                if cached:
                    last.clear()
                return result
        return resolve(result, message_hash)

    def _listen(self, url: str, message_hashes: list[str]) -> None:
        if listen := listener.get():
            for message_hash in message_hashes:
                self._listeners[url, message_hash].add(listen)


def tapped(exchange_class: Any, settings: dict[str, Any]) -> Exchange:
    return type(exchange_class.__name__, (Tap, exchange_class), {})(settings)


def _read_or_hang_up(client: Any, read: Callable[[Any], None], frame: Any) -> None:
    try:
        read(frame)
    except Exception as error:  # ccxt would stop reading the connection, and tell no one
        client.on_error(ccxt.BadResponse(f"a message could not be read: {describe(error)}"))
