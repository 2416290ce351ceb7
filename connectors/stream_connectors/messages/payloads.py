"""Message payloads into ticks: our own fields, exchanges' shapes, or any JSON by field paths."""

import functools
import itertools
import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.meaning.names import Meaning, meaning_of
from stream_connectors.meaning.vendors import ExchangeFeed, telegraf_metrics
from stream_connectors.messages.clean_ticks import decode_clean, pack_clean, times_of
from stream_connectors.messages.paths import user_paths
from stream_connectors.ticks import PRICES, SIDE_READERS, TICK, TickBatch, pack_tick, symbol_name
from stream_connectors.times.repeated_hour import RepeatedHour, marked
from stream_connectors.times.values import DAY, NO_TIME, find_zone, future_fault, to_nanoseconds

MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_NESTING = 32
MAX_FAULTS = 10_000  # of one message: past that it is noise, and the rest is not looked at

_LONG = 500  # bytes: an array that is worth trying all at once
_TOO_DEEP = f"JSON is nested more than {MAX_NESTING} levels deep"


class _Tick(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    ts: Any = None
    symbol: Any = None
    price: Any = None
    size: Any = None
    side: Any = None
    bid: Any = None
    ask: Any = None
    bid_size: Any = None
    ask_size: Any = None
    id: Any = None


_decode_own = msgspec.json.Decoder(_Tick | list[_Tick]).decode
_decode_any = msgspec.json.Decoder().decode


class PayloadDecoder:
    """Collects the ticks of many messages into one batch.

    `recorded` is for messages kept in a file, whose reader settles the times that depend on their order:
    a tick without one is left at NO_TIME, and one in a repeated hour stays marked.
    """

    def __init__(
        self, fields: Mapping[str, object] | None = None, tz: str = "UTC", *, recorded: bool = False
    ) -> None:
        self.ignored = 0  # messages that are in order but hold no tick
        self._paths = user_paths(fields) if fields else None
        self._zone = find_zone(tz)
        self._recorded = recorded
        self._repeated_hour = RepeatedHour()
        self._exchange = ExchangeFeed()
        self._indices: dict[str, int] = {}
        self._rows = bytearray()

    def add(self, topic: str, payload: bytes, arrival_ns: int) -> list[str]:
        """Keeps the message's good ticks, and returns what is wrong with the others."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            return [f"payload of {len(payload):,} bytes is over the limit of {MAX_PAYLOAD_BYTES >> 20} MiB"]
        if len(payload) > _LONG and self._add_clean(topic, payload, arrival_ns):
            return []
        faults: list[str] = []
        try:
            ticks: Any = None if self._paths else _decode_own(payload)
        except (ValueError, RecursionError):
            ticks = None
        if ticks is None:
            ticks = self._foreign_ticks(payload, arrival_ns, faults)
        elif type(ticks) is not list:
            ticks = (ticks,)

        zone, indices, latest = self._zone, self._indices, arrival_ns + DAY
        for tick in ticks:
            try:
                if tick.ts is None:
                    ts = NO_TIME if self._recorded else arrival_ns
                elif (ts := to_nanoseconds(tick.ts, zone)) > latest:
                    raise InputError(future_fault(ts))
                symbol = tick.symbol
                index = indices.get(symbol) if type(symbol) is str else None
                if index is None:
                    symbol = (symbol is not None and symbol_name(symbol)) or _topic_symbol(topic)
                    index = indices.get(symbol, len(indices))
                row = pack_tick(
                    index, ts, tick.price, tick.size, tick.side,
                    tick.bid, tick.ask, tick.bid_size, tick.ask_size, tick.id, None,
                )  # fmt: skip
            except InputError as error:
                if not _note(faults, str(error)):
                    break
            else:
                indices[symbol] = index
                self._rows += row if zone is UTC else marked(row, tick.ts, ts, zone)
        return faults

    def take(self) -> TickBatch:
        """The ticks added since the last take."""
        batch = TickBatch(list(self._indices), np.frombuffer(self._rows, TICK))
        self._indices, self._rows = {}, bytearray()
        if self._zone is not UTC and not self._recorded:
            self._repeated_hour.settle(batch)
        return batch

    def _add_clean(self, topic: str, payload: bytes, arrival_ns: int) -> bool:
        """Adds an array of clean ticks. If any is not, adds none."""
        if self._paths or self._zone is not UTC:
            return False
        try:
            ticks = decode_clean(payload)
            times = times_of(ticks, NO_TIME if self._recorded else arrival_ns)
            given = dict.fromkeys([tick.symbol for tick in ticks])
            names = [(symbol and symbol_name(symbol)) or _topic_symbol(topic) for symbol in given]
            if max(times) > arrival_ns + DAY:
                return False
        except ValueError:
            return False
        known = len(self._indices)
        indices = [self._indices.setdefault(name, len(self._indices)) for name in names]
        rows = pack_clean(ticks, times, dict(zip(given, indices, strict=True)))
        if len(rows) < len(ticks) * TICK.itemsize:
            self._indices = dict(itertools.islice(self._indices.items(), known))
            return False
        self._rows += rows
        return True

    def _foreign_ticks(self, payload: bytes, arrival_ns: int, faults: list[str]) -> list[_Tick]:
        if payload in (b"ping", b"pong"):
            self.ignored += 1
            return []
        try:
            message = _parse(payload)
        except InputError as error:
            faults.append(str(error))
            return []
        if type(message) in (int, float, str):
            return [_Tick(price=message)]
        whole = type(message) is not list or (self._paths is not None and self._paths.takes_arrays)
        ticks: list[_Tick] = []
        priceless = 0
        for part in [message] if whole else message:
            if type(part) is not dict and not (whole and type(part) is list):
                if _note(faults, f"expected a JSON object, not {quoted(part)}"):
                    continue
                break
            found = self._fields_in(part, arrival_ns)
            self.ignored += not found
            priceless += sum(not _has_price(fields) for fields in found) if not whole else 0
            for fields in found:
                try:
                    ticks.append(_as_tick(fields))
                except InputError as error:
                    _note(faults, str(error))
            if priceless > MAX_FAULTS:
                break
        return ticks

    def _fields_in(self, message: Any, arrival_ns: int) -> list[dict[str, Any]]:
        """The fields of each tick in one message."""
        if type(message) is dict and "p_up" in message and "seq" in message:
            return []  # a signal of ours that came back: it has a price, but is no news
        mapped = self._paths.ticks(message) if self._paths else []
        if type(message) is not dict or any(map(_has_price, mapped)):
            return mapped or [{}]
        if (ticks := self._exchange.ticks(message, arrival_ns)) is not None:
            return ticks
        if (metrics := telegraf_metrics(message)) is not None:
            return list(filter(_has_price, map(_by_name, metrics)))
        return [_by_name(message)]


def _note(faults: list[str], fault: str) -> bool:
    """Adds a fault, and says whether it is worth going on."""
    if len(faults) < MAX_FAULTS:
        faults.append(fault)
    elif len(faults) == MAX_FAULTS:
        faults.append(f"more than {MAX_FAULTS:,} bad ticks in one message")
    return len(faults) <= MAX_FAULTS


def _parse(payload: bytes) -> Any:
    try:
        try:
            message = _decode_any(payload)
        except ValueError:
            message = json.loads(payload)  # takes NaN, which Python and pandas write for an absent value
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}" if payload.strip() else "empty payload") from None
    if payload.count(b"[") + payload.count(b"{") > MAX_NESTING:
        level = [message]
        for _ in range(MAX_NESTING + 1):
            level = [part for part in level if type(part) is dict or type(part) is list]
            if not level:
                return message
            level = [item for part in level for item in (part.values() if type(part) is dict else part)]
        raise InputError(_TOO_DEEP)
    return message


def _has_price(fields: dict[str, Any]) -> bool:
    return any(fields.get(field) is not None for field in PRICES)


def _by_name(message: dict[str, Any]) -> dict[str, Any]:
    """A flat object's fields, under any of the names that a file's columns may have."""
    keys = tuple(message)
    small = len(keys) < 64 and sum(map(len, keys)) < 1024
    roles = _roles(keys) if small else {key: key for key in _Tick.__struct_fields__ if key in message}
    fields = {role: message[key] for role, key in roles.items()}
    day, time = fields.pop("date", None), fields.get("ts")
    if time is None:
        fields["ts"] = day
    elif type(day) is type(time) is str and time[2:3] == ":":
        fields["ts"] = f"{day}T{time}"
    return fields


@functools.lru_cache(maxsize=256)
def _roles(keys: tuple[str, ...]) -> dict[str, str]:
    """Each role's key. A field's own name wins over every other."""
    best: dict[str, tuple[int, Meaning, str]] = {}
    for key in keys:
        if meaning := meaning_of(key):
            slot = "date" if meaning.role == "date" else meaning.field
            claim = (-1 if key == slot else meaning.rank, meaning, key)
            best[slot] = min(claim, best.get(slot, claim))
    return {meaning.role: key for _, meaning, key in best.values()}


def _as_tick(fields: dict[str, Any]) -> _Tick:
    for form in ("maker_side", "buyer_maker"):
        if form in fields:
            fields["side"] = ("sell", None, "buy")[SIDE_READERS[form](fields.pop(form)) + 1]
    return _Tick(**fields)


@functools.lru_cache(maxsize=4096)
def _topic_symbol(topic: str) -> str:
    if symbol := symbol_name(unquote(topic.rpartition("/")[2])):
        return symbol
    raise InputError("no symbol, in the message or at the end of its topic")
