"""Collects what the pieces of a batch have made."""

import numpy as np

from stream_engine.compiled.kernel import Array, kernel
from stream_engine.records.signals import SIGNAL
from stream_engine.records.steps import Piece, Sizes
from stream_engine.records.trades import NO_TRADES, TRADE


class Made:
    """The signals and trades of a batch, in the order in which its ticks were run."""

    def __init__(self, ticks: int, sizes: Sizes) -> None:
        most = sizes.most_steps(ticks)
        self._closers = np.empty(most, np.int64)  # for each step, the place of the tick that closed it
        self._signals = np.empty((most, sizes.horizons * SIGNAL.itemsize), np.uint8)  # bytes copy sooner
        self._trades: list[Array] = []
        self._steps = 0

    def add(self, piece: Piece, places: Array) -> None:
        _, steps, *_, finished = piece.counts.item()
        new = slice(self._steps, self._steps + steps)
        self._closers[new] = places[piece.steps["tick"][:steps]]
        self._signals[new] = piece.signals[:steps].view(np.uint8)
        self._steps += steps
        if finished:
            self._trades.append(trades := piece.trades[:finished].copy())
            trades["tick"] = places[trades["tick"]]

    def signals(self) -> Array:
        return self._signals[: self._steps].view(SIGNAL).ravel()

    def signals_by_tick(self) -> Array:
        closers = self._closers[: self._steps]
        steps, signals = np.bincount(closers), np.empty_like(self._signals[: self._steps])
        _scatter(closers, np.cumsum(steps) - steps, self._signals, signals)
        return signals.view(SIGNAL).ravel()

    def trades_by_tick(self) -> Array:
        parts = self._trades or [NO_TRADES]
        if len(parts) == 1 and len(parts[0]) < 2:
            return parts[0]
        trades = np.concatenate([part.view(f"V{TRADE.itemsize}") for part in parts]).view(TRADE)
        return trades.take(np.argsort(trades["tick"], kind="stable"))


@kernel
def _scatter(closers: Array, next_places: Array, made: Array, signals: Array) -> None:
    for i in range(len(closers)):
        source, target = made[i], signals[next_places[closers[i]]]
        for j in range(len(source)):
            target[j] = source[j]
        next_places[closers[i]] += 1
