"""Dates live ticks by this machine's clock, so that no venue seems to lead because its own is fast."""

import math
import time

_USUAL_DELAY_SECONDS = 1.0
_DRIFT = 0.01  # seconds a second by which the two clocks are allowed to part


class VenueClock:
    """A tick is dated at its arrival, unless the venue's own time shows that it was held up on the way."""

    def __init__(self) -> None:
        self._offset = math.inf  # our steady clock less the venue's, on the quickest of recent messages
        self._last_lag = -math.inf
        self._heard_at = 0.0

    def hear(self, stated_ms: float) -> None:
        """Takes the newest time in a message that has just arrived."""
        now = time.monotonic()
        lag = now - stated_ms / 1000
        # It takes two messages in a row to lower the offset, so that one wrong time does no harm.
        self._offset = min(self._offset + _DRIFT * (now - self._heard_at), max(lag, self._last_lag))
        self._last_lag, self._heard_at = lag, now

    def date(self, stated_ms: float | None) -> int:
        """In microseconds since the epoch."""
        now = time.time_ns() // 1000
        if not stated_ms:
            return now
        held_up = self._heard_at - stated_ms / 1000 - self._offset - _USUAL_DELAY_SECONDS
        return now - round(held_up * 1e6) if held_up > 0 else now
