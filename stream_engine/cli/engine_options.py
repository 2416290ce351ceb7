"""The engine's settings as options, declared once for every command that takes them."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_engine.cli.options import Bar, CandleTime, ConfigFile, Features, comma_list

if TYPE_CHECKING:
    from stream_engine.config import Config


@dataclasses.dataclass
class EngineOptions:
    """None is an option that was not given."""

    config: ConfigFile = None
    bar: Bar = None
    horizon: Annotated[
        list[str] | None,
        Option(metavar="10s,60s", help="How far ahead: steps or times, up to eight; 10 steps by default."),
    ] = None
    basket: Annotated[
        list[str] | None, Option(metavar="A,B", help="Symbols that see each other; all; or none. Repeatable.")
    ] = None
    features: Features = None
    candle_time: CandleTime = None
    cost_bps: Annotated[
        float | None, Option(help="The fees of a round trip, in basis points; 0 by default.")
    ] = None
    spread_bps: Annotated[
        float | None, Option(help="The spread that a round trip pays, in place of the quoted one.")
    ] = None
    latency: Annotated[
        str | None, Option(metavar="50ms", help="From a signal until its order meets the market.")
    ] = None

    def settings(self, stored: dict[str, Any] | None = None) -> "Config":
        """Flags win over the file, the file over a state's `stored` settings, and those over the defaults."""
        from stream_engine.config import load_config

        return load_config(self.config, stored, **self.flags())

    def flags(self) -> dict[str, Any]:
        """The settings that were given as flags."""
        flags = {name: value for name, value in vars(self).items() if value is not None and name != "config"}
        if self.horizon:
            labels = [
                int(part) if part.isdecimal() else part for text in self.horizon for part in _parts(text)
            ]
            flags["horizon"] = labels if len(labels) > 1 else labels[0]
        if self.basket in (["none"], [""]):
            flags["basket"] = []
        elif self.basket:
            flags["basket"] = "all" if self.basket == ["all"] else list(map(comma_list, self.basket))
        if self.features is not None:
            flags["features"] = comma_list(self.features) if self.features else []
        return flags


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]
