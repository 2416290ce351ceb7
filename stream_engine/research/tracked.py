"""One symbol's tracked prices, exactly as the engine would step through them."""

from collections.abc import Iterable

import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config import Config
from stream_engine.market.bars import NOBODY, Bars
from stream_engine.records.steps import STEP


def tracked_prices(batches: Iterable[TickBatch], bar: str = "tick", only: str | None = None) -> Array:
    """The prices of the symbol `only`, or of the one symbol that there is."""
    bars = Bars(Config.build({"bar": bar}))
    bars.reserve(1)
    seen: dict[str, None] = {}
    prices = [np.empty(0)]
    for symbols, ticks, *_ in batches:
        seen |= dict.fromkeys(symbols[index] for index in np.unique(ticks["symbol"]))
        if only is None and len(seen) > 1:
            raise InputError(f"the ticks are of several symbols ({_some(seen)}); choose one with --only")
        slots = np.array([0 if only in (None, symbol) else NOBODY for symbol in symbols], np.int64)
        steps, returns = np.zeros(len(ticks), STEP), np.zeros((len(ticks), 1), np.float32)
        made = bars.make_steps(np.ascontiguousarray(ticks), slots, steps, returns)
        prices.append(steps["price"][:made].copy())
    if only is not None and only not in seen:
        raise InputError(f"there is no tick of {only!r}; the symbols are {_some(seen) or 'none'}")
    return np.concatenate(prices)


def _some(symbols: Iterable[str]) -> str:
    names = list(map(repr, symbols))
    return ", ".join(names[:5] + ["..."] * (len(names) > 5))
