"""The one record type in which ticks travel from any source to the engine."""

import hashlib
import re
import struct
import unicodedata
from collections.abc import Sequence
from datetime import UTC, tzinfo
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_connectors.errors import InputError, quoted
from stream_connectors.times.values import to_nanoseconds

BUY, SELL = 1, -1
NO_ID = -(2**63)
MAX_SYMBOL_LENGTH = 128

PRICES = ("price", "bid", "ask")
NUMBERS = ("price", "size", "bid", "ask", "bid_size", "ask_size")
FIELDS = ("ts", "symbol", "price", "size", "side", "bid", "ask", "bid_size", "ask_size", "id")

# How files and messages say that there is no value, in lower case.
BLANKS = frozenset(("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "--", "\\n"))
NO_PRICE = "no positive price, bid or ask"

_NOT_TEXT = re.compile("[\0\ufffd\ud800-\udfff]").search
_SIDES = {
    **dict.fromkeys(("0", "0.0", "n", "unknown", *BLANKS), 0),
    **dict.fromkeys(("1", "+1", "1.0", "buy", "b", "buyer", "bought"), BUY),
    **dict.fromkeys(("-1", "-1.0", "sell", "s", "a", "seller", "sold"), SELL),  # a: the asking side
}
_BUYER_MAKER = {"true": SELL, "t": SELL, "1": SELL, "false": BUY, "f": BUY, "0": BUY}

# What only a live run can know travels as a row too, so that it can be recorded and replayed.
MARKET = 0
CLOSE_BAR = 1  # a timer's word that the symbol's time bar ending at `ts` is over
STALE = 2  # a market tick that came too late to act on
LOSS = 3  # ticks of the symbol are known to be missing here

LEVELS = 10  # of the book
MAX_FEATURES = 32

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
        rows, candles, depth, features = (None if part is None else part[which] for part in self[1:])
        assert rows is not None
        return TickBatch(self.symbols, rows, candles, depth, features)


_BLANK = np.array((0, *[np.nan] * 6, NO_ID, 0, 0, MARKET), dtype=TICK).tobytes()


def blank_ticks(count: int) -> NDArray[Any]:
    """Rows in which every optional field is absent."""
    return np.frombuffer(bytearray(_BLANK) * count, dtype=TICK)


def symbol_name(given: object) -> str:
    """A symbol as the engine knows it: trimmed, and with accents in one form. Empty if there is none."""
    if not isinstance(given, str) and type(given) is not int:
        raise InputError(f"symbol {quoted(given)} is not text")
    name = str(given).strip()
    if len(name) > MAX_SYMBOL_LENGTH:
        raise InputError(f"symbol {quoted(name)} is longer than {MAX_SYMBOL_LENGTH} characters")
    if _NOT_TEXT(name):
        raise InputError(f"symbol {quoted(name)} is not valid Unicode text")
    return unicodedata.normalize("NFC", name)


def trade_id(given: object) -> int:
    """A trade's id in 64 bits. Whole numbers stand for themselves, as digits or not."""
    if type(given) is int and NO_ID < given < 2**63:
        return given
    if isinstance(given, bool | list | dict):
        raise InputError(f"id {quoted(given)} is neither a number nor text")
    text = str(given).strip()
    digits = text.removesuffix(".0")  # pandas turns a column of whole numbers with gaps into floats
    if len(digits) <= 20 and digits.isascii() and digits.removeprefix("-").isdigit():
        if NO_ID < int(digits) < 2**63:
            return int(digits)
    elif text.lower() in BLANKS:
        return NO_ID
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def taker_side(given: object) -> int:
    side = None if isinstance(given, bool) else _SIDES.get(str(given).strip().lower())
    if side is None:
        raise InputError(f"side {quoted(given)} is neither buy nor sell")
    return side


def _side_from_buyer_maker(given: object) -> int:
    word = str(given).strip().lower()
    if word not in _BUYER_MAKER and word not in BLANKS:
        raise InputError(f"buyer_maker {quoted(given)} is neither true nor false")
    return _BUYER_MAKER.get(word, 0)


# The ways in which a source may give the taker's side.
SIDE_READERS = {
    "side": taker_side,
    "maker_side": lambda given: -taker_side(given),
    "buyer_maker": _side_from_buyer_maker,
}


def number_fault(field: str, given: object) -> str:
    return f"{field} {quoted(given)} is not a finite number of zero or more"


def _number(field: str, given: Any) -> float:
    """NaN for an absent value, which a price of zero is too."""
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = nan if not isinstance(given, int) and str(given).strip().lower() in BLANKS else -1
    if number < 0 or number == inf or isinstance(given, bool) or (type(given) is str and "_" in given):
        raise InputError(number_fault(field, given))
    return number if number > 0 else 0.0 if number == 0 and field not in PRICES else nan


pack_record = struct.Struct("<q6dqihh").pack


def pack_tick(
    symbol_index: int,
    ts: Any,
    price: Any,
    size: Any,
    side: Any,
    bid: Any,
    ask: Any,
    bid_size: Any,
    ask_size: Any,
    id: Any,
    zone: tzinfo | None = UTC,
) -> bytes:
    """One checked TICK record. With no zone, `ts` is taken to be in nanoseconds already."""
    # Every live tick passes here, so a plain positive float is let through without a call.
    if type(price) is not float or not 0.0 < price < inf:
        price = nan if price is None else _number("price", price)
    if type(size) is not float or not 0.0 < size < inf:
        size = nan if size is None else _number("size", size)
    if type(bid) is not float or not 0.0 < bid < inf:
        bid = nan if bid is None else _number("bid", bid)
    if type(ask) is not float or not 0.0 < ask < inf:
        ask = nan if ask is None else _number("ask", ask)
    if type(bid_size) is not float or not 0.0 < bid_size < inf:
        bid_size = nan if bid_size is None else _number("bid_size", bid_size)
    if type(ask_size) is not float or not 0.0 < ask_size < inf:
        ask_size = nan if ask_size is None else _number("ask_size", ask_size)
    if price is nan and bid is nan and ask is nan:
        raise InputError(NO_PRICE)
    side = 0 if side is None else (type(side) is str and _SIDES.get(side)) or taker_side(side)
    id = NO_ID if id is None else trade_id(id)
    if zone is not None:
        ts = to_nanoseconds(ts, zone)
    return pack_record(ts, price, size, bid, ask, bid_size, ask_size, id, symbol_index, side, MARKET)
