"""Writes signals, or the backtest's trades, to a .csv, .jsonl or .parquet file as they come."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from stream_connectors.files.outputs import replacing
from stream_engine.records.signals import OPINIONS, SIGNAL, TIMES, SignalBatch
from stream_engine.records.table_files import table_file
from stream_engine.records.trades import NO_TRADES, trade_table

Write = Callable[[SignalBatch], object]
Horizons = Sequence[int | str]


@contextmanager
def signal_file(path: Path, horizons: Horizons) -> Iterator[Write]:
    """A function that takes batches of any size. A file that exists is replaced only if all goes well."""
    if path.suffix.lower() == ".jsonl":  # each line is the message that `run` publishes
        with replacing(path) as file:
            yield lambda signals: file.write(msgspec.json.Encoder().encode_lines(signals.signals()))
        return
    columns = SignalBatch([], horizons, np.zeros(0, SIGNAL)).table(coded=True).schema
    with table_file(
        path,
        pa.schema(column.with_nullable(column.name in OPINIONS) for column in columns),
        # Forecasts neither repeat nor compress, and trying takes four times as long.
        use_dictionary=["symbol", "horizon", "direction", "reason"],
        compression=dict.fromkeys(["seq", *TIMES, "price"], "snappy"),
        write_statistics=["seq", "ts"],
    ) as write:
        yield lambda signals: write(signals.table(coded=True))


@contextmanager
def trade_file(path: Path, horizons: Horizons) -> Iterator[Write]:
    """Like `signal_file`, for the trades that come with each batch."""
    with table_file(path, trade_table([], horizons, NO_TRADES).schema) as write:
        yield lambda batch: len(batch.trades) and write(trade_table(batch.symbols, horizons, batch.trades))
