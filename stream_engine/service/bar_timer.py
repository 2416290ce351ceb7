"""Decides when a time bar is over although no later tick has come to say so."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_engine.compiled.kernel import Array

_LONGEST_BEAT_NS = 250 * 10**6  # after a longer one the process was held up, and ticks may be waiting


class BarTimer:
    """A symbol's time is that of its latest tick plus the time for which we have since been listening.

    So a feed that lags, or replays the past, keeps its bars whole. The timer rests while the engine is
    disconnected, behind, or catching up with a backlog.
    """

    def __init__(self, bar_ns: int, grace_ns: int) -> None:
        self.in_use = bar_ns > 0
        self._bar_ns, self._grace_ns = bar_ns, grace_ns
        self._listened = 0
        self._heard: dict[str, tuple[int, int]] = {}  # a symbol's latest time, and `_listened` as it came
        self._last_beat = self._lag_at_beat = 0
        self._lag: int | None = None  # the least since the last beat, so that no wrong date outlasts a beat

    def hear(self, ticks: Array, symbols: Sequence[str], now_ns: int) -> None:
        """Takes ticks whose `symbol` is a slot."""
        times = ticks["ts"]
        latest = dict(zip(ticks["symbol"].tolist(), times.tolist(), strict=True))
        self._heard.update((symbols[slot], (ts, self._listened)) for slot, ts in latest.items())
        lag = now_ns - int(np.max(times))
        self._lag = lag if self._lag is None else min(self._lag, lag)

    def beat(self, now_ns: int, listening: bool) -> None:
        passed, self._last_beat = now_ns - self._last_beat, now_ns
        lag, self._lag = self._lag_at_beat if self._lag is None else self._lag, None
        catching_up, self._lag_at_beat = self._lag_at_beat - lag > passed, lag
        if listening and not catching_up:
            self._listened += max(0, min(passed, _LONGEST_BEAT_NS))

    def due(self, open_bars: Mapping[str, int], now_ns: int) -> dict[str, int]:
        due = {}
        if len(self._heard) > 2 * len(open_bars):
            self._heard = {symbol: self._heard[symbol] for symbol in self._heard.keys() & open_bars.keys()}
        for symbol, end in open_bars.items():
            # A bar that was open before a restart is timed by the wall clock.
            ts, heard_at = self._heard.setdefault(symbol, (now_ns, self._listened))
            remainder = max(0, min(end - ts, self._bar_ns))
            if self._listened - heard_at >= remainder + self._grace_ns:
                due[symbol] = end
        return due
