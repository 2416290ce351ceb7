"""One tick at a time, straight in the bytes of a piece, with a single call into the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array, kernel
from stream_engine.engine.chain import Link, Worker
from stream_engine.records.iso_times import WIDTH, write_time
from stream_engine.records.stage import Stage
from stream_engine.records.steps import COUNTS, Piece, Sizes, step_count

STEPS, UNFIT = (list(COUNTS.names or ()).index(name) for name in ("steps", "unfit"))
_FIRST = np.zeros(1, np.int64)


class Text(NamedTuple):
    times: Array  # the first signal's two


class Single:
    def __init__(self, links: Sequence[Link], sizes: Sizes) -> None:
        writer = Stage(_finish, Text(np.zeros(2 * WIDTH, np.uint8)), None)
        writer.reserve(1)
        self._worker = Worker([*links, writer], sizes, 1)
        self.piece = piece = self._worker.piece
        piece.counts["ticks"] = 1
        self.run = self._worker.run
        self.counts, self.tick = piece.counts.view(np.int64).data, piece.ticks.view(np.uint8).data
        self.signal, self.times = piece.signals.view(np.uint8).data, writer.state.times[0].data

    def load(self, tick: TickBatch, slot: int) -> None:
        """For a tick with more parts than its record."""
        self._worker.load(tick, _FIRST + slot, _FIRST)

    def signals(self) -> Array:
        return self.piece.signals[: self.counts[STEPS]].ravel()


@kernel
def _finish(piece: Piece, text: Text, _: None) -> None:
    counts = piece.counts[0]
    counts.has_candles = counts.deeper_levels = counts.own_features = 0  # the next tick may be a plain one
    if step_count(piece):
        write_time(piece.signals[0, 0].ts, text.times[0, :WIDTH])
        write_time(piece.signals[0, 0].expires, text.times[0, WIDTH:])
