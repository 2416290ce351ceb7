"""The engine's output: one signal, or a batch of them as objects or as a table."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_engine.compiled.kernel import Array, bind, brief_kernel, inline
from stream_engine.compiled.objects import AnySequence, item_of
from stream_engine.compiled.pinning import pin
from stream_engine.records.iso_times import LONGEST_TIME, spell_time
from stream_engine.records.trades import NO_TRADES

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_TILE = 4096  # records, which stay in cache while one field after another is read

Reason = Literal["call", "warming_up", "no_skill", "low_confidence", "below_cost", "stale"]
REASONS: tuple[Reason, ...] = get_args(Reason)
CALL, WARMING_UP, NO_SKILL, LOW_CONFIDENCE, BELOW_COST, STALE = range(len(REASONS))

Time = Annotated[str, "<i8"]  # held as nanoseconds since the epoch
Number = Annotated[float, "<f8"]
Opinion = Annotated[float | None, "<f8"]  # held as NaN where the model abstains
Words = Sequence[Any]  # what a record holds places in
Values = tuple[Any, ...]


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


class SignalBatch(NamedTuple):
    """Signals in step order, and each step's in the order of the horizons."""

    symbols: Sequence[str]  # by slot
    horizons: Sequence[int | str]
    rows: NDArray[Any]  # SIGNAL
    trades: NDArray[Any] = NO_TRADES  # those that the backtest finished at the same ticks, in order

    def signals(self) -> list[Signal]:
        rows = self.rows.view(f"V{SIGNAL.itemsize}").copy().view(SIGNAL)  # the kernel is bound to one layout
        return first_signals(self.symbols, self.horizons, pin(printed(rows)), len(rows))

    def table(self, coded: bool = False) -> "pa.Table":
        """With `coded`, the columns of text are dictionary arrays."""
        import pyarrow as pa

        from stream_connectors.files.arrays import to_arrow

        columns = []
        for name, column in _columns([self], len(self.rows), coded).items():
            if isinstance(column, np.ndarray):
                column = to_arrow(column, ~np.isnan(column) if name in OPINIONS else None)
            columns.append(column.view(pa.timestamp("ns", "UTC")) if name in TIMES else column)
        return pa.Table.from_arrays(columns, COLUMNS)


def signal_frame(batches: Iterable[SignalBatch], most: int) -> "pd.DataFrame":
    """Of one engine's batches, in order. There is one at least, and they have at `most` so many signals."""
    import pandas as pd

    columns = _columns(batches, most, coded=False)
    for name, column in columns.items():
        if name in TIMES:
            columns[name] = pd.DatetimeIndex(column, dtype="datetime64[ns, UTC]", copy=False)
        elif not isinstance(column, np.ndarray):
            columns[name] = column.to_pandas().array
    return pd.DataFrame(columns, copy=False)


def _columns(batches: Iterable[SignalBatch], most: int, coded: bool) -> dict[str, Any]:
    """Numbers as NumPy arrays, and text as Arrow arrays."""
    import pyarrow as pa

    from stream_connectors.files.arrays import pooled, text_array, to_arrow

    columns: dict[str, Any] = {name: pooled(most, SIGNAL[index]) for index, name in enumerate(COLUMNS)}
    done = 0
    for batch in batches:
        for start in range(0, len(batch.rows), _TILE):
            rows = batch.rows[start : start + _TILE]
            for column, field in zip(columns.values(), SIGNAL.names or (), strict=True):
                column[done : done + len(rows)] = rows[field]
            done += len(rows)
    for name, column in columns.items():
        columns[name] = column[:done] if 2 * done >= most else column[:done].copy()
    lists: dict[str, Sequence[Any]] = {"symbol": batch.symbols, "horizon": batch.horizons, "reason": REASONS}
    for name, words in lists.items():
        if words and isinstance(words[0], int):
            columns[name] = np.take(words, columns[name])
        else:
            codes, text = to_arrow(columns[name]), text_array(words)
            columns[name] = pa.DictionaryArray.from_arrays(codes, text) if coded else text.take(codes)
    return columns


class Printed(NamedTuple):
    """Records, and room for one's times as text."""

    rows: Array
    letters: Array


def printed(rows: Array) -> Printed:
    return Printed(rows, np.zeros((len(TIMES), LONGEST_TIME), np.uint8))


@inline
def values_of(source: Printed, index: int, reasons: Words, horizons: Words, symbols: Words) -> Values:
    """A `Signal`'s fields. Numba turns these into Python's objects sooner than NumPy or struct would."""
    row = source.rows[index]
    ts, expires = spell_time(row.ts, source.letters[0]), spell_time(row.expires, source.letters[1])
    step = item_of(symbols, row.slot), row.seq, ts, row.price, item_of(horizons, row.horizon)
    forecast = row.p_up, row.p_move, row.expected_bps, row.direction, item_of(reasons, row.reason)
    return (
        *step,
        *forecast,
        _given(row.p_receptors),
        _given(row.p_network),
        _given(row.p_neighbours),
        expires,
    )


@inline
def _given(opinion: float) -> float | None:
    return None if np.isnan(opinion) else opinion


@brief_kernel
def _read_row(source: Printed, index: int, reasons: Words, horizons: Words, symbols: Words) -> Values:
    return values_of(source, index, reasons, horizons, symbols)


@functools.cache
def _row_reader() -> Callable[..., Values]:
    return bind(_read_row, pin(printed(np.zeros(2, SIGNAL))), 0, *[AnySequence()] * 3)


def first_signals(
    symbols: Sequence[str], horizons: Sequence[int | str], source: Printed, count: int
) -> list[Signal]:
    """`source` must be pinned."""
    read = _row_reader()
    return [Signal(*read(source, index, REASONS, horizons, symbols)) for index in range(count)]
