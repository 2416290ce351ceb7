"""`stream-engine replay`: tick files through the engine."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stream_engine.cli import options
from stream_engine.cli.engine_options import EngineOptions
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.reader_options import ReaderOptions


@with_option_groups
def replay(
    files: options.TickFiles,
    out: Annotated[Path | None, Option(metavar="FILE", help="Signals, as .csv, .jsonl or .parquet.")] = None,
    trades: Annotated[Path | None, Option(metavar="FILE", help="The backtest's trades, likewise.")] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="A row for each symbol and horizon, best first.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scorecard as JSON.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="A page of charts; works offline.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="Leave what is learned there for run.")] = None,
    *,
    engine: EngineOptions,
    reading: ReaderOptions,
) -> None:
    """Run tick files through the engine, and print each symbol's scorecard.

    Several files are merged by time. The signals are those that a live engine would give.

    \b
    Examples:
      stream-engine replay trades.csv --cost-bps 2 --report report.html
      stream-engine replay a.csv.gz b.parquet --horizon 1s,10s,60s --basket all --out signals.parquet
      stream-engine replay quotes.csv --latency 200ms --trades trades.csv --scores scores.csv
      stream-engine replay history.csv --state .stream-engine
    """
    from stream_connectors.errors import InputError
    from stream_connectors.files.outputs import refuse_overwriting
    from stream_engine.replay.files import replay_files

    stored = None
    if state:
        from stream_engine.cluster.layout import settings_in

        stored = settings_in(state)
    settings = engine.settings(stored)
    outputs = [output for output in (out, trades, scores, report) if output]
    for output in outputs:
        refuse_overwriting(output, [*files, engine.config])
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise InputError("two outputs have the same name; give each its own")
    reader = reading.open_for(settings, files, engine.config)
    names = ["standard input" if str(file) == "-" else file.name for file in files]
    cards = reader.in_order(
        lambda: replay_files(
            reader, names, settings, out=out, trades=trades, scores=scores, report=report, state=state
        ),
        out,
        trades,
    )

    if as_json:
        import json

        print(json.dumps(cards, indent=2, allow_nan=False))
    else:
        from stream_engine.evaluation.terminal import print_scorecard

        print_scorecard(cards)
