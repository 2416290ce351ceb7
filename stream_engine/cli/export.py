"""`export`: what a live engine has recorded, as a file."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_engine.cli.record import DEFAULT_FOLDER, StateDir, reading_record

log = logging.getLogger(__name__)


class What(StrEnum):
    ticks = "ticks"
    signals = "signals"


def export(
    what: Annotated[What, Argument(metavar="ticks|signals")],
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .csv, .jsonl or .parquet.")],
    state: StateDir = DEFAULT_FOLDER,
) -> None:
    """Write the ticks or the signals in a live engine's journal to a file.

    The engine may be running. The journal holds the latest that fit under its cap.

    \b
    Examples:
      stream-engine export signals --out signals.parquet
      stream-engine export ticks --state /var/lib/stream-engine --out ticks.csv
    """
    from stream_connectors.files.writing import write_ticks
    from stream_engine.records.signal_files import signal_file

    with reading_record(state) as record:
        if what is What.ticks:
            write_ticks(record.ticks(), out, record.features)
        else:
            with signal_file(out, record.horizons) as write:
                for signals in record.signals():
                    write(signals)
        log.info("Wrote the %s to %s%s.", what, out, "; older ones have left the journal" * record.trimmed)
