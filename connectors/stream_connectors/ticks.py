"""The record in which ticks travel from any source to the engine."""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BUY, SELL = 1, -1
NO_ID = -(2**63)
MAX_SYMBOL_LENGTH = 128

PRICES = ("price", "bid", "ask")
NUMBERS = ("price", "size", "bid", "ask", "bid_size", "ask_size")
FIELDS = ("ts", "symbol", "price", "size", "side", "bid", "ask", "bid_size", "ask_size", "id")

# What only a live run can know travels as a row too, so that it can be recorded and replayed.
MARKET = 0
CLOSE_BAR = 1  # a timer's word that the symbol's time bar ending at `ts` is over
STALE = 2  # a market tick that came too late to act on
LOSS = 3  # ticks of the symbol are known to be missing here

LEVELS = 10  # of the book
MAX_FEATURES = 32

CANDLE_NUMBERS = ("open", "high", "low", "buy_size")
LEVEL_PARTS = ("bid", "bid_size", "ask", "ask_size")
DEPTH_FIELDS = tuple(f"{part}_{level}" for level in range(2, LEVELS + 1) for part in LEVEL_PARTS)
ALL_FIELDS = (*FIELDS, *CANDLE_NUMBERS, "close_ts", *DEPTH_FIELDS, "bids", "asks")

TICK = np.dtype(
    [
        ("ts", "<i8"),  # nanoseconds since the epoch, UTC
        ("price", "<f8"),  # this and the next five: NaN where absent
        ("size", "<f8"),
        ("bid", "<f8"),
        ("ask", "<f8"),
        ("bid_size", "<f8"),
        ("ask_size", "<f8"),
        ("id", "<i8"),
        ("symbol", "<i4"),  # index into the batch's symbols
        ("side", "<i2"),  # BUY, SELL or 0
        ("kind", "<i2"),
    ],
    align=True,
)
NO_TICK = np.array((0, *[nan] * 6, NO_ID, 0, 0, MARKET), TICK)  # every optional field is absent
_RAW = np.dtype((np.void, TICK.itemsize))  # NumPy copies these whole, and records field by field

# The rest of a candle, whose close is the tick's price. A row is a candle if its `open` is a number.
CANDLE = np.dtype(
    [
        ("open", "<f8"),
        ("high", "<f8"),
        ("low", "<f8"),
        ("buy_size", "<f8"),
        ("at_close", "<i8"),  # 1 if the tick's `ts` is known to be the candle's close time
    ]
)
NO_CANDLE = np.array((nan, nan, nan, nan, 0), CANDLE)

# The last axis of `TickBatch.depth`.
BID, BID_SIZE, ASK, ASK_SIZE = range(4)


class TickBatch(NamedTuple):
    """Accepted ticks in arrival order. A market row has a positive price, bid or ask, or else a feature.

    The last three parts have an item for each row, with NaN for what is absent. A part that no row has is
    None, so that plain ticks do not pay for it.
    """

    symbols: Sequence[str]
    rows: NDArray[Any]
    candles: NDArray[Any] | None = None  # CANDLE
    depth: NDArray[np.float64] | None = None  # rows × levels from the second on × 4
    features: NDArray[np.float64] | None = None  # rows × the user's features, in the order named

    def take(self, which: Any) -> "TickBatch":
        """The rows that a slice, a mask or a list of places picks."""
        parts = (None if part is None else part[which] for part in self[2:])
        return TickBatch(self.symbols, self.rows.view(_RAW)[which].view(TICK), *parts)


def join_batches(batches: Sequence[TickBatch]) -> TickBatch:
    """One batch of several that share a list of symbols. A part that only some of them have is padded."""
    rows = np.concatenate([batch.rows.view(_RAW) for batch in batches]).view(TICK)
    starts = np.cumsum([0, *(len(batch.rows) for batch in batches)]).tolist()
    joined: list[Any] = []
    for parts in zip(*(batch[2:] for batch in batches), strict=True):
        placed = [(start, part) for start, part in zip(starts, parts, strict=False) if part is not None]
        whole = None
        if placed:
            shape = (len(rows), *max(part.shape[1:] for _, part in placed))
            whole = np.full(shape, NO_CANDLE if placed[0][1].dtype == CANDLE else nan)
            for start, part in placed:
                whole[slice(start, start + len(part)), *map(slice, part.shape[1:])] = part
        joined.append(whole)
    return TickBatch(batches[-1].symbols, rows, *joined)


def blank_ticks(count: int) -> NDArray[Any]:
    return np.repeat(NO_TICK, count)
