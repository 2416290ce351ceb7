"""The engine's output: one signal, or a batch of them as objects or an Arrow table."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from stream_engine.kernel import Array
from stream_engine.steps import REASONS, STEP

if TYPE_CHECKING:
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


COLUMNS = list(Signal.__struct_fields__)

_MINUTE = 60 * 10**9
_CLOCK_FACES = [f"T{hour:02}:{minute:02}:" for hour in range(24) for minute in range(60)]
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

        from stream_connectors.arrays import text_array, to_arrow

        fields = {name: np.ascontiguousarray(self.rows[name]) for name in _PUBLISHED + _OPINIONS}
        columns = {name: to_arrow(fields[name]) for name in _PUBLISHED}
        columns |= {name: to_arrow(fields[name], ~np.isnan(fields[name])) for name in _OPINIONS}
        columns["symbol"] = text_array(self.symbols).take(columns["slot"])
        columns["ts"] = columns["ts"].view(pa.timestamp("ns", "UTC"))
        columns["horizon"] = to_arrow(np.full(len(self.rows), self.horizon))
        columns["reason"] = text_array(REASONS).take(columns["reason"])
        return pa.Table.from_arrays([columns[name] for name in COLUMNS], COLUMNS)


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
    digits = str(ns % _MINUTE + 10**11)  # the leading 1 keeps the zeros, sooner than a format would
    day, minute = divmod(ns // _MINUTE, len(_CLOCK_FACES))
    return f"{_date(day)}{_CLOCK_FACES[minute]}{digits[1:3]}.{digits[3:] if ns % 1000 else digits[3:9]}Z"


@functools.lru_cache(maxsize=1024)
def _date(day: int) -> str:
    return str(np.datetime64(day, "D"))
