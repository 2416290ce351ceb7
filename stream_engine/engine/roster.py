"""Gives each symbol its slot in the stages' arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.market.bars import NOBODY, Bars
from stream_engine.records.stage import Slots


class Roster:
    def __init__(self, config: Config, bars: Bars, stages: Iterable[Slots[Any]]) -> None:
        self.symbols: list[str] = []
        self.slots: dict[str, int] = {}
        self.refused = 0
        self._limit, self._bars, self._stages = config.max_symbols, bars, list(stages)
        self._baskets = {symbol: basket for basket in config.baskets for symbol in basket}

    def admits(self, symbol: str) -> bool:
        return symbol in self.slots or len(self.symbols) < self._limit

    def check_room(self, symbols: Iterable[str]) -> None:
        needed = len(self.slots) + len(set(symbols).difference(self.slots))
        if needed > self._limit:
            raise InputError(f"{needed} symbols are more than max_symbols, {self._limit}; raise that setting")

    def admit(self, symbols: list[str]) -> None:
        """Gives slots to those that have none: to all of them, or else to none."""
        self.check_room(symbols)
        self._reserve(len(self.symbols) + len(symbols))
        for symbol in symbols:
            if symbol not in self.slots:
                self.slots[symbol] = len(self.symbols)
                self.symbols.append(symbol)
                self._link(self._baskets.get(symbol, (symbol,)))

    def slots_of(self, ticks: TickBatch) -> Array:
        """For each of the batch's symbols. New ones are admitted by first tick, while there is room."""
        slots = [self.slots.get(symbol, NOBODY) for symbol in ticks.symbols]
        if NOBODY in slots:
            unknown = ticks.rows["symbol"][np.equal(slots, NOBODY)[ticks.rows["symbol"]]]
            strangers, first_rows, counts = np.unique(unknown, return_index=True, return_counts=True)
            order, room = np.argsort(first_rows), self._limit - len(self.symbols)
            self.admit([ticks.symbols[index] for index in strangers[order[:room]]])
            self.refused += int(counts[order[room:]].sum())
            slots = [self.slots.get(symbol, NOBODY) for symbol in ticks.symbols]
        return np.array(slots, np.int64)

    def _link(self, basket: tuple[str, ...]) -> None:
        for member in filter(self.slots.__contains__, basket):
            others = [self.slots.get(other, NOBODY) for other in basket if other != member]
            self._bars.set_basket([self.slots[member], *others])

    def _reserve(self, count: int) -> None:
        held = len(self._bars.state.bar)
        if count > held:  # grow by half at least, so that copying costs little a symbol
            for stage in self._stages:
                stage.reserve(min(max(count, held * 3 // 2), self._limit))
