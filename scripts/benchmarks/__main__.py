"""Runs the benchmark, and prints our figure, the peer's and the ratio as a Markdown table."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from scripts.benchmarks.pairs import Row

TOPICS = (
    "engine",
    "scaling",
    "replay",
    "live",
    "exchange",
    "feed",
    "files",
    "receptors",
    "neighbours",
    "skill",
    "backtest",
)
DEFAULT_DATA = os.environ.get("STREAM_ENGINE_DATA") or Path(__file__).parents[3] / "shared" / "data"


def line(row: Row) -> str:
    theirs = "" if row.theirs is None else f"{figure(row.theirs)} {row.peer}"
    ratio = "" if row.ratio is None else f"{figure(row.ratio)}×"
    target = ""
    if row.target is not None:
        target = f"≥ {row.target:.3g}×" if ratio else f"{'≥' if row.is_score else '≤'} {row.target:g}"
    cells = [
        row.what,
        f"{figure(row.ours)} {row.unit}",
        theirs,
        ratio,
        target + ("" if row.met else " MISSED"),
    ]
    return f"| {' | '.join(cells)} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of {', '.join(TOPICS)}; all by default")
    parser.add_argument("--data", type=Path, default=Path(DEFAULT_DATA), help="the folder of real data")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        parser.error(f"no topic {unknown.pop()}; there are {', '.join(TOPICS)}")
    if not (options.data / "series").is_dir():
        parser.error(f"no real series in {options.data}; give --data")

    missed = 0
    for topic in options.topics or TOPICS:
        rows = list(importlib.import_module(f"scripts.benchmarks.{topic}").rows(options.data))
        print(f"\n| {topic} | ours | peer | ratio | target |\n{'| --- ' * 5}|")
        print(*map(line, rows), sep="\n", flush=True)
        missed += sum(not row.met for row in rows)
    print(f"\nTargets missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
