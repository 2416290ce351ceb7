"""Takes ticks through the stages, in an order and in pieces that suit the processor's caches."""

import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, cast

import numpy as np

from stream_connectors.ticks import TICK, TickBatch
from stream_engine.compiled.kernel import Array, bind, kernel
from stream_engine.compiled.pinning import call_each, pin
from stream_engine.engine.made import Made
from stream_engine.records.stage import Stage
from stream_engine.records.steps import NOBODY, Piece, Sizes, blank_piece

PIECE = 1024  # ticks: they stay in cache from one stage to the next
MOST_THREADS = 4  # more would only wait for the slowest leg
_WORTH_THREADS = 8192  # ticks times horizons
_WORTH_SORTING = 256
_STAGES_A_LEG = 2


Link = Stage[Any] | Callable[[Piece], None]  # Python can run between the kernels


class Worker:
    """One thread's way through the stages."""

    def __init__(self, links: Sequence[Link], sizes: Sizes, ticks: int = PIECE) -> None:
        self.piece = piece = blank_piece(ticks, sizes)
        self._pinned = pin(piece)
        places: Array = np.arange(2)
        self._gather = bind(_gather, _read_only(piece.ticks), places, places, self._pinned)
        self._gather(_read_only(piece.ticks), places, places[:0], self._pinned)

        # Stages that follow each other are one call, which Ctrl-C cannot break into.
        self._jobs, self.calls, self.legs = [], [], []
        for are_stages, run in itertools.groupby(links, lambda link: isinstance(link, Stage)):
            if are_stages:
                self._jobs.append(jobs := [cast(Stage[Any], stage).job() for stage in run])
                address = self._pinned.native.ctypes.data
                table = np.array([(job.code, address, job.state, job.settings) for job in jobs])
                call = bind(_call_each, table)
                self.calls.append(functools.partial(call, table))
                for first in range(0, len(table), _STAGES_A_LEG):
                    self.legs.append(functools.partial(call, table[first : first + _STAGES_A_LEG]))
            else:
                functions = [functools.partial(cast(Any, function), piece) for function in run]
                self.calls += functions
                self.legs += functions
        self.last_table = table  # the last link is a stage

    def run(self) -> None:
        for call in self.calls:
            call()

    def load(self, batch: TickBatch, slots: Array, places: Array) -> None:
        """Puts the batch's ticks at `places` into the piece."""
        piece, count = self.piece, len(places)
        self._gather(_read_only(batch.rows), slots, places, self._pinned)
        if batch.candles is not None:
            piece.candles[:count], piece.counts["has_candles"] = batch.candles[places], 1
        if batch.depth is not None:
            piece.counts["deeper_levels"] = levels = batch.depth.shape[1]
            piece.depth[:count, :levels] = batch.depth[places]
        if batch.features is not None:
            piece.counts["own_features"] = batch.features.shape[1]
            piece.own_features[:count] = batch.features[places]

    def relay(
        self, batch: TickBatch, slots: Array, pieces: deque[Array], made: Made, locks: list[threading.Lock]
    ) -> None:
        """Takes pieces in turn with other threads. There is a lock for loading, for each leg, and for `made`.

        A thread lets go of a lock only once it has the next. So no piece overtakes another, and each stage
        sees the ticks in the same order as with one thread.
        """
        while True:
            (held := locks[0]).acquire()
            try:
                try:
                    places = pieces.popleft()
                except IndexError:
                    return
                self.load(batch, slots, places)
                legs = [*self.legs, functools.partial(made.add, self.piece, places)]
                for leg, lock in zip(legs, locks[1:], strict=True):
                    lock.acquire()
                    held, passed = lock, held
                    passed.release()
                    leg()
            finally:
                held.release()


class Chain:
    def __init__(self, links: Sequence[Link], sizes: Sizes) -> None:
        self._new_worker, self._sizes = functools.partial(Worker, links, sizes), sizes
        self._workers = [self._new_worker()]
        Made(2, sizes).signals_by_tick()  # compiles now, and not in the middle of a live run

    def take(
        self, batch: TickBatch, slots: Array, groups: Callable[[Array], Array], threads: int
    ) -> tuple[Array, Array]:
        """Signals and trades in the order of the ticks. `slots` has one for each of the batch's symbols.

        Baskets and lone symbols share nothing, so each one's ticks are run together.
        """
        batch = batch._replace(rows=np.ascontiguousarray(batch.rows, TICK))
        symbols = batch.rows["symbol"]
        places = np.arange(len(symbols)) if NOBODY not in slots else np.flatnonzero(slots[symbols] >= 0)
        if len(places) < _WORTH_SORTING or not np.ptp(by_symbol := groups(slots)):
            made = self._run(batch, slots, places, threads)
            return made.signals(), made.trades_by_tick()
        by_tick = by_symbol.astype(np.min_scalar_type(by_symbol.max()))[symbols[places]]
        made = self._run(batch, slots, places[np.argsort(by_tick, kind="stable")], threads)  # by radix
        return made.signals_by_tick(), made.trades_by_tick()

    def _run(self, batch: TickBatch, slots: Array, places: Array, threads: int) -> Made:
        pieces = deque(places[start : start + PIECE] for start in range(0, len(places), PIECE))
        made, first = Made(len(places), self._sizes), self._workers[0]
        if threads == 1 or len(places) * self._sizes.horizons < _WORTH_THREADS:
            for piece in pieces:
                first.load(batch, slots, piece)
                first.run()
                made.add(first.piece, piece)
            return made
        self._workers += [self._new_worker() for _ in range(len(self._workers), threads)]
        locks = [threading.Lock() for _ in range(len(first.legs) + 2)]
        relays = [functools.partial(each.relay, batch, slots, pieces, made, locks) for each in self._workers]
        _run_together(relays[:threads], stop=pieces.clear)
        return made


def _run_together(jobs: Sequence[Callable[[], None]], stop: Callable[[], None]) -> None:
    """After a fault or Ctrl-C, no job is left running: it would write over what the caller then puts back."""
    running: list[Future[None]] = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            running.extend(map(pool.submit, jobs))
            wait(running, return_when=FIRST_EXCEPTION)
        finally:
            stop()
            while not all(each.done() for each in running):
                with suppress(KeyboardInterrupt):
                    wait(running)
    for each in running:
        each.result()


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _call_each(calls: Array) -> None:
    call_each(calls)


@kernel
def _gather(ticks: Array, slots: Array, places: Array, piece: Piece) -> None:
    counts = piece.counts[0]
    counts.ticks = len(places)
    counts.has_candles = counts.deeper_levels = counts.own_features = 0
    for i in range(len(places)):
        piece.ticks[i] = ticks[places[i]]
        piece.ticks[i].symbol = slots[piece.ticks[i].symbol]
