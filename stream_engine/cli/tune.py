"""`stream-engine tune`: a genetic search over the engine's settings."""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from stream_connectors.errors import InputError
from stream_engine.cli import options
from stream_engine.cli.engine_options import EngineOptions
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.progress import search_progress
from stream_engine.cli.reader_options import ReaderOptions

log = logging.getLogger(__name__)


@with_option_groups
def tune(
    files: options.TickFiles,
    out: Annotated[Path, Option(metavar="FILE.toml", help="Where to write the settings, for --config.")],
    holdout: Annotated[
        float, Option(help="The share of each symbol's ticks that the search never sees.")
    ] = 0.3,
    population: Annotated[int, Option(min=2, max=10_000, help="Candidates in a generation.")] = 16,
    generations: Annotated[int, Option(min=1, max=10_000, help="Each replays its candidates once.")] = 8,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same result.")] = 0,
    workers: Annotated[int | None, Option(min=1, help="Replays at once; one a core by default.")] = None,
    ray: options.Ray = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    *,
    engine: EngineOptions,
    reading: ReaderOptions,
) -> None:
    """Search for model settings that forecast these ticks better than the defaults.

    The last part of the data is kept from the search, and judges its winner. Unless the winner is clearly
    better there, the file keeps the settings that you started with.

    \b
    Examples:
      stream-engine tune trades.csv --horizon 20 --out tuned.toml
      stream-engine tune a.csv b.csv --bar 1m --generations 20 --seed 1 --out tuned.toml
      stream-engine replay new.csv --config tuned.toml
    """
    import json
    from concurrent.futures import ThreadPoolExecutor

    from rich.console import Console

    from stream_connectors.files.outputs import refuse_overwriting, replacing
    from stream_engine.cluster.connecting import ray_executor
    from stream_engine.config.loading import load_table
    from stream_engine.research import tuning, tuning_output

    start = engine.settings()
    tables = {name: load_table(engine.config, name) for name in ("service", "fields")}
    refuse_overwriting(out, [*files, engine.config])
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out writes settings; end the name {out} in .toml")
    reader = reading.open_for(start, files, engine.config)

    # Kernels release the interpreter's lock, so threads use every core and share one copy of the ticks.
    pool = ThreadPoolExecutor(workers or os.cpu_count()) if ray is None else ray_executor(ray)
    with replacing(out) as file, pool as executor, search_progress("skill") as progress:
        result = tuning.tune(
            reader.in_order(lambda: list(reader)),
            start,
            executor,
            holdout=holdout,
            population=population,
            generations=generations,
            seed=seed,
            progress=progress,
        )
        file.write(tuning_output.settings_file(result, tables).encode())

    if reader.skipped:
        log.warning("Skipped %s bad rows.", f"{reader.skipped:,}")
    if as_json:
        print(json.dumps(tuning_output.plain(result), indent=2, allow_nan=False))
    else:
        Console().print(tuning_output.render(result))
    log.info("Wrote %s, with the %s settings.", out, "winner's" if result.is_better else "starting")
