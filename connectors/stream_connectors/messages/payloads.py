"""Message payloads into ticks: our own fields, exchanges' shapes, or any JSON by field paths."""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.meaning.markets import MOST_REMEMBERED, Markets
from stream_connectors.meaning.words import market_word
from stream_connectors.messages.clean_ticks import PlainTick, decode_clean, decode_plain, pack_clean, times_of
from stream_connectors.messages.collector import Collector
from stream_connectors.messages.exchanges import unwrapped, vendor_ticks
from stream_connectors.messages.flat import (
    BEARING_ON_FIELDS,
    Fields,
    Keys,
    RunningRanges,
    RunningTotals,
    by_name,
    settle,
)
from stream_connectors.messages.naming import name_on_topic
from stream_connectors.messages.paths import user_paths
from stream_connectors.ticks import (
    ALL_FIELDS,
    LOSS,
    MARKET,
    MAX_SYMBOL_LENGTH,
    PRICES,
    STALE,
    TICK,
    TickBatch,
)
from stream_connectors.times.repeated_hour import RepeatedHour, minutes_repeated
from stream_connectors.times.values import DAY, NO_TIME, SECOND, find_zone, future_fault, to_nanoseconds
from stream_connectors.validation import NO_PRICE, is_blank, pack_tick, symbol_name

log = logging.getLogger(__name__)

MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_NESTING = 32
MAX_FAULTS = 10_000  # of one message: past that it is noise, and the rest is not looked at
UNKNOWN = "an unknown kind of message; give the paths to its fields under [fields] in a --config file"

_LONG = 500  # bytes: an array that is worth trying all at once
_ROW_BYTES = TICK.itemsize
_FRESH = 2 * SECOND  # how long an exchange's time stands, and how far our clock may be behind it
_SILENT_MESSAGES = 100
_BRACKETS = bytes.maketrans(b"[{]}", b"\1\1\xff\xff"), bytes(set(range(256)) - set(b"[{]}"))
_decode_any = msgspec.json.Decoder().decode


