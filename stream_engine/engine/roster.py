"""Gives each symbol its slot in the stages' arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.records.stage import Stage
from stream_engine.records.steps import NOBODY


def symbols_in(batches: Iterable[TickBatch]) -> set[str]:
    """Those that have a tick. A batch may list others too."""
    return {
        batch.symbols[index]
        for batch in batches
        for index in np.bincount(batch.rows["symbol"]).nonzero()[0].tolist()
    }


class Roster:
    def __init__(self, config: Config, stages: dict[str, Stage[Any]]) -> None:
        self.symbols: list[str] = []  # by slot; it only grows, and is replaced when symbols leave
        self.slots: dict[str, int] = {}
        self.refused = 0
        self._limit, self.stages = config.max_symbols, stages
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
        newcomers = [symbol for symbol in dict.fromkeys(symbols) if symbol not in self.slots]
        self._reserve(len(self.symbols) + len(newcomers))
        self.slots.update(zip(newcomers, range(len(self.symbols), self._limit), strict=False))
        self.symbols += newcomers
        self.link(newcomers)

    def remove(self, symbols: Iterable[str]) -> None:
        """Frees their slots. The symbols of the last slots move into the gaps."""
        names, touched = list(self.symbols), []
        arrays = [
            pair for stage in self.stages.values() for pair in zip(stage.state, stage.blank, strict=True)
        ]
        for symbol in list(symbols):
            slot, last = self.slots.pop(symbol), names.pop()
            for array, blank in arrays:
                array[slot] = array[len(names)]
                array[len(names)] = blank
            if last != symbol:
                names[slot], self.slots[last] = last, slot
            touched += [symbol, last]
        self.symbols = names
        self.link(touched)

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

    def groups(self, slots: Array) -> Array:
        """A number for each slot, which only the members of one basket share."""
        groups: Array = self.stages["bars"].state.basket[slots].max(axis=1)
        return groups

    def basket_of(self, symbol: str) -> tuple[str, ...]:
        """The symbol itself, and then the other members of its basket."""
        return (symbol, *(other for other in self._baskets.get(symbol, ()) if other != symbol))

    def link(self, symbols: Iterable[str]) -> None:
        """Writes the slots of these symbols' baskets into each array that is named `basket`."""
        arrays = [stage.state.basket for stage in self.stages.values() if hasattr(stage.state, "basket")]
        for symbol in {member for each in symbols for member in self.basket_of(each)} & self.slots.keys():
            members = [self.slots.get(member, NOBODY) for member in self.basket_of(symbol)]
            for array in arrays:
                array[members[0]] = members + [NOBODY] * (array.shape[1] - len(members))
            self.stages["bars"].state.bar["members"][members[0]] = len(members)

    def _reserve(self, count: int) -> None:
        held = len(self.stages["bars"].state.bar)
        if count > held:  # grow by half at least, so that copying costs little a symbol
            for stage in self.stages.values():
                stage.reserve(min(max(count, held * 3 // 2), self._limit))
