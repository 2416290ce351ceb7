"""Takes steps through the stages, in an order and in pieces that suit the processor's caches."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from stream_engine.kernel import Array
from stream_engine.steps import Steps, blank_steps

PIECE = 1024  # steps: their features stay in cache from one stage to the next
_WORTH_SORTING = 64


class Link(Protocol):
    state: Any

    def worker(self) -> tuple[Callable[[Steps, Any, Any], None], Any]: ...


class Lane:
    """One thread's way through the stages."""

    def __init__(self, links: Sequence[Link]) -> None:
        self._workers = [(link, *link.worker()) for link in links]
        _, _, self._features, self._past_features = blank_steps(PIECE)

    def advance(self, rows: Array, returns: Array) -> None:
        for start in range(0, len(rows), PIECE):
            piece = rows[start : start + PIECE]
            count = len(piece)
            features, past_features = self._features[:count], self._past_features[:count]
            self.run(Steps(piece, returns[start : start + count], features, past_features))

    def run(self, steps: Steps) -> None:
        for link, advance, settings in self._workers:
            advance(steps, link.state, settings)


class Chain:
    def __init__(self, links: Sequence[Link]) -> None:
        self._links = links
        self.lanes = [Lane(links)]

    def advance(self, rows: Array, returns: Array, threads: int) -> Array:
        """The rows, filled in. Symbols share nothing here, so each one's steps are run together."""
        slots = rows["slot"]
        if len(rows) < _WORTH_SORTING or (slots == slots[0]).all():
            self.lanes[0].advance(rows, returns)
            return rows
        order = np.argsort(slots.astype(np.min_scalar_type(slots.max())), kind="stable")
        rows, returns = rows.take(order), returns.take(order, axis=0)
        if threads > 1 and len(rows) > PIECE:
            self._advance_in_parallel(rows, returns, threads)
        else:
            self.lanes[0].advance(rows, returns)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return rows.take(places)

    def _advance_in_parallel(self, rows: Array, returns: Array, threads: int) -> None:
        self.lanes += [Lane(self._links) for _ in range(len(self.lanes), threads)]
        slots = np.ascontiguousarray(rows["slot"])
        cuts = np.searchsorted(slots, slots[np.arange(1, threads) * len(slots) // threads])
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(Lane.advance, self.lanes, np.split(rows, cuts), np.split(returns, cuts)))