class PayloadDecoder:
    """Collects the ticks of many messages into one batch.

    `subscription` is the topic filter, in which `{symbol}` may stand. `recorded` is for messages kept in a
    file, whose reader settles the times that depend on their order: a tick without one is left at NO_TIME,
    and one in a repeated hour stays marked.
    """

    def __init__(
        self,
        fields: Mapping[str, object] | None = None,
        tz: str = "UTC",
        *,
        features: Sequence[str] = (),
        candle_time: str | None = None,
        subscription: str = "ticks/#",
        recorded: bool = False,
    ) -> None:
        self.ignored = 0  # messages that are in order but hold no tick
        self.markets = Markets()
        self.known_keys: dict[tuple[str, ...], Keys] = {}
        self._paths = user_paths(fields, features) if fields else None
        self._zone, self._features, self._at_close = find_zone(tz), tuple(features), candle_time == "close"
        self._subscription, self._recorded = subscription, recorded
        self._plain = not fields and self._zone is UTC
        self._own = frozenset((*ALL_FIELDS, *features)) - BEARING_ON_FIELDS
        self._priced = (*PRICES, "bids", "asks", *features)
        self._repeated_hour, self._ticks = RepeatedHour(), Collector(features)
        self._known: dict[tuple[str, str | None], int] = {}  # places in this batch, by topic and symbol
        self._clock = [0, 0]  # the time of Binance's last message, and the arrival until which it stands
        self._streaming: set[str] = set()  # symbols whose exchange sends trades or quotes
        self._ranges, self._totals, self._silent = RunningRanges(), RunningTotals(), True

    def add(self, topic: str, payload: bytes, arrival_ns: int, waited: bool = False) -> list[str]:
        """Keeps the message's good ticks, and returns what is wrong with the others. It never raises.

        With `waited`, the message is known to be old, and its ticks that have no time are marked STALE.
        """
        faults: list[str] = []
        collected = self._ticks
        start = len(collected.rows)
        try:
            if len(payload) > _LONG and self._add_clean(topic, payload, arrival_ns, waited):
                ticks: Any = ()
            else:
                try:
                    ticks = decode_plain(payload) if self._plain else None
                except (ValueError, RecursionError):
                    ticks = None
            if ticks is None:
                self._add_foreign(topic, payload, arrival_ns, waited, faults)
            # Most live ticks go through this loop, which makes no call that it can do without.
            for tick in (ticks,) if type(ticks) is PlainTick else ticks or ():
                try:
                    ts, kind = tick.ts, MARKET
                    if ts is None:
                        ts, kind = NO_TIME if self._recorded else arrival_ns, STALE if waited else MARKET
                    elif (ts := to_nanoseconds(ts)) > arrival_ns + DAY:
                        raise InputError(future_fault(ts))
                    if (index := self._known.get((topic, tick.symbol))) is None:
                        name = self._name(topic, tick.symbol)
                        index = collected.add(name, ts, msgspec.structs.asdict(tick), kind)
                        self._known[topic, tick.symbol] = index
                    else:
                        collected.rows += pack_tick(
                            index, ts, tick.price, tick.size, tick.side,
                            tick.bid, tick.ask, tick.bid_size, tick.ask_size, tick.id, None, kind,
                        )  # fmt: skip
                except InputError as error:
                    _note(faults, error)
        except InputError as error:
            faults.append(str(error))
        except Exception as error:  # one message must never stop a live engine
            faults.append(f"the message cannot be read: {quoted(error, 100)}")
        if len(collected.rows) > start + _ROW_BYTES:
            collected.turn_if_newest_first(start)
        return faults

    def take(self) -> TickBatch:
        """The ticks added since the last take."""
        batch, self._ticks, self._known = self._ticks.batch(), Collector(self._features), {}
        if self._silent and (len(batch.rows) or self.ignored >= _SILENT_MESSAGES):
            self._silent = False
            if not len(batch.rows) and not self._recorded:
                log.warning(
                    "%d messages have held no tick. If they should, each is %s", self.ignored, UNKNOWN
                )
        return batch

    def state(self) -> dict[str, Any]:
        """All that earlier messages have taught, as plain JSON values."""
        return {
            "clock": list(self._clock),
            "local_clocks": dict(self._repeated_hour.clocks),
            "markets": dict(self.markets.first),
            "ranges": dict(self._ranges.last),
            "totals": dict(self._totals.last),
            "streaming": sorted(self._streaming),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._clock = list(state.get("clock", [0, 0]))
        self._repeated_hour.clocks = dict(state.get("local_clocks", {}))
        self._ranges.last, self._totals.last = dict(state.get("ranges", {})), dict(state.get("totals", {}))
        self.markets.first, self._streaming = dict(state.get("markets", {})), set(state.get("streaming", ()))

    def _name(self, topic: str, symbol: object, market: str = "", venue: str = "") -> str:
        if symbol is not None and (type(symbol) is not str or len(symbol) > MAX_SYMBOL_LENGTH):
            symbol = symbol_name(symbol)  # before it is remembered
        return self.markets.name(name_on_topic(self._subscription, topic[:1000], symbol, market), bool(venue))

    def _add_clean(self, topic: str, payload: bytes, arrival_ns: int, waited: bool) -> bool:
        """Adds an array of clean ticks. If any is not, adds none."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise InputError(f"payload of {len(payload):,} bytes is over the limit of 16 MiB")
        if not self._plain:
            return False
        try:
            ticks = decode_clean(payload)
            times = times_of(ticks, NO_TIME if self._recorded or waited else arrival_ns)
            if max(times) > arrival_ns + DAY or (waited and NO_TIME in times):
                return False
            names = {given: self._name(topic, given) for given in dict.fromkeys([it.symbol for it in ticks])}
        except ValueError:
            return False
        return pack_clean(ticks, times, names, self._ticks)

    def _add_foreign(
        self, topic: str, payload: bytes, arrival_ns: int, waited: bool, faults: list[str]
    ) -> None:
        message = {"op": "ping"} if payload in (b"ping", b"pong") else _parse(payload)
        if type(message) in (int, float, str):
            message = {"price": message}
        whole = type(message) is not list or bool(self._paths and self._paths.takes_arrays)
        for part in [message] if whole or vendor_ticks(message) is not None else message:
            try:
                if type(part) is not dict and not (type(part) is list and part is message):
                    raise InputError(f"expected a JSON object, not {quoted(part)}")
                found, taken = self._fields_in(part, arrival_ns), False
            except InputError as error:
                _note(faults, error)
                continue
            for fields in found:
                try:
                    taken |= settle(fields) and self._add_fields(topic, fields, arrival_ns, waited)
                except InputError as error:
                    taken = True
                    _note(faults, error)
            self.ignored += not taken

    def _fields_in(self, message: Any, arrival_ns: int) -> list[Fields]:
        if type(message) is dict:
            if not self._paths and not self.known_keys and message.keys() <= self._own:
                return [message]
            if "p_up" in message and "seq" in message:
                return []  # a signal of ours that came back: it has a price, but is no news
        if self._paths and any(map(self._has_price, found := self._paths.ticks(message))):
            return found
        found = []
        for flat in unwrapped(message) if type(message) is dict else [message]:
            if (ticks := vendor_ticks(flat)) is not None:
                found += filter(self._has_price, ticks)
                if type(flat) is dict and type(sent := flat.get("E")) is int:
                    self._set_clock(sent if sent > 10**14 else sent * 1000, arrival_ns)
            elif type(flat) is not dict:
                found.append({})
            elif flat.get("loss") is True:
                if not self._recorded:
                    found.append({key: flat.get(key) for key in ("loss", "ts", "symbol")})
            elif self._has_price(fields := by_name(flat, self._features, self.known_keys)):
                found.append(fields)
            elif "is_metric" not in flat:
                raise InputError(
                    NO_PRICE if not fields.keys().isdisjoint(PRICES) else f"{NO_PRICE}: {UNKNOWN}"
                )
        return found

    def _has_price(self, fields: Fields) -> bool:
        for field in self._priced:  # noqa: SIM110, since this is twice as quick
            if fields.get(field) is not None:
                return True
        return False

    def _set_clock(self, microseconds: int, arrival_ns: int) -> None:
        """Binance's spot quotes carry no time, so they take that of its last message.

        That keeps a symbol's trades and quotes on one clock, and dates a capture the same live and in a file.
        """
        if 10**15 < microseconds < (arrival_ns + _FRESH) // 1000:  # a wrong time must spoil no other tick
            self._clock = [microseconds * 1000, arrival_ns + _FRESH]
            self._ticks.date_undated(self._clock[0])

    def _add_fields(self, topic: str, fields: Fields, arrival_ns: int, waited: bool) -> bool:
        """Says whether they were a tick to take."""
        venue, closes, market = fields.get("venue", ""), fields.get("close_ts"), fields.get("market")
        market = venue if market is None else f"{venue}-{market_word(market)}".strip("-")
        name = self._name(topic, fields.get("symbol"), market, venue)
        at_close = closes is not None and not is_blank(closes)
        given, kind, undated = closes if at_close else fields.get("ts"), MARKET, False
        if given is None:
            kind, ts = STALE if waited else MARKET, NO_TIME if self._recorded else arrival_ns
            if venue.startswith("binance"):
                undated = waited and not self._clock[0]
                if self._clock[0] and (waited or self._recorded or arrival_ns < self._clock[1]):
                    ts = self._clock[0]
        else:
            ts = to_nanoseconds(given, self._zone)
            if at_close and ts > arrival_ns + _FRESH and fields.get("closed") is not True:
                return False  # the candle is not over yet
            if ts > arrival_ns + DAY:
                raise InputError(future_fault(ts))
            if self._zone is not UTC:
                kind = minutes_repeated(given, ts, self._zone)
                if not self._recorded:
                    kind, ts = MARKET, self._repeated_hour.instant(name, ts, kind)
        if venue and "open" in fields:
            if name in self._streaming:
                return False  # a candle only sums up the trades that have come already
        elif venue and len(self._streaming) < MOST_REMEMBERED:
            self._streaming.add(name)
        elif not venue and not at_close and "open" in fields:
            self._ranges.mend(name, ts, fields)
        elif "may_add_up" in fields:
            self._totals.mend(name, fields)
        kind = LOSS if fields.get("loss") is True else kind
        self._ticks.add(name, ts, fields, kind, at_close or self._at_close, undated)
        return True


def _note(faults: list[str], error: InputError) -> None:
    if len(faults) == MAX_FAULTS:
        raise InputError(f"more than {MAX_FAULTS:,} bad ticks in one message")
    faults.append(str(error))


def _parse(payload: bytes) -> Any:
    brackets = payload.translate(*_BRACKETS)
    if (
        len(brackets) > 2 * MAX_NESTING
        and np.frombuffer(brackets, np.int8).cumsum(dtype="i4").max() > MAX_NESTING
    ):
        raise InputError(f"JSON is nested more than {MAX_NESTING} levels deep")
    try:
        try:
            return _decode_any(payload)
        except ValueError:
            return json.loads(payload)  # takes NaN, which Python and pandas write for an absent value
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}" if payload.strip() else "empty payload") from None
