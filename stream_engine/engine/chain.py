"""Takes steps through the stages, in an order and in pieces that suit the processor's caches."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from stream_engine.compiled.kernel import Array, bind, kernel
from stream_engine.compiled.maths import copy_into
from stream_engine.compiled.pinning import pin
from stream_engine.records.steps import Steps, blank_steps

PIECE = 4096  # steps: they stay in cache from one stage to the next
_WORTH_THREADS = 1024
_WORTH_SORTING = 256
_AS_THEY_CAME = np.arange(_WORTH_SORTING)
_SHARES_A_THREAD = 8  # so that no thread waits long for another at the end of a batch


class Link(Protocol):
    def worker(self) -> tuple[Callable[..., None], Any, Any]: ...


class Lane:
    """One thread's way through the stages."""

    def __init__(self, links: Sequence[Link], basket_width: int) -> None:
        self._workers = [link.worker() for link in links]
        piece = blank_steps(PIECE, basket_width)
        self._first = functools.cache(lambda count: pin(piece.first(count)))
        order: Array = np.arange(1)
        self._gather = bind(_gather, piece.rows, piece.returns, order, pin(piece))
        self._scatter = bind(_scatter, piece.rows, order, pin(piece))

    def run(self, steps: Steps) -> None:
        """The steps must be pinned."""
        for advance, state, settings in self._workers:
            advance(steps, state, settings)

    def fill(self, rows: Array, returns: Array, orders: Iterable[Array]) -> None:
        """Fills in the rows that each of `orders` lists."""
        for order in orders:
            for start in range(0, len(order), PIECE):
                places = order[start : start + PIECE]
                steps = self._first(len(places))
                self._gather(rows, returns, places, steps)
                self.run(steps)
                self._scatter(rows, places, steps)


class Chain:
    def __init__(self, links: Sequence[Link], basket_width: int) -> None:
        self._new_lane = functools.partial(Lane, links, basket_width)
        self.lanes = [self._new_lane()]

    def fill(self, rows: Array, returns: Array, threads: int) -> None:
        """Symbols share nothing from here on, so each one's steps are run together."""
        if len(rows) < _WORTH_SORTING:
            self.lanes[0].fill(rows, returns, [_AS_THEY_CAME[: len(rows)]])
            return
        slots: Array = rows["slot"].astype(np.uint32)
        order = np.argsort(slots.astype(np.min_scalar_type(slots.max())), kind="stable")  # by radix
        if threads == 1 or len(rows) <= _WORTH_THREADS:
            self.lanes[0].fill(rows, returns, [order])
            return
        self.lanes += [self._new_lane() for _ in range(len(self.lanes), threads)]
        slots, count = slots[order], threads * _SHARES_A_THREAD
        shares = iter(
            np.split(order, np.searchsorted(slots, slots[np.arange(1, count) * len(slots) // count]))
        )
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda lane: lane.fill(rows, returns, shares), self.lanes[:threads]))


@kernel
def _gather(rows: Array, returns: Array, places: Array, steps: Steps) -> None:
    for i in range(len(places)):
        steps.rows[i] = rows[places[i]]
        copy_into(steps.returns[i], returns[places[i]])


@kernel
def _scatter(rows: Array, places: Array, steps: Steps) -> None:
    for i in range(len(places)):
        rows[places[i]] = steps.rows[i]
