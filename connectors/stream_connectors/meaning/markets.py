"""Keeps two markets that go by one symbol apart."""

import logging
import re
from collections.abc import Mapping

from stream_connectors.errors import quoted
from stream_connectors.ticks import MAX_SYMBOL_LENGTH

log = logging.getLogger(__name__)

MOST_REMEMBERED = 100_000

# In a column or a key, binance and binance-futures are two markets.
_OWN_MARKET = re.compile("-(spot|future|swap|perp|delivery|option|linear|inverse|dm|us)").search


def in_market(symbol: str, market: str) -> str:
    """The two as one text, until `Markets.name` settles the name. No symbol holds the mark between them."""
    return f"{symbol}\0{market}" if market else symbol


class Markets:
    """The first market seen under a symbol keeps that name, and any other gets its own in front."""

    def __init__(self, first: Mapping[str, str] | None = None) -> None:
        self.first = dict(first or {})
        self._told = 0

    def name(self, given: str, may_be_vague: bool = False) -> str:
        """Some of a venue's own messages say which of its markets they are from, and others are vague."""
        symbol, _, market = given.partition("\0")
        if not market or self.first.get(symbol) == market:
            return symbol
        first = self.first.get(symbol, market)
        shorter, longer = sorted((first, market), key=len)
        if f"{longer}-".startswith(f"{shorter}-") and (may_be_vague or not _OWN_MARKET(longer, len(shorter))):
            market = longer
        else:
            name = f"{market[: max(8, MAX_SYMBOL_LENGTH - len(symbol) - 1)]}:{symbol}"[:MAX_SYMBOL_LENGTH]
            if name not in self.first and len(self.first) < MOST_REMEMBERED:
                self.first[name], self._told = market, self._told + 1
                if self._told <= 10:
                    log.warning("%s is %s; the other is named %s", *map(quoted, (symbol, first, name)))
            return name
        if len(self.first) < MOST_REMEMBERED:
            self.first[symbol] = market
        return symbol
