"""DataFrames into batches of ticks, and files into DataFrames."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import Array, to_arrow, to_numpy
from stream_connectors.files.headers import under_groups
from stream_connectors.files.merging import BATCH_ROWS
from stream_connectors.files.ordering import oldest_first
from stream_connectors.files.reader import PathLike, TickReader
from stream_connectors.files.tables import SAMPLE_ROWS, Table, first_cell, plain
from stream_connectors.files.tally import Tally, check_options, renamed
from stream_connectors.files.wide import read_table
from stream_connectors.files.writing import in_field_order, tick_columns
from stream_connectors.meaning.columns import Layout, decide_layout
from stream_connectors.meaning.layouts import has_price, meanings_of
from stream_connectors.ticks import NO_ID, TickBatch
from stream_connectors.times.values import NO_TIME, find_zone
from stream_connectors.validation import symbol_name

UNNAMED = "unnamed"


def read_ticks(
    path: PathLike | Sequence[PathLike],
    *,
    symbol: str | None = None,
    tz: str = "UTC",
    columns: str | Sequence[str] | None = None,
    fields: Mapping[str, object] | None = None,
    features: Sequence[str] = (),
    candle_time: str | None = None,
) -> pd.DataFrame:
    """A file's ticks, with a column for each tick field. Bad rows are logged, and counted in `attrs`."""
    reader = TickReader(
        path, symbol=symbol, tz=tz, columns=columns, fields=fields, features=features, candle_time=candle_time
    )
    frame = reader.in_order(lambda: _gathered(reader))
    frame.attrs.update(skipped=reader.skipped, ignored=reader.ignored)
    return frame


def _gathered(reader: TickReader) -> pd.DataFrame:
    kept: dict[str, Array] = {}
    symbols, sides, count, room = [], [], 0, 0
    for batch in reader:
        start, count, columns = count, count + len(batch.rows), tick_columns(batch, reader.features)
        symbols.append(_spelled(batch.symbols, columns.pop("symbol")))
        sides.append(_spelled(["sell", None, "buy"], columns.pop("side") + 1))
        if count > room:  # room for the whole file, as far as can be told; spare room is never touched
            room = max(2 * start, int(1.2 * count / max(reader.progress, 0.001)))
            kept = {field: _moved(values[:start], room) for field, values in kept.items()}
        for field in columns.keys() | kept.keys() | set(reader.features):
            absent = NO_TIME if field in ("ts", "id", "close_ts") else np.nan
            if field not in kept:
                kept[field] = _moved(np.full(start, absent), room)
            kept[field][start:count] = columns.get(field, absent)
    table: dict[str, Any] = {field: values[:count] for field, values in kept.items()}
    for field in table.keys() & {"ts", "close_ts"}:
        table[field] = pd.DatetimeIndex(table[field], dtype="datetime64[ns, UTC]", copy=False)
    table["id"] = pd.arrays.IntegerArray(table["id"], table["id"] == NO_ID)
    table["symbol"], table["side"] = (pa.chunked_array(parts).to_pandas() for parts in (symbols, sides))
    return pd.DataFrame({field: table[field] for field in in_field_order(table, reader.features)}, copy=False)


def _moved(values: Array, room: int) -> Array:
    larger = np.empty(room, values.dtype)
    larger[: len(values)] = values
    return larger


def _spelled(words: Sequence[str | None], codes: Array) -> pa.Array:
    codes = np.ascontiguousarray(codes)
    if codes.min() == codes.max():
        return pa.repeat(pa.scalar(words[codes[0]], pa.large_string()), len(codes))
    return pa.array(words, pa.large_string()).take(to_arrow(codes))


