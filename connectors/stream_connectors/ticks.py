"""The one record type in which ticks travel from any source to the engine."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BUY, SELL = 1, -1
NO_ID = -(2**63)

# A timer's word that the symbol's time bar ending at `ts` is over travels as a row too, so that it
# can be recorded and replayed.
MARKET, CLOSE_BAR = 0, 1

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


class TickBatch(NamedTuple):
    """Accepted ticks in arrival order: each market row has a positive, finite price, bid or ask."""

    symbols: Sequence[str]
    rows: NDArray[Any]


_BLANK = np.array((0, *[np.nan] * 6, NO_ID, 0, 0, MARKET), dtype=TICK).tobytes()


def blank_ticks(count: int) -> NDArray[Any]:
    """Rows in which every optional field is absent."""
    return np.frombuffer(bytearray(_BLANK) * count, dtype=TICK)


def trade_id(given: int | str | None) -> int:
    """A trade's id in 64 bits. Whole numbers stand for themselves, as digits or not."""
    if given is None or given == "":
        return NO_ID
    if isinstance(given, int) and NO_ID < given < 2**63:
        return given
    text = str(given)
    if len(text) <= 19 and text.isascii() and text.isdigit() and int(text) < 2**63:
        return int(text)
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
