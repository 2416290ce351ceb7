"""The engine's output: one signal, or a batch of them as objects or an Arrow table."""

import functools
import struct
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

Reason = Literal["call", "warming_up", "no_skill", "low_confidence", "below_cost", "stale"]
REASONS: tuple[Reason, ...] = get_args(Reason)
CALL, WARMING_UP, NO_SKILL, LOW_CONFIDENCE, BELOW_COST, STALE = range(len(REASONS))

Time = Annotated[str, "<i8"]  # held as nanoseconds since the epoch
Number = Annotated[float, "<f8"]
Opinion = Annotated[float | None, "<f8"]  # held as NaN where the model abstains


class Signal(msgspec.Struct, frozen=True, gc=False):
    """A forecast of a symbol's tracked price, one `horizon` after step `seq`."""

    # Each annotation also says how a record holds the field. Text is held as its place in a list.
    symbol: Annotated[str, "<i4"]
    seq: Annotated[int, "<i8"]
    ts: Time
    price: Number
    horizon: Annotated[int | str, "<i2"]
    p_up: Number
    p_move: Number
    expected_bps: Number
    direction: Annotated[Literal[-1, 0, 1], "i1"]
    reason: Annotated[Reason, "i1"]
    p_receptors: Opinion
    p_network: Opinion
    p_neighbours: Opinion
    expires: Time


_FIELDS: dict[str, Any] = Signal.__annotations__
COLUMNS = list(_FIELDS)
TIMES = [name for name, kind in _FIELDS.items() if kind is Time]
OPINIONS = [name for name, kind in _FIELDS.items() if kind is Opinion]

# The journal stores these records, so a change to them needs a new format and a migration.
SIGNAL = np.dtype(
    [("slot" if name == "symbol" else name, get_args(kind)[1]) for name, kind in _FIELDS.items()]
)
RECORD = struct.Struct("<" + "".join(SIGNAL[index].char.replace("l", "q") for index in range(len(COLUMNS))))

_MANY = 128  # from here on it pays to make signals a column at a time


class SignalBatch(NamedTuple):
    """Signals in step order, and each step's in the order of the horizons."""

    symbols: Sequence[str]  # by slot
    horizons: Sequence[int | str]
    rows: NDArray[Any]  # SIGNAL

    def signals(self) -> list[Signal]:
        if len(self.rows) < _MANY:
            records = RECORD.iter_unpack(self.rows.tobytes())
            return [make_signal(self.symbols, self.horizons, record) for record in records]
        return list(map(Signal, *map(self._column, COLUMNS)))

    def table(self, coded: bool = False) -> "pa.Table":
        """With `coded`, the columns of text are dictionary arrays."""
        import pyarrow as pa

        from stream_connectors.files.arrays import text_array, to_arrow

        spell = pa.DictionaryArray.from_arrays if coded else lambda codes, words: words.take(codes)
        columns = []
        for name in COLUMNS:
            held, words = self._held(name)
            if words is None:
                column = to_arrow(held, ~np.isnan(held) if name in OPINIONS else None)
            elif words and isinstance(words[0], int):
                column = to_arrow(np.array(words)[held])
            else:
                column = spell(to_arrow(held), text_array(words))
            columns.append(column.view(pa.timestamp("ns", "UTC")) if name in TIMES else column)
        return pa.Table.from_arrays(columns, COLUMNS)

    def _held(self, name: str) -> tuple[NDArray[Any], Sequence[Any] | None]:
        """A column as it is held, and the list that it points into, if it does."""
        words: dict[str, Sequence[Any]] = {
            "symbol": self.symbols,
            "horizon": self.horizons,
            "reason": REASONS,
        }
        return np.ascontiguousarray(self.rows["slot" if name == "symbol" else name]), words.get(name)

    def _column(self, name: str) -> Any:
        from stream_connectors.files.outputs import iso_times

        held, words = self._held(name)
        if name in TIMES:
            return iso_times(held).to_pylist()
        if name in OPINIONS:
            return np.where(np.isnan(held), None, held).tolist()  # type: ignore[call-overload]
        return held.tolist() if words is None else map(words.__getitem__, held.tolist())


def make_signal(symbols: Sequence[str], horizons: Sequence[int | str], record: tuple[Any, ...]) -> Signal:
    """One signal from the values of its record. It is spelt out, as every `update` comes through here."""
    slot, seq, ts, price, horizon, p_up, p_move, bps, direction, reason, first, second, third, expires = (
        record
    )
    return Signal(
        symbols[slot],
        seq,
        iso_time(ts),
        price,
        horizons[horizon],
        p_up,
        p_move,
        bps,
        direction,
        REASONS[reason],
        first if first == first else None,
        second if second == second else None,
        third if third == third else None,
        iso_time(expires),
    )


def iso_time(ns: int) -> str:
    """ISO 8601 in UTC, with six decimals, or nine where the time has them."""
    second, fraction = divmod(ns, 10**9)
    digits = str(fraction + 10**9)  # the leading 1 keeps the zeros, sooner than a format would
    return f"{_iso_second(second)}.{digits[1:] if fraction % 1000 else digits[1:7]}Z"


@functools.lru_cache(maxsize=64)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
