"""The engine's output: one signal, or a batch of them as objects, an Arrow table or a DataFrame."""

import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from stream_engine.kernel import Array
from stream_engine.steps import REASONS, STEP

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Reason = Literal["call", "warming_up", "no_skill", "low_confidence", "below_cost"]


class Signal(msgspec.Struct, frozen=True, gc=False):
    """A forecast of a symbol's tracked price `horizon` steps after step `seq`."""

    symbol: str
    seq: int
    ts: str
    price: float
    horizon: int
    p_up: float
    p_move: float
    expected_bps: float
    direction: Literal[-1, 0, 1]
    reason: Reason
    p_receptors: float | None
    p_network: float | None
    p_neighbours: float | None


_OPINIONS = ["p_receptors", "p_network", "p_neighbours"]
_PUBLISHED = ["slot", "seq", "ts", "price", "p_up", "p_move", "expected_bps", "direction", "reason"]
PUBLISHED_FIELDS = STEP[_PUBLISHED + _OPINIONS]  # a view of steps under this type hides the rest


class SignalBatch(NamedTuple):
    """Signals in step order."""

    symbols: Sequence[str]  # by slot; the engine only ever appends to it
    horizon: int
    rows: Array  # STEP

    def signals(self) -> list[Signal]:
        return [
            make_signal(self.symbols, self.horizon, row) for row in self.rows.view(PUBLISHED_FIELDS).tolist()
        ]

    def table(self) -> "pa.Table":
        import pyarrow as pa

        rows = self.rows
        columns = {name: np.ascontiguousarray(rows[name]) for name in _PUBLISHED + _OPINIONS}
        columns["symbol"] = pa.array(self.symbols, pa.string()).take(columns["slot"])
        columns["ts"] = pa.array(columns["ts"], pa.timestamp("ns", "UTC"))
        columns["horizon"] = np.full(len(rows), self.horizon)
        columns["reason"] = pa.array(REASONS).take(columns["reason"])
        columns |= {name: pa.array(columns[name], from_pandas=True) for name in _OPINIONS}
        return pa.table({name: columns[name] for name in Signal.__struct_fields__})

    def frame(self) -> "pd.DataFrame":
        frame: pd.DataFrame = self.table().to_pandas()
        return frame


def make_signal(symbols: Sequence[str], horizon: int, published: tuple[Any, ...]) -> Signal:
    slot, seq, ts, price, p_up, p_move, bps, direction, reason, receptors, network, neighbours = published
    return Signal(
        symbols[slot],
        seq,
        iso_time(ts),
        price,
        horizon,
        p_up,
        p_move,
        bps,
        direction,
        REASONS[reason],  # type: ignore[arg-type]
        receptors if receptors == receptors else None,
        network if network == network else None,
        neighbours if neighbours == neighbours else None,
    )


def iso_time(ns: int) -> str:
    """ISO 8601 in UTC, with six decimals, or nine where the time has them."""
    minute, rest = divmod(ns, 60 * 10**9)
    digits = f"{rest:011d}"
    return f"{_iso_minute(minute)}{digits[:2]}.{digits[2:] if rest % 1000 else digits[2:8]}Z"


@functools.lru_cache(maxsize=1024)
def _iso_minute(minute: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:", time.gmtime(minute * 60))
