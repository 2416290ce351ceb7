"""Computes every result in docs/methods.md again."""

import argparse
import importlib
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
METHODS = ("grasc", "network", "matching")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/reproduce", description=__doc__)
    parser.add_argument("--only", choices=METHODS, action="append", help="one method; repeatable")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("STREAM_ENGINE_DATA") or ROOT.parent / "shared" / "data",
        help="the real data, with series/, portfolios/ and breakpoints.csv; STREAM_ENGINE_DATA by default",
    )
    parser.add_argument("--figures", type=Path, default=ROOT / "docs" / "figures", help="where to draw")
    options = parser.parse_args()
    if not (options.data / "series").is_dir():
        parser.error(f"there is no real data in {options.data}; name its folder with --data")

    modules = [importlib.import_module(f"scripts.papers.{name}") for name in options.only or METHODS]
    options.figures.mkdir(parents=True, exist_ok=True)
    for module in modules:
        print(f"\n## {module.__doc__.splitlines()[0]}\n", flush=True)
        module.main(options.data, options.figures)


if __name__ == "__main__":
    main()
