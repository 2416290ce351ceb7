"""Which symbols have no recent tick, because their feed has stopped or because it lags."""

from collections.abc import Iterable, Sequence

from stream_connectors.validation import symbol_name
from stream_engine.compiled.kernel import Array

# Symbols may come and go. One that the user has not named is forgotten this long after it turns quiet.
_DEPARTED_AFTER_NS = 3600 * 10**9


class Freshness:
    def __init__(self, named: Iterable[str], limit_ns: int, now_ns: int) -> None:
        self._named, self._limit_ns = set(map(symbol_name, named)), limit_ns
        self._latest = dict.fromkeys(self._named, (now_ns, now_ns))  # a tick's time, and when it was heard

    def hear(self, ticks: Array, symbols: Sequence[str], now_ns: int) -> None:
        """Takes ticks whose `symbol` is a slot."""
        for slot, ts in dict(zip(ticks["symbol"].tolist(), ticks["ts"].tolist(), strict=True)).items():
            self._latest[symbols[slot]] = min(ts, now_ns), now_ns

    def survey(self, now_ns: int) -> tuple[int, list[str]]:
        """How many symbols are up to date, and which are not. Safe to call from another thread."""
        latest = self._latest.copy()
        out_of_date = sorted(symbol for symbol, (ts, _) in latest.items() if now_ns - ts > self._limit_ns)
        return len(latest) - len(out_of_date), out_of_date

    def forget_departed(self, in_memory: Iterable[str], now_ns: int) -> None:
        kept, since = set(in_memory), now_ns - self._limit_ns - _DEPARTED_AFTER_NS
        self._latest = {
            symbol: times
            for symbol, times in self._latest.items()
            if symbol in self._named or (symbol in kept and times[1] > since)
        }
