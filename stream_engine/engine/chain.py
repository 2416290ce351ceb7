"""Takes ticks through the stages, in an order and in pieces that suit the processor's caches."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import numpy as np

from stream_connectors.ticks import TICK, TickBatch
from stream_engine.compiled.kernel import Array, bind, kernel
from stream_engine.compiled.pinning import call_each, pin
from stream_engine.records.signals import SIGNAL
from stream_engine.records.stage import Stage
from stream_engine.records.steps import NOBODY, Piece, Sizes, blank_piece
from stream_engine.records.trades import NO_TRADES, TRADE

PIECE = 1024  # ticks: they stay in cache from one stage to the next
MOST_THREADS = 4  # more would only wait for the slowest leg
_WORTH_THREADS = 2**16  # ticks times horizons
_WORTH_SORTING = 256
_STAGES_A_LEG = 2


Link = Stage[Any] | Callable[[Piece], None]  # Python can run between the kernels


class Made(NamedTuple):
    """The signals and trades of one piece."""

    closers: Array  # for each step, the place in the batch of the tick that closed it
    signals: Array  # steps × their signals' bytes, which NumPy copies sooner than records
    trades: Array


class Worker:
    """One thread's way through the stages."""

    def __init__(self, links: Sequence[Link], sizes: Sizes, ticks: int = PIECE) -> None:
        self.piece = piece = blank_piece(ticks, sizes)
        self._pinned = pin(piece)
        self.signal_bytes = piece.signals.view(np.uint8)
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

    def take(self, batch: TickBatch, slots: Array, places: Array) -> Made:
        self.load(batch, slots, places)
        self.run()
        return self._made(places)

    def relay(
        self, batch: TickBatch, slots: Array, pieces: Iterator[tuple[int, Array]], locks: list[threading.Lock]
    ) -> list[tuple[int, Made]]:
        """Takes pieces in turn with other threads. There is a lock for taking one, and one for each leg.

        A thread lets go of a lock only once it has the next. So no piece overtakes another, and each stage
        sees the ticks in the same order as with one thread.
        """
        made: list[tuple[int, Made]] = []
        while True:
            (held := locks[0]).acquire()
            try:
                if (piece := next(pieces, None)) is None:
                    return made
                self.load(batch, slots, piece[1])
                for leg, lock in zip(self.legs, locks[1:], strict=True):
                    lock.acquire()
                    held, passed = lock, held
                    passed.release()
                    leg()
            finally:
                held.release()
            made.append((piece[0], self._made(piece[1])))

    def _made(self, places: Array) -> Made:
        _, steps, *_, finished = self.piece.counts.item()
        closers, trades = places[self.piece.steps["tick"][:steps]], NO_TRADES
        if finished:
            trades = self.piece.trades[:finished].copy()
            trades["tick"] = places[trades["tick"]]
        return Made(closers, self.signal_bytes[:steps].copy(), trades)


class Chain:
    def __init__(self, links: Sequence[Link], sizes: Sizes) -> None:
        self._new_worker, self._horizons = functools.partial(Worker, links, sizes), sizes.horizons
        self._workers = [self._new_worker()]
        places: Array = np.arange(2)
        self._scatter = bind(_scatter, places, places, *[self._workers[0].signal_bytes] * 2)

    def take(
        self, batch: TickBatch, slots: Array, groups: Callable[[Array], Array], threads: int
    ) -> tuple[Array, Array]:
        """Signals and trades in the order of the ticks. `slots` has one for each of the batch's symbols.

        Baskets and lone symbols share nothing, so each one's ticks are run together.
        """
        batch = batch._replace(rows=np.ascontiguousarray(batch.rows, TICK))
        count = len(batch.rows)
        places = np.arange(count) if NOBODY not in slots else np.flatnonzero(slots[batch.rows["symbol"]] >= 0)
        if len(places) < _WORTH_SORTING or not np.ptp(by_symbol := groups(slots)):
            made = self._run(batch, slots, places, threads)
            parts = [part.signals for part in made] or [self._workers[0].signal_bytes[:0]]
            signals = parts[0] if len(parts) == 1 else np.concatenate(parts)
            return signals.view(SIGNAL).ravel(), _trades(made)
        by_tick = by_symbol.astype(np.min_scalar_type(by_symbol.max()))[batch.rows["symbol"][places]]
        order = np.argsort(by_tick, kind="stable")  # by radix
        return self._in_order(self._run(batch, slots, places[order], threads), count)

    def _run(self, batch: TickBatch, slots: Array, places: Array, threads: int) -> list[Made]:
        pieces = [places[start : start + PIECE] for start in range(0, len(places), PIECE)]
        if threads == 1 or len(places) * self._horizons < _WORTH_THREADS:
            return [self._workers[0].take(batch, slots, piece) for piece in pieces]
        self._workers += [self._new_worker() for _ in range(len(self._workers), threads)]
        numbered, locks = enumerate(pieces), [threading.Lock() for _ in range(1 + len(self._workers[0].legs))]
        with ThreadPoolExecutor(threads) as pool:
            lists = pool.map(
                lambda worker: worker.relay(batch, slots, numbered, locks), self._workers[:threads]
            )
            return [made for _, made in sorted(itertools.chain(*lists), key=lambda pair: pair[0])]

    def _in_order(self, made: list[Made], ticks: int) -> tuple[Array, Array]:
        steps = np.bincount(np.concatenate([part.closers for part in made]), minlength=ticks)
        ends = np.cumsum(steps)
        signals, next_places = np.empty((ends[-1], made[0].signals.shape[1]), np.uint8), ends - steps
        for part in made:
            self._scatter(part.closers, next_places, part.signals, signals)
        return signals.view(SIGNAL).ravel(), _trades(made)


def _trades(made: list[Made]) -> Array:
    parts = [part.trades for part in made if len(part.trades)] or [NO_TRADES]
    if len(parts) == 1 and len(parts[0]) < 2:
        return parts[0]
    trades = np.concatenate([part.view(f"V{TRADE.itemsize}") for part in parts]).view(TRADE)
    return trades.take(np.argsort(trades["tick"], kind="stable"))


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


@kernel
def _scatter(closers: Array, next_places: Array, made: Array, signals: Array) -> None:
    for i in range(len(closers)):
        source, target = made[i], signals[next_places[closers[i]]]
        for j in range(len(source)):
            target[j] = source[j]
        next_places[closers[i]] += 1
