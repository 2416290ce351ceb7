"""`convert`: a file as the engine reads it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_engine.cli import options
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.reader_options import FullReaderOptions

if TYPE_CHECKING:
    from stream_connectors.files.reader import TickReader
    from stream_connectors.ticks import TickBatch


@with_option_groups
def convert(
    files: options.TickFiles,
    out: Annotated[Path | None, Option(help="A .csv, .jsonl or .parquet file to write instead.")] = None,
    *,
    reading: FullReaderOptions,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings with [fields].")] = None,
) -> None:
    """Print a file's ticks as the engine reads them, and say how each column was read.

    \b
    Examples:
      stream-engine convert trades.xlsx --tz America/New_York | head
      stream-engine convert klines.zip --columns ts,_,_,_,price,size --out bars.parquet
    """
    from stream_connectors.files.outputs import refuse_overwriting
    from stream_connectors.files.writing import write_ticks

    refuse_overwriting(out, [*files, config])
    reader = reading.open(files, config)
    reader.in_order(lambda: write_ticks(_narrated(reader), out, reader.features), out)
    counts = {"other rows and messages ignored": reader.ignored, "repeats dropped": reader.repeats}
    others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    print(f"{reader.given:,} ticks, {reader.skipped:,} bad rows skipped{others}", file=sys.stderr)


def _narrated(reader: "TickReader") -> Iterator["TickBatch"]:
    for number, batch in enumerate(reader):
        if not number:
            print(*reader.readings, sep="\n", file=sys.stderr)
        yield batch
