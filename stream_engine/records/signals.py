"""The engine's output: one signal, or a batch of them as objects or as a table."""

import itertools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_engine.records.iso_times import iso_times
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


class SignalBatch(NamedTuple):
    """Signals in step order, and each step's in the order of the horizons."""

    symbols: Sequence[str]  # by slot
    horizons: Sequence[int | str]
    rows: NDArray[Any]  # SIGNAL
    trades: NDArray[Any] = NO_TRADES  # those that the backtest finished at the same ticks, in order

    def signals(self) -> list[Signal]:
        stored = self.rows.tobytes()
        times = zip(*(iso_times(self.rows[name]) for name in TIMES), strict=True)
        lists = itertools.repeat(self.symbols), itertools.repeat(self.horizons)
        return list(map(make_signal, *lists, RECORD.iter_unpack(stored), times))

    def table(self, coded: bool = False) -> "pa.Table":
        """With `coded`, the columns of text are dictionary arrays."""
        import pyarrow as pa

        from stream_connectors.files.arrays import to_arrow

        columns = []
        for name, column in _columns([self], coded).items():
            if isinstance(column, np.ndarray):
                column = to_arrow(column, ~np.isnan(column) if name in OPINIONS else None)
            columns.append(column.view(pa.timestamp("ns", "UTC")) if name in TIMES else column)
        return pa.Table.from_arrays(columns, COLUMNS)


def signal_frame(batches: Sequence[SignalBatch]) -> "pd.DataFrame":
    """Of one engine's batches, in order. There must be one at least."""
    import pandas as pd

    columns = _columns(batches, coded=False)
    for name, column in columns.items():
        if name in TIMES:
            columns[name] = pd.DatetimeIndex(column, dtype="datetime64[ns, UTC]", copy=False)
        elif not isinstance(column, np.ndarray):
            columns[name] = column.to_pandas().array
    return pd.DataFrame(columns, copy=False)


def _columns(batches: Sequence[SignalBatch], coded: bool) -> dict[str, Any]:
    """Numbers as NumPy arrays, and text as Arrow arrays."""
    import pyarrow as pa

    from stream_connectors.files.arrays import text_array, to_arrow

    count, done = sum(len(batch.rows) for batch in batches), 0
    columns: dict[str, Any] = {name: np.empty(count, SIGNAL[index]) for index, name in enumerate(COLUMNS)}
    for batch in batches:
        for start in range(0, len(batch.rows), _TILE):
            rows = batch.rows[start : start + _TILE]
            for column, field in zip(columns.values(), SIGNAL.names or (), strict=True):
                column[done : done + len(rows)] = rows[field]
            done += len(rows)
    lists: dict[str, Sequence[Any]] = {
        "symbol": batches[-1].symbols,
        "horizon": batches[-1].horizons,
        "reason": REASONS,
    }
    for name, words in lists.items():
        if words and isinstance(words[0], int):
            columns[name] = np.take(words, columns[name])
        else:
            codes, text = to_arrow(columns[name]), text_array(words)
            columns[name] = pa.DictionaryArray.from_arrays(codes, text) if coded else text.take(codes)
    return columns


def make_signal(
    symbols: Sequence[str], horizons: Sequence[int | str], record: tuple[Any, ...], times: Sequence[str]
) -> Signal:
    """From the values of its record, and its times as text. It is spelt out for speed."""
    slot, seq, _, price, horizon, p_up, p_move, bps, direction, reason, first, second, third, _ = record
    return Signal(
        symbols[slot],
        seq,
        times[0],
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
        times[1],
    )
