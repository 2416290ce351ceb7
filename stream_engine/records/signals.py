"""The engine's output: one signal, or a batch of them as objects or an Arrow table."""

import functools
import struct
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.records.steps import REASONS, STEP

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

_OPINIONS = ["p_receptors", "p_network", "p_neighbours"]
_PUBLISHED = [
    "slot",
    "seq",
    "ts",
    "price",
    *_OPINIONS,
    "p_up",
    "p_move",
    "expected_bps",
    "direction",
    "reason",
]


def _reader() -> struct.Struct:
    """Reads those fields of a step's bytes, and skips the rest, sooner than NumPy would."""
    fields: Any = STEP.fields
    form, place = "=", 0
    for name in _PUBLISHED:
        kind, offset = STEP[name], fields[name][1]
        form += f"{offset - place}x{kind.char.replace('l', 'q')}"
        place = offset + kind.itemsize
    return struct.Struct(f"{form}{STEP.itemsize - place}x")


PUBLISHED = _reader()


class SignalBatch(NamedTuple):
    """Signals in step order."""

    symbols: Sequence[str]  # by slot; the engine only ever appends to it
    horizon: int
    rows: Array  # STEP

    def signals(self) -> list[Signal]:
        published = PUBLISHED.iter_unpack(self.rows.tobytes())
        return [make_signal(self.symbols, self.horizon, fields) for fields in published]

    def table(self, coded: bool = False) -> "pa.Table":
        """With `coded`, the two columns of text are dictionary arrays."""
        import pyarrow as pa

        from stream_connectors.files.arrays import text_array, to_arrow

        fields = {name: np.ascontiguousarray(self.rows[name]) for name in _PUBLISHED}
        columns = {name: to_arrow(fields[name]) for name in _PUBLISHED}
        columns |= {name: to_arrow(fields[name], ~np.isnan(fields[name])) for name in _OPINIONS}
        spell = pa.DictionaryArray.from_arrays if coded else lambda codes, words: words.take(codes)
        columns["symbol"] = spell(columns["slot"], text_array(self.symbols))
        columns["ts"] = columns["ts"].view(pa.timestamp("ns", "UTC"))
        columns["horizon"] = to_arrow(np.full(len(self.rows), self.horizon))
        columns["reason"] = spell(columns["reason"], text_array(REASONS))
        return pa.Table.from_arrays([columns[name] for name in COLUMNS], COLUMNS)


def make_signal(symbols: Sequence[str], horizon: int, published: tuple[Any, ...]) -> Signal:
    slot, seq, ts, price, receptors, network, neighbours, p_up, p_move, bps, direction, reason = published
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
    second, fraction = divmod(ns, 10**9)
    digits = str(fraction + 10**9)  # the leading 1 keeps the zeros, sooner than a format would
    return f"{_iso_second(second)}.{digits[1:] if fraction % 1000 else digits[1:7]}Z"


@functools.lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
