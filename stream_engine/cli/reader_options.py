"""How tick files are read, as options that are declared once for every command that takes them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_engine.cli.options import CandleTime, Features

if TYPE_CHECKING:
    from stream_connectors.files.reader import TickReader
    from stream_engine.config import Config


@dataclasses.dataclass
class ReaderOptions:
    symbol: Annotated[str | None, Option(help="The symbol of every tick read.")] = None
    tz: Annotated[str, Option("--tz", help="IANA zone of times that name none.")] = "UTC"
    columns: Annotated[str | None, Option(help="Tick fields by position, like date,time,_,price.")] = None

    def open(self, files: Sequence[Path], config: Path | None = None, **more: Any) -> "TickReader":
        """`config` is a settings file, of which the [fields] table is used."""
        from stream_connectors.files.reader import TickReader
        from stream_engine.config.loading import load_table

        given = {name: value for name, value in vars(self).items() if value is not None}
        return TickReader(files, fields=load_table(config, "fields"), **given, **more)

    def open_for(
        self, settings: "Config", files: Sequence[Path], config: Path | None, live: bool = False
    ) -> "TickReader":
        """For an engine with these settings. Baskets and `live` feeds need all symbols in order of time."""
        return self.open(
            files,
            config,
            features=settings.features,
            candle_time=settings.candle_time,
            interleave=live or bool(settings.basket),
            basket=bool(settings.basket),
        )


@dataclasses.dataclass
class FullReaderOptions(ReaderOptions):
    """For commands without the engine's options, which otherwise have these two."""

    features: Features = None
    candle_time: CandleTime = None
