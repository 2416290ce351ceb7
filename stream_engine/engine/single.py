"""One tick at a time, straight in the bytes of a piece, with a single call into the kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_connectors.validation import Packed
from stream_engine.compiled.kernel import Array, bind, brief_kernel
from stream_engine.compiled.objects import AnySequence
from stream_engine.compiled.pinning import call_each, pin
from stream_engine.engine.chain import Link, Worker
from stream_engine.records.signals import (
    REASONS,
    Printed,
    Signal,
    Values,
    Words,
    first_signals,
    printed,
    values_of,
)
from stream_engine.records.steps import COUNTS, Sizes

STEPS, UNFIT, _CANDLES, _LEVELS, _FEATURES = map(
    list(COUNTS.names or ()).index, ("steps", "unfit", "has_candles", "deeper_levels", "own_features")
)


class Turn(NamedTuple):
    calls: Array
    counts: Array
    ticks: Array
    signals: Printed


class Single:
    """`run` takes the tick through the stages, and gives the values of its symbol's first signal, if any."""

    def __init__(self, links: Sequence[Link], sizes: Sizes, horizons: Sequence[int | str]) -> None:
        self._worker = worker = Worker(links, sizes, 1)
        self.piece = piece = worker.piece
        piece.counts["ticks"] = 1
        self.counts, self.tick = piece.counts.view(np.int64).data, piece.ticks.view(np.uint8).data
        self.slot = piece.ticks["symbol"]
        self._candle, self._depth = piece.candles.view(np.uint8).data, piece.depth.reshape(-1)
        signals = printed(piece.signals.reshape(-1))
        self._signals, turn = pin(signals), pin(Turn(worker.last_table, piece.counts, piece.ticks, signals))
        self._finish = functools.partial(bind(_finish, turn, *[AnySequence()] * 3), turn, REASONS, horizons)
        self.run: Callable[[Sequence[str]], Any] = (
            self._run_in_turn if len(worker.calls) > 1 else self._finish
        )

    def load(self, tick: Packed, slot: int) -> None:
        """For a tick with more parts than its record."""
        self.tick[:], candle, depth, features = tick
        self.slot[0] = slot
        if candle:
            self._candle[:], self.counts[_CANDLES] = candle, 1
        if depth:
            self._depth[: len(depth)], self.counts[_LEVELS] = depth, len(depth) // 4
        if features:
            self.piece.own_features[0], self.counts[_FEATURES] = features, len(features)

    def signals(self, symbols: Sequence[str], horizons: Sequence[int | str]) -> list[Signal]:
        return first_signals(symbols, horizons, self._signals, self.counts[STEPS] * len(horizons))

    def _run_in_turn(self, symbols: Sequence[str]) -> Any:
        """If the user's classifier fails, the later stages still take the tick, as the earlier ones have."""
        before, extra, _ = self._worker.calls
        try:
            before()
            extra()
        finally:
            values = self._finish(symbols)
        return values


@brief_kernel
def _finish(turn: Turn, reasons: Words, horizons: Words, symbols: Words) -> Values | None:
    call_each(turn.calls)
    counts = turn.counts[0]
    counts.has_candles = counts.deeper_levels = counts.own_features = 0  # the next tick may be a plain one
    is_own = counts.steps and turn.signals.rows[0].slot == turn.ticks[0].symbol  # it would be the first
    return values_of(turn.signals, 0, reasons, horizons, symbols) if is_own else None
