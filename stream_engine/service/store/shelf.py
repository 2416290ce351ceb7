"""Keeps an engine within `max_symbols` by putting symbols away on disk, and brings them back as they tick."""

import logging
from collections.abc import Collection, Iterator

import numpy as np

from stream_connectors.errors import quoted
from stream_connectors.ticks import TickBatch
from stream_engine.config import Config
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import DamagedState
from stream_engine.engine.stored.entries import Change
from stream_engine.engine.stored.journal import Journal
from stream_engine.engine.stored.packing import pack, unpack

log = logging.getLogger(__name__)

# This share of the slots is freed beyond the need, since each move makes the journal list them all.
_SPARE_SHARE = 1 / 64


class Shelf:
    """Members of baskets always stay in memory, since the others look at them."""

    def __init__(self, journal: Journal, config: Config) -> None:
        self.uncommitted: dict[str, bytes | None] = {}  # to go to the journal with the next entries
        self._journal, self._limit = journal, config.max_symbols
        self._members = {member for basket in config.baskets for member in basket}

    def pieces(self, ticks: TickBatch) -> Iterator[TickBatch]:
        """The batch in pieces whose symbols fit in memory together."""
        room, start = self._limit - len(self._members), 0
        if len(ticks.symbols) > room > 0:
            seen: set[int] = set()
            for at, index in enumerate(ticks.rows["symbol"].tolist()):
                if index not in seen and len(seen) == room:
                    yield ticks.take(slice(start, at))
                    start, seen = at, set()
                seen.add(index)
        yield ticks.take(slice(start, None)) if start else ticks

    def change_for(self, engine: Engine, wanted: Collection[str]) -> Change | None:
        """What must happen before these symbols tick. The caller applies and records it."""
        missing = [symbol for symbol in wanted if symbol not in engine.slots]
        put_away = self.put_away(engine, len(missing), set(wanted))
        room = self._limit - len(engine.symbols) + len(put_away)
        brought_back = self.bring_back(missing[:room])
        return Change(put_away, None, brought_back) if put_away or brought_back else None

    def put_away(self, engine: Engine, newcomers: int = 0, staying: Collection[str] = ()) -> list[str]:
        """Shelves the symbols that ticked longest ago, as far as is needed to make room."""
        excess = len(engine.symbols) + newcomers - self._limit
        if excess <= 0:
            return []
        by_age = (engine.symbols[slot] for slot in np.argsort(engine.latest_times(), kind="stable").tolist())
        movable = [symbol for symbol in by_age if symbol not in staying and symbol not in self._members]
        chosen = movable[: excess + int(self._limit * _SPARE_SHARE)]
        self.uncommitted |= {symbol: pack(engine.snapshot([symbol])) for symbol in chosen}
        return chosen

    def bring_back(self, symbols: list[str]) -> dict[str, bytes]:
        """The state of those that are on the shelf."""
        found = {}
        for symbol in symbols:
            state = self.uncommitted[symbol] if symbol in self.uncommitted else self._journal.shelved(symbol)
            if state is None:
                continue
            self.uncommitted[symbol] = None
            try:
                unpack(state)
                found[symbol] = state
            except DamagedState:
                log.error("the stored state of %s is damaged, so that symbol starts afresh", quoted(symbol))
        return found


def used_symbols(ticks: TickBatch) -> list[str]:
    """Those that have a row, in the order of their first."""
    return [ticks.symbols[index] for index in dict.fromkeys(ticks.rows["symbol"].tolist())]
