"""Everything that decides a signal. Stored state fits only the settings that it was learned under."""

import re
from typing import Annotated

from msgspec import Meta

from stream_connectors.errors import InputError
from stream_connectors.ticks import symbol_name
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.config.network import NetworkConfig
from stream_engine.config.receptors import ReceptorConfig
from stream_engine.config.section import Section

MAX_BASKET = 32

_NANOSECONDS = {"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9, "d": 86400 * 10**9}


def duration_ns(text: str) -> int:
    """Reads a duration such as 250ms, 5s, 1m, 4h or 1d."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)\s*(ms|s|m|h|d)", text.strip())
    length = round(float(found[1]) * _NANOSECONDS[found[2]]) if found else 0
    if not _NANOSECONDS["ms"] <= length <= 366 * _NANOSECONDS["d"]:
        raise InputError(f"{text!r} is not a duration from 1ms to 366d; write it like 250ms, 5s, 1m or 4h")
    return length


class Config(Section, frozen=True, kw_only=True):
    horizon: Annotated[int, Meta(ge=1, le=10_000)] = 10
    bar: str = "tick"
    cost_bps: Annotated[float, Meta(ge=0, le=10_000)] = 0.0
    min_confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.55
    basket: tuple[str | tuple[str, ...], ...] = ()  # one basket's symbols, or several baskets
    max_symbols: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_000
    receptors: ReceptorConfig = ReceptorConfig()
    network: NetworkConfig = NetworkConfig()
    neighbours: NeighbourConfig = NeighbourConfig()

    def __post_init__(self) -> None:
        try:
            _ = self.bar_ns
        except InputError:
            raise InputError(
                f"bar {self.bar!r} is not understood; use tick, a count like 50t, or a time like 5s or 1m"
            ) from None
        members = [symbol for basket in self.baskets for symbol in basket]
        if len(set(members)) < len(members):
            raise InputError("a symbol can be in one basket, once; remove the repeat")
        if any(not 2 <= len(basket) <= MAX_BASKET for basket in self.baskets):
            raise InputError(f"a basket needs 2 to {MAX_BASKET} symbols, as in --basket A,B")

    @property
    def bar_ticks(self) -> int:
        """Ticks in a step; 0 for time bars."""
        count = re.fullmatch(r"([1-9]\d{0,8})t", self.bar)
        return int(count[1]) if count else int(self.bar == "tick")

    @property
    def bar_ns(self) -> int:
        """A time bar's length; 0 for tick and count bars."""
        return 0 if self.bar_ticks else duration_ns(self.bar)

    @property
    def baskets(self) -> tuple[tuple[str, ...], ...]:
        loose = tuple(symbol_name(item) for item in self.basket if isinstance(item, str))
        grouped = tuple(tuple(map(symbol_name, item)) for item in self.basket if not isinstance(item, str))
        return (loose, *grouped) if loose else grouped

    @property
    def basket_width(self) -> int:
        return max(map(len, self.baskets), default=1)