def frame_batches(
    frame: pd.DataFrame,
    symbol: str | None = None,
    tz: str = "UTC",
    *,
    features: Sequence[str] = (),
    candle_time: str | None = None,
    interleave: bool = False,
    tally: Tally | None = None,
) -> Iterator[TickBatch]:
    """A DataFrame's ticks, its columns and index read as a file's are. `tally` gets the counts."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"ticks must be a DataFrame, not {type(frame).__name__}; read_ticks makes one of a file"
        )
    zone, symbol = find_zone(tz), None if symbol is None else symbol_name(symbol)
    features, tally = check_options(features, candle_time), tally or Tally("the table", "row")
    if len(frame) == 0:
        return
    columns = _Columns(frame)
    table = Table(
        columns.names,
        lambda: [first_cell(columns[column]) for column in range(len(columns.names))],
        cache(lambda column: plain(columns[column][:SAMPLE_ROWS])),
        lambda column: (plain(columns[column][start : start + BATCH_ROWS]) for start in starts),
        columns.symbols,
        is_frame=True,
    )
    starts = range(0, len(frame), BATCH_ROWS)
    try:
        layout = decide_layout(table, None, zone, features, candle_time)
    except pa.ArrowException as error:
        raise InputError(f"the table cannot be read: {error}") from None
    for place in set(range(len(features))) - layout.features_found:
        raise InputError(f"the table has no column {quoted(features[place])}, which `features` names")
    tally.is_table, tally.bare_closes = True, layout.bare_closes
    parts = ({c: columns[c][start : start + BATCH_ROWS] for c in layout.used} for start in starts)
    read = partial(read_table, layout=layout, symbol=symbol or UNNAMED)
    batches = tally.batches(map(read, parts), 0)
    yield from oldest_first(
        renamed(batches, symbol, symbol) if symbol else batches,
        tally,
        candle_time=candle_time,
        interleave=interleave,
        look_first=False,
        in_memory=len(starts) > 1 and (bool(candle_time) or not _runs_forward(columns, layout)),
    )


def _runs_forward(columns: Mapping[int, Any], layout: Layout) -> bool:
    """Whether a quick look shows that the ticks can be given before all have been read."""
    (column, *others) = layout.timing.forms if layout.timing else (0, 0)
    if (
        others
        or layout.closing
        or not pa.types.is_timestamp(columns[column].type)
        or not columns[column].type.tz
    ):
        return False
    times = to_numpy(plain(columns[column]), np.int64)
    return bool((times[1:] >= times[:-1]).all())


def _as_text(value: object) -> str:
    """A side of the book becomes JSON, as a CSV file would have it."""
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps(value, default=lambda it: it.tolist() if hasattr(it, "tolist") else str(it))
    return str(value)


class _Columns(dict[int, Any]):
    """A frame's columns and then its index, each turned into Arrow when it is first asked for."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame = frame.copy(deep=False)
        frame.attrs = {}  # or else they are copied into each column
        self._series = [series for _, series in frame.items()]
        headings = map(frame.columns.get_level_values, range(frame.columns.nlevels))
        levels = [list(map(str, heading.tolist())) for heading in headings]
        main = next((names for names in levels if has_price(meanings_of(names))), levels[0])
        others = [names for names in levels if names is not main]
        self.names = under_groups(main, others[0]) if others else main
        # As yfinance has them: fields on one level, tickers on the other.
        tickers = others[0] if others and self.names == main else []
        self.symbols = dict(enumerate(map(symbol_name, tickers)))
        self._levels = [
            level
            for level, name in enumerate(frame.index.names)
            if name is not None or frame.index.get_level_values(level).dtype.kind not in "iu"
        ]
        self.names += [str(frame.index.names[level] or "") for level in self._levels]

    def __missing__(self, column: int) -> Any:
        frame = self._frame
        level = column - frame.shape[1]
        values: Any = self._series[column] if level < 0 else frame.index.get_level_values(self._levels[level])
        dtype = values.dtype
        if dtype == np.float64:  # the commonest, and quickest by its buffer; NaN stays NaN
            return self.setdefault(column, to_arrow(values.values))
        if isinstance(dtype, pd.DatetimeTZDtype) and (counts := values.array.asi8).min() != NO_TIME:
            return self.setdefault(column, to_arrow(counts, kind=pa.timestamp(dtype.unit, dtype.tz)))
        if isinstance(dtype, pd.PeriodDtype):
            values = pd.PeriodIndex(values).to_timestamp()
        elif hasattr(array := values.array, "__arrow_array__"):
            return self.setdefault(column, pa.array(array))
        elif values.dtype == object and pd.api.types.infer_dtype(values) != "string":
            values = (
                pd.Series(values).map(_as_text, na_action="ignore").where(pd.notna(pd.Series(values)), None)
            )
        try:
            self[column] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read column {self.names[column]!r}: {error}") from None
        return self[column]
