"""Keeps two markets that go by one symbol apart."""

import logging

from stream_connectors.errors import quoted
from stream_connectors.ticks import MAX_SYMBOL_LENGTH

log = logging.getLogger(__name__)

MOST_REMEMBERED = 100_000


def in_market(symbol: str, market: str) -> str:
    """The two as one text, until `Markets.name` settles the name. No symbol holds the mark between them."""
    return f"{symbol}\0{market}" if market else symbol


class Markets:
    """The first market seen under a symbol keeps that name, and any other gets its own in front."""

    def __init__(self) -> None:
        self.first: dict[str, str] = {}
        self._told = 0

    def name(self, given: str) -> str:
        symbol, _, market = given.partition("\0")
        if not market or self.first.get(symbol) == market:
            return symbol
        first = self.first.get(symbol, market)
        # Some of a venue's messages say which of its markets they are from, and others do not.
        if f"{first}-".startswith(f"{market}-"):
            market = first
        elif not market.startswith(f"{first}-"):
            name = f"{market[: max(8, MAX_SYMBOL_LENGTH - len(symbol) - 1)]}:{symbol}"[:MAX_SYMBOL_LENGTH]
            if name not in self.first and len(self.first) < MOST_REMEMBERED:
                self.first[name], self._told = market, self._told + 1
                if self._told <= 10:
                    log.warning("%s is %s; the other is named %s", *map(quoted, (symbol, first, name)))
            return name
        if len(self.first) < MOST_REMEMBERED:
            self.first[symbol] = market
        return symbol
