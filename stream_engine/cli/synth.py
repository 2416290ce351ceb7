"""`stream-engine synth`: the GRASC-F paper's generated series."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

log = logging.getLogger(__name__)

START_NS = 1_577_836_800 * 10**9  # 2020-01-01
BATCH = 65_536


def synth(
    out: Annotated[Path, Option(metavar="FILE", help="Ticks, as .csv, .jsonl or .parquet.")],
    eta: Annotated[
        float, Option(help="The patterns' share of a window; less is more noise between them.")
    ] = 0.7,
    mu: Annotated[float, Option(help="The chance that a planted pattern is altered.")] = 0.3,
    seed: Annotated[int, Option(help="The same seed gives the same series.")] = 0,
    pairs: Annotated[int, Option(help="Of a patterned window and the drift that follows it.")] = 200,
    noise: Annotated[float, Option(help="On each price, in typical steps.")] = 0.1,
) -> None:
    """Generate ticks with planted patterns, each followed by a drift up or down.

    Windows 0, 2, 4, ... hold the patterns. A window is 280 / eta ticks long: 400 by default.

    \b
    Examples:
      stream-engine synth --out planted.csv
      stream-engine synth --out noisy.parquet --eta 0.35 --mu 0.5 --seed 7
    """
    import numpy as np

    from stream_connectors.files.writing import write_ticks
    from stream_connectors.ticks import TickBatch, blank_ticks
    from stream_engine.research.generated import generate

    prices, _, window = generate(pairs=pairs, eta=eta, mu=mu, noise=noise, seed=seed)

    def batch(start: int) -> TickBatch:
        rows = blank_ticks(min(BATCH, len(prices) - start))
        rows["ts"] = START_NS + np.arange(start, start + len(rows)) * 10**9
        rows["price"] = prices[start : start + BATCH]
        return TickBatch(["SYNTH"], rows)

    write_ticks(map(batch, range(0, len(prices), BATCH)), out)
    log.info("Wrote %s generated ticks to %s. Study them with --window %d.", f"{len(prices):,}", out, window)
