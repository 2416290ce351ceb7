"""Prices, calls, trades and earnings over time, as the page's scripts read them."""

from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.report.history import History

PRICE_DIGITS, BPS_DIGITS = 9, 5

Series = dict[str, Any]


class Timelines:
    """The history as it stands, by symbol and lane."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._rows = {name: pool.by_series() for name, pool in history.pools.items()}

    def of(self, symbol: int, lanes: list[int]) -> Series:
        prices = self._own("prices", symbol)
        price = {"ms": gaps(prices["ms"]), "value": rounded(prices["value"], PRICE_DIGITS)}
        return {
            "price": price | {"every": self._every("prices", symbol)},
            "horizons": list(map(self._lane, lanes)),
        }

    def _lane(self, lane: int) -> Series:
        calls, trades = self._own("calls", lane), self._own("trades", lane)
        if not (calls["ups"].any() or calls["downs"].any()):
            calls = calls[:0]
        return {
            "calls": {name: calls[name].tolist() for name in ("steps", "ups", "downs")}
            | {"ms": gaps(calls["ms"]), "width": self._every("calls", lane)},
            "trades": {
                "ms": gaps(trades["ms"]),
                "held": (trades["exit_ms"] - trades["ms"]).tolist(),
                "direction": trades["direction"].tolist(),
                "entryPrice": rounded(trades["entry_price"], PRICE_DIGITS),
                "exitPrice": rounded(trades["exit_price"], PRICE_DIGITS),
                "net": rounded(trades["net_bps"], 3),
                "every": self._every("trades", lane),
                "total": int(self._history.totals["trades"][lane]),
            },
            **{name: _from_zero(self._own(name, lane), trades) for name in ("equity", "drawdown")},
        }

    def _own(self, pool: str, series: int) -> Array:
        rows = self._rows[pool][series]
        return rows.compress(well_dated(rows["ms"]))

    def _every(self, pool: str, series: int) -> int:
        return 1 << int(self._history.pools[pool].levels[series])


def period(prices: Array) -> tuple[int, int] | None:
    """The times of a symbol's first step and its last."""
    ms = prices["ms"][well_dated(prices["ms"])]
    return (int(ms[0]), int(ms[-1])) if len(ms) else None


def well_dated(times: Array) -> Array:
    """False for a time that a later one shows to be wrong, which would squeeze all else off a clock axis."""
    sound: Array = times == np.minimum.accumulate(times[::-1])[::-1]
    return sound


def gaps(ms: Array) -> list[int]:
    differences: list[int] = np.diff(ms, prepend=0).tolist()
    return differences


def rounded(values: Array, digits: int) -> list[float]:
    """To so many significant digits."""
    sizes = np.floor(np.log10(np.abs(values), where=values != 0, out=np.zeros(len(values))))
    scales = 10.0 ** np.clip(digits - 1 - sizes, 0, 22)
    short: list[float] = (np.rint(values * scales) / scales).tolist()
    return short


def _from_zero(points: Array, trades: Array) -> Series:
    start = np.minimum(trades["ms"][:1], points["ms"][:1])
    values = np.append(np.zeros(len(start)), points["value"])
    return {"ms": gaps(np.append(start, points["ms"])), "value": rounded(values, BPS_DIGITS)}
