"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_connectors.errors import InputError


def _each_once(files: list[Path]) -> list[Path]:
    seen: set[str] = set()
    for file in files:
        if (target := os.path.realpath(file)) in seen:
            raise InputError(f"{file} is given twice, which would repeat every tick; name it once")
        seen.add(target)
    return files


TickFiles = Annotated[
    list[Path], Argument(metavar="FILE...", callback=_each_once, help="Tick files; - is standard input.")
]

ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="Settings; flags win.")]
Bar = Annotated[str | None, Option(help="A step: tick (the default), a count like 50t, or a time like 5s.")]

Features = Annotated[str | None, Option(metavar="a,b", help="Your own columns of numbers, to learn from.")]
CandleTime = Annotated[
    str | None, Option(metavar="open|close", help="Which end of a candle its only time stamp marks.")
]

Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster, or a local one: local.")
]


def comma_list(text: str) -> list[str]:
    if not (items := [item.strip() for item in text.split(",") if item.strip()]):
        raise InputError(f"{text!r} names no symbol; list them like A,B")
    return items
