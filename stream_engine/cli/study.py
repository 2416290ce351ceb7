"""`stream-engine study`: the GRASC-F experiment on a tick file."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stream_connectors.errors import InputError
from stream_engine.cli import options
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.progress import search_progress
from stream_engine.cli.reader_options import FullReaderOptions

log = logging.getLogger(__name__)


@with_option_groups
def study(
    file: Annotated[Path, Argument(metavar="FILE", help="A tick file; - is standard input.")],
    window: Annotated[int, Option(metavar="N", help="Steps in a window.")],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="A row for each test window.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE.html", help="Draw the segmentation and the alphabet.")
    ] = None,
    min_coverage: Annotated[float, Option(help="The least share of validation windows to call.")] = 0.5,
    population: Annotated[int, Option(help="Candidates in a generation.")] = 20,
    generations: Annotated[int, Option(help="Of the genetic search.")] = 10,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    only: Annotated[str | None, Option(metavar="SYMBOL", help="Which, if the file has several.")] = None,
    bar: options.Bar = None,
    *,
    reading: FullReaderOptions,
) -> None:
    """Test whether the shapes in one window tell the direction of the next.

    The first half of the windows teaches, the next quarter guides a genetic search, and the last quarter
    is the test.

    \b
    Examples:
      stream-engine study planted.csv --window 400 --plot study.html
      stream-engine study trades.csv --bar 1m --window 60 --out calls.csv --json
    """
    from stream_connectors.files.outputs import refuse_overwriting, replacing
    from stream_engine.research import study as experiment
    from stream_engine.research.tracked import tracked_prices

    settings = {
        "min_coverage": min_coverage,
        "population": population,
        "generations": generations,
        "seed": seed,
    }
    experiment.StudyConfig.build({"window": window, **settings})
    for option, path, suffix in (("--out", out, ".csv"), ("--plot", plot, ".html")):
        refuse_overwriting(path, [file])
        if path and path.suffix.lower() != suffix:
            raise InputError(f"end the name given to {option}, {path}, in {suffix}")

    with ExitStack() as outputs:  # opened first, so that a bad name wastes no search
        table, page = (outputs.enter_context(replacing(path)) if path else None for path in (out, plot))
        reader = reading.open([file])
        prices = reader.in_order(lambda: tracked_prices(reader, bar or "tick", only))
        if reader.skipped:
            log.warning("%s bad rows skipped; windows count the other rows.", f"{reader.skipped:,}")
        with search_progress("validation fitness") as show:

            def progress(done: int, total: int, best: float) -> None:
                show(done, total, max(best, 0))  # a fitness below 0 only marks too little coverage

            result = experiment.study(prices, window, progress=progress, **settings)
        if table:
            rows = zip(result.windows, result.directions, result.actual, strict=True)
            table.write(b"window,direction,actual\n" + b"".join(b"%d,%d,%d\n" % row for row in rows))
        if page:
            from stream_engine.research.study_plot import draw

            page.write(draw(result).to_html(config={"displaylogo": False}).encode())
    summary = result.summary()
    print(json.dumps(summary, indent=2, allow_nan=False) if as_json else _text(summary))


def _text(summary: dict[str, Any]) -> str:
    sets = ", ".join(f"{summary[f'{name}_windows']:,} {name}" for name in ("training", "validation", "test"))
    lines = {"verdict": summary["verdict"]}
    if summary["called"]:
        low, high = summary["accuracy_interval"]
        lines["verdict"] += f" (p = {summary['p_value']:.2g})"
        lines["accuracy"] = f"{summary['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
        lines["baseline"] = f"{summary['baseline']:.1%}, by always calling the majority class"
    lines["coverage"] = f"{summary['coverage']:.1%}: {summary['called']:,} test windows called"
    lines["windows"] = f"{sets}; {summary['window']:,} steps each"
    fitness = summary["validation_fitness"]
    lines["search"] = (
        "no candidate called enough validation windows; try a longer --window or a lower --min-coverage"
        if fitness is None
        else f"validation fitness {fitness:.1%}, with {summary['receptors']} receptors"
    )
    lines |= {f"  {name}": f"{value:g}" for name, value in summary["parameters"].items()}
    return "\n".join(f"{label:<20}{text}" for label, text in lines.items())
