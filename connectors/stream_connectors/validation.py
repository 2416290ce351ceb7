"""The one validation of a tick's fields, and their packing into a record."""

import hashlib
import re
import struct
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from itertools import chain, cycle
from math import inf, nan
from typing import Any

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.ticks import (
    ALL_FIELDS,
    ASK,
    ASK_SIZE,
    BID,
    BID_SIZE,
    BUY,
    CANDLE_NUMBERS,
    DEPTH_FIELDS,
    LEVELS,
    LOSS,
    MARKET,
    MAX_SYMBOL_LENGTH,
    NO_ID,
    SELL,
)
from stream_connectors.times.values import to_nanoseconds

# How files and messages say that there is no value, in lower case.
BLANKS = frozenset(("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "nat", "--", "\\n"))
NO_PRICE = "no positive price, bid or ask"

_NEVER_BLANK = (int, list, tuple, dict, np.ndarray)
_NOT_TEXT = re.compile("[\0\ufffd\ud800-\udfff]").search
_SIDES: dict[str | int, int] = {
    **dict.fromkeys(("0", "0.0", "n", "unknown", *BLANKS), 0),
    **dict.fromkeys((BUY, "1", "+1", "1.0", "buy", "b", "buyer", "bought"), BUY),
    **dict.fromkeys((SELL, "-1", "-1.0", "sell", "s", "a", "seller", "sold"), SELL),  # a: the asking side
}
_KNOWN_FIELDS = frozenset(ALL_FIELDS)
_DEEPER = frozenset(DEPTH_FIELDS)
_BEYOND_PLAIN = _DEEPER | {"open", "bids", "asks"}


def is_blank(given: object) -> bool:
    return given is None or (not isinstance(given, _NEVER_BLANK) and str(given).strip().lower() in BLANKS)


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


def _plain_text(given: object) -> str:
    return unicodedata.normalize("NFKC", str(given)[:40]).strip().lower().removesuffix(".")


def taker_side(given: object) -> int:
    side = None if isinstance(given, bool) else _SIDES.get(_plain_text(given))
    if side is None:
        raise InputError(f"side {quoted(given)} is neither buy nor sell")
    return side


PLAIN = 2.0**31 - 1  # a number between zero and this needs no second look


def is_placeholder(number: Any) -> Any:
    """Vendors write the largest value of a type where there is none. It takes an array too."""
    largest = (number == PLAIN) | (number == 2.0**32 - 1) | (number == 9999999999) | (number == 2.0**63 / 1e9)
    return largest | ((number >= 2.0**63) & (number < inf))


def number_fault(field: str, given: object, signed: bool = False) -> str:
    return f"{field} {quoted(given)} is not a finite number{'' if signed else ' of zero or more'}"


def read_number(field: str, given: Any, signed: bool = False) -> float:
    """NaN for an absent value, which a price of zero is too. Only the user's features are `signed`."""
    if given is None:
        return nan
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = nan if is_blank(given) else inf
    if 0.0 < number < PLAIN and ("_" not in given if type(given) is str else given is not True):
        return number
    if abs(number) == inf or (type(given) is str and "_" in given):
        raise InputError(number_fault(field, given, signed))
    if signed:
        return number if number == number else nan
    if number < 0 or isinstance(given, bool):
        raise InputError(number_fault(field, given))
    if number == 0:
        return 0.0 if "size" in field else nan
    return number if number == number and not is_placeholder(number) else nan


def _read_numbers(fields: Iterable[str], given: list[Any]) -> list[float]:
    """`read_number` of each, with a quick way for plain ones."""
    with suppress(TypeError, ValueError, OverflowError):
        numbers = list(map(float, given))
        if min(numbers) > 0.0 and sum(numbers) < PLAIN and bool not in map(type, given):
            return numbers
    return list(map(read_number, fields, given))


pack_record = struct.Struct("n6dnihh").pack  # TICK; native whole numbers are packed sooner
_pack_candle = struct.Struct("<4dq").pack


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
    kind: int = MARKET,
    needs_price: bool = True,
) -> bytes:
    """One checked TICK record. With no zone, `ts` is taken to be in nanoseconds already."""
    # Every live tick passes here, so an absent value or a plain float is let through without a call.
    if price is None:
        price = nan
    elif type(price) is not float or not 0.0 < price < PLAIN:
        price = read_number("price", price)
    if size is None:
        size = nan
    elif type(size) is not float or not 0.0 < size < PLAIN:
        size = read_number("size", size)
    if bid is None and ask is None and bid_size is None and ask_size is None:
        bid = ask = bid_size = ask_size = nan
    else:
        if type(bid) is not float or not 0.0 < bid < PLAIN:
            bid = read_number("bid", bid)
        if type(ask) is not float or not 0.0 < ask < PLAIN:
            ask = read_number("ask", ask)
        if type(bid_size) is not float or not 0.0 < bid_size < PLAIN:
            bid_size = read_number("bid_size", bid_size)
        if type(ask_size) is not float or not 0.0 < ask_size < PLAIN:
            ask_size = read_number("ask_size", ask_size)
    if price is nan and bid is nan and ask is nan and needs_price:
        raise InputError(NO_PRICE)
    side = 0 if side is None else (type(side) in (str, int) and _SIDES.get(side)) or taker_side(side)
    id = NO_ID if id is None else trade_id(id)
    if zone is not None:
        ts = to_nanoseconds(ts, zone)
    return pack_record(ts, price, size, bid, ask, bid_size, ask_size, id, symbol_index, side, kind)


def book_side(name: str, levels: Any) -> list[float]:
    """`bids` or `asks` as price, size, price, size, ... from the best level on."""
    try:
        pairs = levels[:LEVELS]
        if not set(map(type, pairs)) <= {list, tuple, np.ndarray} or set(map(len, pairs)) != {2}:
            pairs = list(map(_price_and_size, pairs))
    except (TypeError, LookupError):
        raise InputError(f"{name} must be [[price, size], ...], not {quoted(levels)}") from None
    numbers = _read_numbers(cycle(("a level's price", "a level's size")), list(chain.from_iterable(pairs)))
    while numbers and numbers[-2] is nan:  # some vendors fill a thin book up with zeros
        del numbers[-2:]
    prices = numbers[::2]
    if 0.0 in numbers or prices != sorted(prices, reverse=name == "bids"):
        raise InputError(f"{name} must be a whole snapshot, best first; a change to the book is no tick")
    return numbers


def _price_and_size(level: Any) -> tuple[Any, Any]:
    if isinstance(level, str):
        raise TypeError
    if type(level) is not dict:
        return level[0], level[1]
    names = ("size", "quantity", "qty", "amount", "volume", "sz", "liquidity")
    return level["px" if "px" in level else "price"], next((level[it] for it in names if it in level), None)


def fill_candle(*prices: Any) -> tuple[Any, Any, Any]:
    """Fills in what a candle lacks of its open, high and low, from its close. It takes arrays too."""
    opened, high, low, close = prices
    opened = np.where(opened > 0, opened, close)
    high, low = (
        np.where(high > 0, high, np.fmax(opened, close)),
        np.where(low > 0, low, np.fmin(opened, close)),
    )
    return opened, high, low


Packed = tuple[bytes, bytes | None, list[float] | None, list[float] | None]


def pack_fields(
    index: int, ts: int, fields: Mapping[str, Any], features: Sequence[str], kind: int, at_close: bool
) -> Packed:
    """A tick with any of the fields, as its record, candle, depth and features. `ts` is in nanoseconds."""
    get, candle, depth, values = fields.get, None, None, None
    price, top = get("price"), [get("bid"), get("bid_size"), get("ask"), get("ask_size")]
    if not _BEYOND_PLAIN.isdisjoint(fields):
        if "open" in fields and "high" in fields and "low" in fields:
            *ends, bought = [read_number(field, get(field)) for field in CANDLE_NUMBERS]
            if (close := read_number("price", price)) is not nan and ends.count(nan) < 3:
                candle = _pack_candle(*(fill_candle(*ends, close) if nan in ends else ends), bought, at_close)
        depth = _depth(fields, top)
    if features:
        values = [read_number(name, get(name), True) for name in features]
        values = None if values.count(nan) == len(values) else values
    row = pack_tick(
        index, ts, price, get("size"), get("side"), top[BID], top[ASK], top[BID_SIZE], top[ASK_SIZE],
        get("id"), None, kind, not values and kind != LOSS,
    )  # fmt: skip
    return row, candle, depth, values


def _depth(fields: Mapping[str, Any], top: list[Any]) -> list[float] | None:
    """The levels from the second on, in the order of DEPTH_FIELDS. The first goes into `top`."""
    depth = []
    if not _DEEPER.isdisjoint(fields):
        given = list(map(fields.get, DEPTH_FIELDS))
        while given and given[-1] is given[-2] is given[-3] is given[-4] is None:
            del given[-4:]
        depth = _read_numbers(DEPTH_FIELDS, given)
    while depth and depth[BID - 4] is nan and depth[ASK - 4] is nan:
        del depth[-4:]
    for place, name in ((BID, "bids"), (ASK, "asks")):
        if not is_blank(levels := fields.get(name)) and (side := book_side(name, levels)):
            top[place : place + 2], end = side[:2], 2 * len(side) - 4
            depth += [nan] * (end - len(depth))
            depth[place:end:4], depth[place + 1 : end : 4] = side[2::2], side[3::2]
    return depth or None


def pack_named(fields: Mapping[str, Any], features: Sequence[str]) -> Packed:
    """`pack_fields` of a tick as a user gives it: with its time, and with no stray names."""
    if not _KNOWN_FIELDS.issuperset(fields) and (unknown := fields.keys() - _KNOWN_FIELDS - set(features)):
        raise InputError(f"{quoted(min(unknown))} is neither a tick field nor named in `features`")
    at_close = not is_blank(fields.get("close_ts"))
    ts = to_nanoseconds(fields.get("close_ts" if at_close else "ts"))
    return pack_fields(0, ts, fields, features, MARKET, at_close)
