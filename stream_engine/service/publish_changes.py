"""`--publish changes`: a direction is sent when it changes, and a call that holds again before it expires."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stream_engine.compiled.kernel import Array
from stream_engine.records.signals import SignalBatch

_NOTE = "said "


class ChangeFilter:
    """What was last said of each symbol and horizon is noted in the journal, so it outlasts a restart."""

    def __init__(self, notes: Mapping[str, Any]) -> None:
        # The direction, and the time halfway to its expiry.
        self._said: dict[str, Any] = {key: said for key, said in notes.items() if key.startswith(_NOTE)}
        self._renew_at: dict[str, int] = {}  # the same moment on our own clock
        self._unsaid: dict[str, SignalBatch] = {}  # the latest signal, if it is a call that was withheld

    def withhold(self, signals: SignalBatch, withheld: Array, now_ns: int, notes: dict[str, Any]) -> None:
        """Adds to `withheld`, and to the notes that are to be committed with these signals."""
        rows, latest = signals.rows, {}
        columns = (rows[name].tolist() for name in ("slot", "horizon", "direction", "ts", "expires"))
        for at, (slot, horizon, direction, ts, expires) in enumerate(zip(*columns, strict=True)):
            key = _key(signals.symbols[slot], signals.horizons[horizon])
            said, halfway = self._said.get(key, (None, 0))
            if withheld[at]:
                latest[key] = -1
            elif direction != said or (direction and ts >= halfway):
                self._said[key] = notes[key] = direction, ts + (expires - ts) // 2
                self._renew_at[key], latest[key] = now_ns + (expires - ts) // 2, -1
            else:
                withheld[at], latest[key] = True, at if direction else -1
        for key, at in latest.items():
            if at < 0:
                self._unsaid.pop(key, None)
            else:
                self._unsaid[key] = signals._replace(rows=rows[at : at + 1].copy())

    def renewals(self, now_ns: int) -> list[SignalBatch]:
        """Withheld calls that are due after all, since no later signal has come to renew the one sent."""
        due = [key for key in self._unsaid if now_ns >= self._renew_at.get(key, 0)]
        return [self._unsaid.pop(key) for key in due]

    def forget(self, symbols: Iterable[str], horizons: Sequence[int | str]) -> dict[str, None]:
        """Gives the notes to remove."""
        return self._forget([_key(symbol, horizon) for symbol in symbols for horizon in horizons])

    def forget_all(self) -> dict[str, None]:
        return self._forget(list(self._said))

    def _forget(self, keys: list[str]) -> dict[str, None]:
        for key in keys:
            self._renew_at.pop(key, None)
            self._unsaid.pop(key, None)
        return {key: None for key in keys if self._said.pop(key, None)}


def _key(symbol: str, horizon: int | str) -> str:
    return f"{_NOTE}{horizon} {symbol}"
