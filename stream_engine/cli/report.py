"""`report`: the page of a live engine's record."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from stream_engine.cli.record import DEFAULT_FOLDER, StateDir, reading_record

log = logging.getLogger(__name__)


def report(
    out: Annotated[Path, Option(metavar="FILE.html", help="A page of charts; works offline.")],
    state: StateDir = DEFAULT_FOLDER,
) -> None:
    """Write the report of a live engine's record. The engine may be running.

    Verdicts and figures cover all that the engine has seen. Prices and trades cover what its journal holds.

    \b
    Examples:
      stream-engine report --out live.html
      stream-engine report --state /var/lib/stream-engine --out live.html
    """
    from stream_engine.report.live import report_on_record
    from stream_engine.report.writing import report_file

    with report_file(out) as page, reading_record(state) as record:
        report_on_record(page, record, state)
    log.info("Wrote the report to %s.", out)
