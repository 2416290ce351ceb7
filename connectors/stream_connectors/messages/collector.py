"""Gathers single ticks into a batch."""

import struct
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np

from stream_connectors.ticks import CANDLE, NO_CANDLE, NO_ID, TICK, TickBatch
from stream_connectors.validation import pack_fields

_TIME_AND_ID = struct.Struct("<q48xq").unpack_from


class Collector:
    def __init__(self, features: Sequence[str] = ()) -> None:
        self.indices: dict[str, int] = {}
        self.rows = bytearray()
        self._features = features
        self._parts: tuple[dict[int, Any], ...] = ({}, {}, {})  # candles, depth and features, by row
        self._undated: list[int] = []
        self._turned: list[slice] = []

    def add(
        self,
        symbol: str,
        ts: int,
        fields: Mapping[str, Any],
        kind: int,
        at_close: bool = False,
        undated: bool = False,
    ) -> int:
        """Gives the symbol's index. A bad tick raises and leaves nothing; an `undated` one awaits a time."""
        index = self.indices.get(symbol, len(self.indices))
        row, candle, depth, values = pack_fields(index, ts, fields, self._features, kind, at_close)
        if candle or depth or values:
            for kept, part in zip(self._parts, (candle, depth, values), strict=True):
                if part:
                    kept[len(self.rows) // TICK.itemsize] = part
        if undated:
            self._undated.append(len(self.rows))
        self.indices[symbol] = index
        self.rows += row
        return index

    def date_undated(self, ts: int) -> None:
        while self._undated:
            struct.pack_into("<q", self.rows, self._undated.pop(), ts)

    def turn_if_newest_first(self, start: int) -> None:
        """Looks at the rows of one message, which begin at this byte."""
        if _TIME_AND_ID(self.rows, start) <= _TIME_AND_ID(self.rows, len(self.rows) - TICK.itemsize):
            return
        rows = np.frombuffer(self.rows[start:], TICK)
        steps, ids = np.diff(rows["ts"]), rows["id"]
        by_id = (
            (ids[1:] < ids[:-1]).all() and ids[-1] != NO_ID and (rows["symbol"] == rows["symbol"][0]).all()
        )
        if (steps <= 0).all() and (by_id or (steps < 0).sum() > 1):  # one fall alone is a late tick
            self._turned.append(slice(start // TICK.itemsize, len(self.rows) // TICK.itemsize))

    def batch(self) -> TickBatch:
        rows = np.frombuffer(self.rows, TICK)
        batch, (candles, depth, features) = TickBatch(list(self.indices), rows), self._parts
        if candles:
            spread = np.full(len(rows), NO_CANDLE)
            spread[list(candles)] = np.frombuffer(b"".join(candles.values()), CANDLE)
            batch = batch._replace(candles=spread)
        if depth:
            batch = batch._replace(depth=_spread(depth, len(rows)).reshape(len(rows), -1, 4))
        if features:
            batch = batch._replace(features=_spread(features, len(rows)))
        if not self._turned:
            return batch
        order = np.arange(len(rows))
        for span in self._turned:
            order[span] = order[span][::-1]
        return batch.take(order)


def _spread(by_row: dict[int, list[float]], count: int) -> Any:
    width = max(map(len, by_row.values()))
    spread = np.full((count, width), nan)
    spread[list(by_row)] = [numbers + [nan] * (width - len(numbers)) for numbers in by_row.values()]
    return spread
