"""`stream-engine replay`: tick files through the engine."""

import logging
import os
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stream_connectors.errors import InputError
from stream_connectors.output import refuse_overwriting, replacing
from stream_engine.cli import options

if TYPE_CHECKING:
    from stream_connectors.files import TickReader
    from stream_connectors.ticks import TickBatch
    from stream_engine.engine import Engine
    from stream_engine.signals import SignalBatch

log = logging.getLogger(__name__)

MOST_THREADS = 8
SECONDS_BETWEEN_LINES = 5  # of progress, where there is no terminal


def replay(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tick files; - is standard input.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Signals, as .csv, .jsonl or .parquet.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scorecard as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="A page of charts; works offline.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="Leave what is learned there for run.")] = None,
    config: options.ConfigFile = None,
    bar: options.Bar = None,
    horizon: options.Horizon = None,
    cost_bps: options.CostBps = None,
    basket: options.Basket = None,
    symbol: options.Symbol = None,
    tz: options.Zone = "UTC",
    columns: options.Columns = None,
) -> None:
    """Run tick files through the engine, and print each symbol's scorecard.

    Several files are merged by time. The signals are those that a live engine would give.

    \b
    Examples:
      stream-engine replay trades.csv --cost-bps 2 --report report.html
      stream-engine replay a.csv.gz b.parquet --bar 1m --horizon 5 --out signals.parquet
      stream-engine replay history.csv --state .stream-engine
    """
    from stream_connectors.files import TickReader
    from stream_engine.config.loading import load_table
    from stream_engine.engine import Engine

    settings = options.engine_config(config, bar, horizon, cost_bps, basket)
    for output in out, report:
        refuse_overwriting(output, [*files, config])
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a web page; end the name {report} in .html")
    fields = load_table(config, "fields") or None
    reader = TickReader(
        files, symbol=symbol, tz=tz, columns=columns, fields=fields, interleave=bool(settings.baskets)
    )

    with ExitStack() as outputs:  # all are opened first, so that a bad name wastes no replay
        page = outputs.enter_context(replacing(report)) if report else None
        with ExitStack() as signal_output:
            write: Callable[[SignalBatch], object] = id
            if out:
                from stream_engine.signal_files import signal_file

                write = signal_output.enter_context(signal_file(out))
            engine = Engine(settings)
            if page:
                from stream_engine.report.history import History
                from stream_engine.report.page import render_report

                history = History(engine)
            _replay(reader, engine, history.process if page else engine.process, write)
        cards = engine.scorecard()
        if page:
            page.write_text(render_report(history, cards, [file.name for file in files]), encoding="utf-8")

    if as_json:
        import json

        print(json.dumps(cards, indent=2, allow_nan=False))
    else:
        from stream_engine.evaluation.terminal import print_scorecard

        print_scorecard(cards)


def _replay(
    reader: "TickReader",
    engine: "Engine",
    process: "Callable[[TickBatch], SignalBatch]",
    write: "Callable[[SignalBatch], object]",
) -> None:
    from stream_engine.replay import stream

    def process_all(ticks: "TickBatch") -> "SignalBatch":
        signals = process(ticks)
        if engine.refused:  # a file can be replayed again, so nothing need be dropped
            limit = engine.config.max_symbols
            raise InputError(f"there are more than {limit:,} symbols; raise max_symbols in a --config file")
        return signals

    engine.threads = min(os.cpu_count() or 1, MOST_THREADS)
    duplicates_before = engine.duplicates
    with closing(_with_progress(reader)) as batches:
        stream(batches, process_all, write)
    if duplicates := engine.duplicates - duplicates_before:
        log.warning("Dropped %s trades that repeat an id.", f"{duplicates:,}")


def _with_progress(reader: "TickReader") -> "Generator[TickBatch, None, None]":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    console = Console(stderr=True)
    parts = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
    started = last_line = time.monotonic()
    ticks = 0
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("reading", total=1)
        for batch in reader:
            yield batch
            ticks += len(batch.rows)
            progress.update(task, completed=reader.progress, description=f"{ticks:,} ticks")
            if progress.disable and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s ticks, %.0f%%", f"{ticks:,}", 100 * reader.progress)
    others = {"bad rows skipped": reader.skipped, "messages that are not ticks ignored": reader.ignored}
    counts = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    if not ticks:
        raise InputError(
            f"there is no tick to replay{counts}; `stream-engine convert FILE` shows how a file is read"
        )
    log.info("Read %s ticks in %.1f s%s.", f"{ticks:,}", time.monotonic() - started, counts)
