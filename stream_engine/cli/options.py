"""Options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stream_connectors.errors import InputError

if TYPE_CHECKING:
    from stream_engine.config import Config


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
Horizon = Annotated[int | None, Option(help="Steps ahead to forecast; 10 by default.")]
CostBps = Annotated[float | None, Option(help="What a round trip costs, in basis points; 0 by default.")]
Basket = Annotated[list[str] | None, Option(metavar="A,B", help="Symbols that see each other. Repeatable.")]

Symbol = Annotated[str | None, Option(help="The symbol of every tick read.")]
Zone = Annotated[str, Option("--tz", help="IANA zone of times that name none.")]
Columns = Annotated[str | None, Option(help="Tick fields by position, like date,time,_,price.")]
Features = Annotated[str | None, Option(metavar="a,b", help="Your own columns of numbers, to learn from.")]
CandleTime = Annotated[
    str | None, Option(metavar="open|close", help="Which end of a candle its only time stamp marks.")
]

Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster, or a local one: local.")
]


def engine_config(
    file: Path | None, bar: str | None, horizon: int | None, cost_bps: float | None, basket: list[str] | None
) -> "Config":
    from stream_engine.config import load_config

    baskets = [comma_list(text) for text in basket] if basket else None
    return load_config(file, bar=bar, horizon=horizon, cost_bps=cost_bps, basket=baskets)


def comma_list(text: str) -> list[str]:
    if not (items := [item.strip() for item in text.split(",") if item.strip()]):
        raise InputError(f"{text!r} names no symbol; list them like A,B")
    return items
