"""`convert`: a file as the engine reads it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_engine.cli import options

if TYPE_CHECKING:
    from stream_connectors.files.reader import TickReader
    from stream_connectors.ticks import TickBatch


def convert(
    files: options.TickFiles,
    out: Annotated[Path | None, Option(help="A .csv, .jsonl or .parquet file to write instead.")] = None,
    symbol: options.Symbol = None,
    tz: options.Zone = "UTC",
    columns: options.Columns = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings with [fields].")] = None,
) -> None:
    """Print a file's ticks as the engine reads them, and say how each column was read.

    \b
    Examples:
      stream-engine convert trades.xlsx --tz America/New_York | head
      stream-engine convert klines.zip --columns ts,_,_,_,price,size --out bars.parquet
    """
    from stream_connectors.files.outputs import refuse_overwriting
    from stream_connectors.files.reader import TickReader
    from stream_connectors.files.writing import write_ticks
    from stream_engine.config.loading import load_table

    refuse_overwriting(out, [*files, config])
    fields = load_table(config, "fields")
    write_ticks(_narrated(TickReader(files, symbol=symbol, tz=tz, columns=columns, fields=fields)), out)


def _narrated(reader: "TickReader") -> Iterator["TickBatch"]:
    ticks = 0
    for batch in reader:
        if not ticks:
            print(*reader.readings, sep="\n", file=sys.stderr)
        ticks += len(batch.rows)
        yield batch
    ignored = f", {reader.ignored:,} other messages ignored" if reader.ignored else ""
    print(f"{ticks:,} ticks, {reader.skipped:,} bad rows skipped{ignored}", file=sys.stderr)
