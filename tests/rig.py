"""Runs one stage on steps that a test has made up, with the real queue to hand it its lessons."""

from typing import NamedTuple

import numpy as np

from stream_engine.market.inputs import OWN_COUNT
from stream_engine.market.queue import Queue
from stream_engine.records.lanes import Lanes
from stream_engine.records.signals import SIGNAL
from stream_engine.records.steps import STEP, Sizes, blank_piece


class Steps(NamedTuple):
    """With one horizon and one opinion."""

    rows: np.ndarray
    returns: np.ndarray
    signals: np.ndarray
    opinions: np.ndarray

    def part(self, rows):
        return Steps(*(each[rows] for each in self))

    def outcomes(self, horizon):
        """At each step, that of the step `horizon` before it."""
        prices = self.rows["price"]
        return np.r_[np.zeros(horizon), np.sign(prices[horizon:] - prices[:-horizon])].astype(int)


def steps_at(prices, members=1):
    count = len(prices)
    rows, signals = np.zeros(count, STEP), np.zeros(count, SIGNAL)
    rows["seq"] = rows["unbroken"] = np.arange(1, count + 1)
    rows["ts"], rows["members"], rows["bid"], rows["ask"] = rows["seq"] * 10**9, members, np.nan, np.nan
    rows["seats"] = 1 + np.arange(rows["seats"].shape[1])
    rows["price"] = signals["price"] = prices
    moves = np.diff(np.log(prices))
    rows["move"][1:] = np.where(abs(moves) < 1e-12, 0, moves)
    return Steps(rows, np.zeros((count, members), np.float32), signals, np.full(count, np.nan))


class Rig:
    def __init__(self, config, stage, symbols=1):
        self.stage, self._queue = stage, Queue(config, OWN_COUNT)
        sizes = Sizes(config.basket_width, inputs=OWN_COUNT, lanes=len(Lanes(config).table))
        self._piece = blank_piece(4096, sizes)
        for each in (stage, self._queue):
            each.reserve(symbols)

    def advance(self, steps):
        piece = self._piece
        for start in range(0, len(steps.rows), len(piece.steps)):
            part = steps.part(slice(start, start + len(piece.steps)))
            piece.counts["steps"] = count = len(part.rows)
            piece.steps[:count], piece.returns[:count], piece.signals[:count, 0] = part[:3]
            self._queue.advance(piece)
            self.stage.advance(piece)
            part.opinions[:] = piece.opinions[:count, 0, 0]
        return self.stage
