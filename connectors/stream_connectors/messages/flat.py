"""A flat JSON object, read by the rules for a table's row."""

import functools
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from stream_connectors.meaning import words
from stream_connectors.meaning.layouts import (
    as_snapshot,
    beside_features,
    claims_of,
    meanings_of,
    named_as_snapshot,
    refuse_what_is_no_tick,
)
from stream_connectors.meaning.markets import MOST_REMEMBERED
from stream_connectors.meaning.names import VOLUME_NAMES, spelling
from stream_connectors.ticks import ALL_FIELDS, BUY, SELL
from stream_connectors.validation import read_number

Fields = dict[str, Any]
Keys = Mapping[str, str]  # each role's key; several may tell the market

_STANDING = 8
_RISES = 12
_OWN = frozenset(ALL_FIELDS)
_BEARING = frozenset((*words.SIDE_READERS, *words.VOID_READERS, *words.KINDS, "signed_size", "date")) - {
    "side"
}
BEARING_ON_FIELDS = _BEARING | {"market", "venue", "loss"}


@functools.lru_cache(maxsize=256)
def keys_by_role(keys: tuple[str, ...], features: tuple[str, ...]) -> Keys:
    """What the names alone say. In a file the values have their say too, as in any table."""
    refuse_what_is_no_tick(keys)
    meanings = beside_features(keys, meanings_of(keys), features)
    if named_as_snapshot(keys):
        meanings = as_snapshot(keys, meanings)
    found = {}
    for field, columns in claims_of(meanings).items():
        for column in sorted(columns, key=lambda column: keys[column] != field):
            meaning = meanings[column]
            assert meaning is not None
            role = f"market {column}" if field == "market" else meaning.role
            if role not in found and (
                column == columns[0] or field in ("ts", "market") or keys[column] == field
            ):
                found[role] = keys[column]
    return found


def by_name(message: Fields, features: Sequence[str], known: Mapping[tuple[str, ...], Keys]) -> Fields:
    """The message's values by their roles. `known` has the keys that a file's first lines have settled."""
    keys = tuple(message)
    if keys not in known and _OWN.issuperset(keys):
        return message
    if len(keys) > 256 or sum(map(len, keys)) > 4096:  # too much to remember
        return {key: message[key] for key in (*ALL_FIELDS, *features) if key in message}
    roles = known.get(keys) or keys_by_role(keys, tuple(features))
    fields = {
        role: None if words.stands_for_none(value := message[key], keys, role) else value
        for role, key in roles.items()
    }
    if keys not in known and "open" not in roles and spelling(roles.get("size", "")) in VOLUME_NAMES:
        fields["may_add_up"] = True
    if isinstance(id := fields.get("id"), str) and not any(map(str.isdigit, id)):
        del fields["id"]  # it names the instrument
    markets = {key: fields.pop(role) for role, key in roles.items() if " " in role}
    markets |= {key: it for key, it in message.items() if words.is_market(it) and key != roles.get("symbol")}
    if markets:
        fields["market"] = "-".join(
            filter(None, (words.market_word(markets[key], key) for key in keys if key in markets))
        )
    return fields | {name: message[name] for name in features if name in message}


def settle(fields: Fields) -> bool:
    """Turns the roles that only bear on a tick's fields into those fields. False if that leaves no tick."""
    for role in sorted(_BEARING.intersection(fields)):
        value = fields[role]
        if role in words.SIDE_READERS:
            fields["side"] = words.SIDE_READERS[role](value)
        elif role in words.VOID_READERS:
            if words.VOID_READERS[role](value):
                return False
        elif role in words.KINDS:
            if not _settle_kind(fields, role, words.plain_word(value) if type(value) is str else ""):
                return False
        elif role == "signed_size":
            size = read_number("size", value, signed=True)
            fields["size"], fields["side"] = abs(size), BUY * (size > 0) + SELL * (size < 0)
        elif role == "date" and type(value) in (str, int, float):
            fields["ts"] = _joined(str(value), fields.get("ts"), fields.get("millis"))
    return True


def _settle_kind(fields: Fields, role: str, word: str) -> bool:
    """Moves a quote's price to its field, and leaves a trade's fields to trades."""
    kind = words.known_kind(role, word) or words.TRADE
    if word in ("buy", "sell"):
        fields.setdefault("side", word)
    elif fields.get("bid") is not None or fields.get("ask") is not None:
        if kind != words.TRADE:
            fields |= dict.fromkeys(("price", "size", "side", "id"))
    elif kind in (words.BID, words.ASK):
        part = "bid" if kind == words.BID else "ask"
        fields[part], fields[f"{part}_size"] = fields.pop("price", None), fields.pop("size", None)
    elif kind == words.OTHER or (word == "update" if "bids" in fields else kind == words.BOOK):
        return False
    return True


def _joined(day: str, time: object, millis: object) -> object:
    if time is None and str(millis).isdigit():  # counted from midnight
        time, millis = (datetime.min + timedelta(milliseconds=int(str(millis)))).time(), None
    clock = str(time)
    if clock.isdigit() and 4 < len(clock) < 10:  # 93000 and 93000123 have lost a zero
        clock = clock.zfill(6 if len(clock) < 7 else 9)
    elif ":" not in clock[1:3] and not (clock.isdigit() and len(clock) < 5):
        return day if time is None else time
    return f"{day} {clock}" if millis is None else f"{day} {clock}.{millis!s:0>3}"


class RunningRanges:
    """Notices a live ticker whose keys are those of a candle: its open stands still while its price moves.

    Its first ticks have gone as candles by then, so the rest become candles of their own move alone.
    """

    def __init__(self) -> None:
        self.last: dict[str, list[float]] = {}  # each symbol's open and price, its time, and moves in a row

    def mend(self, symbol: str, ts: int, fields: Fields) -> None:
        opened, price = (read_number(field, fields.get(field)) for field in ("open", "price"))
        was_open, was_price, was_ts, moves = self.last.get(symbol, (0, 0, 0, 0))
        if opened + price > 0 and (was_open or len(self.last) < MOST_REMEMBERED):
            moves = moves + (price != was_price and ts != was_ts) if opened == was_open else 0
            self.last[symbol] = [opened, price, ts, min(moves, _STANDING)]
            if moves >= _STANDING:
                fields |= {"open": was_price, "high": max(was_price, price), "low": min(was_price, price)}


class RunningTotals:
    """Notices a live volume that is the day's total so far, since it keeps rising."""

    def __init__(self) -> None:
        self.last: dict[str, list[float]] = {}  # each symbol's volume, and its rises, which a fall halves

    def mend(self, symbol: str, fields: Fields) -> None:
        volume = read_number("size", fields["size"])
        if volume >= 0 and (symbol in self.last or len(self.last) < MOST_REMEMBERED):
            before, rises = self.last.get(symbol, (volume, 0))
            rises = rises // 2 if volume < before else min(rises + (volume > before), 2 * _RISES)
            self.last[symbol] = [volume, rises]
            if rises >= _RISES:
                fields["size"] = None
