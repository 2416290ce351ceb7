"""Which calls stand, given the engine's messages and the time. There is no I/O here."""

import math
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

HorizonLabel = int | str
Key = tuple[str, HorizonLabel]


class ReceivedSignal(dict[str, Any]):
    """A signal's JSON. Its fields can also be read as attributes, like those of `Engine.update`'s."""

    def __getattr__(self, field: str) -> Any:
        if field not in self:
            raise AttributeError(f"a signal has no field {field!r}")
        return self[field]


class CallChange(NamedTuple):
    """A call has begun, turned or ended. With a direction of 0 there is no signal."""

    symbol: str
    horizon: HorizonLabel
    direction: int
    signal: ReceivedSignal | None


class _Head(msgspec.Struct):
    """The fields that decide whether a signal stands."""

    symbol: str
    horizon: HorizonLabel
    seq: int
    ts: datetime
    direction: int
    expires: datetime | None = None


class _Status(msgspec.Struct):
    state: str
    horizon: HorizonLabel | None = None


class _Call(NamedTuple):
    signal: ReceivedSignal
    until: float


class Standing:
    """One thread gives it messages and calls `changes`. Any thread may call `latest`."""

    def __init__(self) -> None:
        self.online = False
        self._first_horizon: HorizonLabel | None = None
        self._last: dict[Key, tuple[int, float]] = {}  # the seq and time of the last signal taken
        self._calls: dict[Key, _Call] = {}
        self._told: dict[Key, int] = {}  # the calls that `changes` has announced
        self._touched: dict[Key, None] = {}

    def latest(self, symbol: str, horizon: HorizonLabel | None, now: float) -> ReceivedSignal | None:
        call = self._calls.get((symbol, horizon or self._first_horizon or 0))
        return call.signal if call and self.online and now < call.until else None

    def hear_status(self, payload: bytes) -> None:
        try:
            status = msgspec.json.decode(payload, type=_Status)
        except ValueError:  # an empty message clears a retained status
            status = _Status("offline")
        if status.state != "online":
            self.go_offline()
        else:
            self.online, self._first_horizon = True, status.horizon or self._first_horizon
            self._touched |= dict.fromkeys(self._calls)

    def go_offline(self) -> None:
        """What stood is not revived when the engine is back, since what replaced it may have been missed."""
        self.online, self._calls = False, {}

    def hear_signals(self, payload: bytes, now: float) -> list[CallChange]:
        """Takes a signal or an array of them, and passes over anything else."""
        changes = []
        try:
            body = msgspec.json.decode(payload)
            for fields in body if isinstance(body, list) else [body]:
                self._take(msgspec.convert(fields, _Head), fields, now)
                changes += self._announce(now)
        except (ValueError, RecursionError):
            pass
        return changes

    def changes(self, now: float) -> list[CallChange]:
        """What has changed with the passing of time, or with the engine's state."""
        self._touched |= dict.fromkeys(self._told)
        return self._announce(now)

    def _take(self, head: _Head, fields: dict[str, Any], now: float) -> None:
        key, made = (head.symbol, head.horizon), head.ts.timestamp()
        last_seq, last_made = self._last.get(key, (0, -math.inf))
        # An engine that counts from 1 again gives a later time, which a repeat does not.
        if head.seq <= last_seq and made <= last_made:
            return
        self._last[key], self._touched[key] = (head.seq, made), None
        self._first_horizon = self._first_horizon or head.horizon
        if head.direction and head.expires:
            # If the feed's clock is ahead of ours, a call still lasts no longer than its horizon.
            self._calls[key] = _Call(ReceivedSignal(fields), head.expires.timestamp() - max(made - now, 0))
        else:
            self._calls.pop(key, None)

    def _announce(self, now: float) -> list[CallChange]:
        changes = []
        for key in self._touched:
            signal = self.latest(*key, now)
            direction = signal["direction"] if signal else 0
            if direction != self._told.pop(key, 0):
                changes.append(CallChange(*key, direction, signal))
            if direction:
                self._told[key] = direction
        self._touched = {}
        return changes
