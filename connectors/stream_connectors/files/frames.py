"""DataFrames into batches of ticks, and files into DataFrames."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import Array, to_arrow
from stream_connectors.files.columnar import first_cell
from stream_connectors.files.headers import under_groups
from stream_connectors.files.ordering import BATCH_ROWS, oldest_first
from stream_connectors.files.reader import PathLike, TickReader
from stream_connectors.files.tables import SAMPLE_ROWS, Table, plain
from stream_connectors.files.tally import Tally, renamed
from stream_connectors.meaning.columns import decide_layout
from stream_connectors.meaning.names import has_price, meanings_of
from stream_connectors.meaning.wide import read_table
from stream_connectors.ticks import FIELDS, NO_ID, NUMBERS, TICK, TickBatch, symbol_name
from stream_connectors.times.values import find_zone

UNNAMED = "unnamed"


def read_ticks(
    path: PathLike | Sequence[PathLike],
    *,
    symbol: str | None = None,
    tz: str = "UTC",
    columns: str | Sequence[str] | None = None,
    fields: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """A file's ticks, with a column for each tick field. Bad rows are logged, and counted in `attrs`."""
    reader = TickReader(path, symbol=symbol, tz=tz, columns=columns, fields=fields)
    numbers = {field: np.empty(0, TICK[field]) for field in ("ts", "id", *NUMBERS)}
    symbols, sides, count = [], [], 0
    for batch in reader:
        rows, start = batch.rows, count
        count += len(rows)
        if count > len(
            numbers["ts"]
        ):  # room for the whole file, as far as can be told; spare room is never touched
            room = max(2 * start, int(1.2 * count / max(reader.progress, 0.001)))
            numbers = {field: _moved(values[:start], room) for field, values in numbers.items()}
        for field, values in numbers.items():
            values[start:count] = rows[field]
        symbols.append(_spelled(batch.symbols, rows["symbol"]))
        sides.append(_spelled(["sell", None, "buy"], rows["side"] + 1))
    table: dict[str, Any] = {field: values[:count] for field, values in numbers.items()}
    table["ts"] = pd.DatetimeIndex(table["ts"], dtype="datetime64[ns, UTC]", copy=False)
    table["id"] = pd.arrays.IntegerArray(table["id"], table["id"] == NO_ID)
    table["symbol"], table["side"] = (pa.chunked_array(parts).to_pandas() for parts in (symbols, sides))
    frame = pd.DataFrame({field: table[field] for field in FIELDS}, copy=False)
    frame.attrs.update(skipped=reader.skipped, ignored=reader.ignored)
    return frame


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
    frame: pd.DataFrame, symbol: str | None = None, tz: str = "UTC", *, interleave: bool = False
) -> Iterator[TickBatch]:
    """A DataFrame's ticks, its columns and index read as a file's columns are."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"ticks must be a DataFrame, not {type(frame).__name__}; read_ticks makes one of a file"
        )
    zone, symbol = find_zone(tz), None if symbol is None else symbol_name(symbol)
    if len(frame) == 0:
        return
    columns = _Columns(frame)
    table = Table(
        columns.names,
        lambda: [first_cell(columns[column]) for column in range(len(columns.names))],
        lambda column: plain(columns[column][:SAMPLE_ROWS]),
        lambda column: (plain(columns[column][start : start + BATCH_ROWS]) for start in starts),
        columns.symbols,
        is_frame=True,
    )
    starts = range(0, len(frame), BATCH_ROWS)
    try:
        layout = decide_layout(table, None, zone)
    except pa.ArrowException as error:
        raise InputError(f"the table cannot be read: {error}") from None
    blocks = (
        read_table(
            {c: columns[c][start : start + BATCH_ROWS] for c in layout.used}, layout, symbol or UNNAMED
        )
        for start in starts
    )
    batches = Tally("the table", "row").batches(blocks, 0)
    yield from oldest_first(renamed(batches, symbol, symbol) if symbol else batches, interleave)


class _Columns(dict[int, Any]):
    """A frame's columns and then its index, each turned into Arrow when it is first asked for."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self._series = frame, [series for _, series in frame.items()]
        levels = [
            list(map(str, frame.columns.get_level_values(level))) for level in range(frame.columns.nlevels)
        ]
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
        if values.dtype == np.float64:  # the commonest, and quickest by its buffer; NaN stays NaN
            return self.setdefault(column, to_arrow(values.to_numpy()))
        if isinstance(values.dtype, pd.PeriodDtype):
            values = pd.PeriodIndex(values).to_timestamp()
        elif values.dtype == object and pd.api.types.infer_dtype(values) != "string":
            values = pd.Series(values).map(str, na_action="ignore").where(pd.notna(pd.Series(values)), None)
        try:
            self[column] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, UnicodeError) as error:
            raise InputError(f"cannot read column {self.names[column]!r}: {error}") from None
        return self[column]
