"""Ticks that a live engine must leave out, and that a replay had better stop at."""

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_engine.engine.roster import Roster
from stream_engine.market.order import Order
from stream_engine.records.iso_times import iso_time

UNFIT_CANDLES = (
    "candles with one time stamp meet ticks or candles of another length, in one symbol or basket, and a "
    "candle dated at its open would foretell them; say which end the stamp marks with --candle-time open or "
    'close (candle_time="open" in Python), and give each length a symbol of its own'
)
FEWEST_OUT_OF_ORDER = 50


class OrderWatch:
    """Looks at what became of the ticks that were given since it was made."""

    def __init__(self, order: Order, roster: Roster) -> None:
        self._order, self._roster = order, roster
        self._before, self._refused = order.state.tally[: len(roster.symbols)].copy(), roster.refused

    def count(self, name: str) -> int:
        """How many were `taken`, were `repeats`, were taken `out_of_order`, or were `unfit`."""
        return int(self._since(name).sum())

    def check(self) -> None:
        if self._roster.refused > self._refused:
            limit = len(self._roster.symbols)
            raise InputError(f"there are more than {limit:,} symbols; raise max_symbols in a --config file")
        if self.count("unfit"):
            raise InputError(UNFIT_CANDLES)
        # Ticks from before what was learned set no price, so a stretch of them would pass for a flat market.
        old, taken = self._since("from_the_past"), self._since("taken")
        for slot in np.flatnonzero((old >= FEWEST_OUT_OF_ORDER) & (2 * old > taken)).tolist():
            raise InputError(
                f"most ticks of {quoted(self._roster.symbols[slot])} are from well before "
                f"{iso_time(int(self._order.state.clock['ts'][slot]))}, which the engine has reached; "
                "give the ticks oldest first, or start afresh"
            )

    def _since(self, name: str) -> np.ndarray:
        counts: np.ndarray = self._order.state.tally[name][: len(self._roster.symbols)].copy()
        counts[: len(self._before)] -= self._before[name]
        return counts
