"""One symbol's tracked prices, exactly as the engine would step through them."""

from collections.abc import Iterable

import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config import Config
from stream_engine.engine.chain import PIECE, Worker
from stream_engine.market.bars import Bars
from stream_engine.market.order import Order
from stream_engine.records.steps import Sizes


def tracked_prices(batches: Iterable[TickBatch], bar: str = "tick", only: str | None = None) -> Array:
    """The prices of the symbol `only`, or of the one symbol that there is."""
    config = Config.build({"bar": bar})
    stages = Order(config), Bars(config)
    for stage in stages:
        stage.reserve(1)
        stage.state.basket[0] = 0
    worker = Worker(stages, Sizes())
    seen: dict[str, None] = {}
    prices = [np.empty(0)]
    for symbols, ticks, candles, *_ in batches:
        seen |= dict.fromkeys(symbols[index] for index in np.unique(ticks["symbol"]))
        if only is None and len(seen) > 1:
            raise InputError(f"the ticks are of several symbols ({_some(seen)}); choose one with --only")
        wanted = np.flatnonzero(np.array([only in (None, symbol) for symbol in symbols])[ticks["symbol"]])
        batch = TickBatch(symbols, np.ascontiguousarray(ticks), candles)
        for start in range(0, len(wanted), PIECE):
            worker.load(batch, np.zeros(len(symbols), np.int64), wanted[start : start + PIECE])
            worker.run()
            prices.append(worker.piece.steps["price"][: worker.piece.counts["steps"][0]].copy())
    if only is not None and only not in seen:
        raise InputError(f"there is no tick of {only!r}; the symbols are {_some(seen) or 'none'}")
    return np.concatenate(prices)


def _some(symbols: Iterable[str]) -> str:
    names = list(map(repr, symbols))
    return ", ".join(names[:5] + ["..."] * (len(names) > 5))
