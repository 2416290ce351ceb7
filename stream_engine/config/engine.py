"""Everything that decides a signal."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from stream_connectors.errors import InputError, quoted
from stream_connectors.ticks import MAX_FEATURES
from stream_connectors.validation import symbol_name
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.config.network import NetworkConfig
from stream_engine.config.receptors import ReceptorConfig
from stream_engine.config.section import Section

MAX_BASKET = 32
MAX_HORIZONS = 8
MAX_STEPS = 10_000

Bps = Annotated[float, Meta(ge=0, le=10_000)]

_NANOSECONDS = {"us": 1000, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9, "d": 86400 * 10**9}


def duration_ns(text: str, shortest: int = 10**6) -> int:
    """Reads a duration such as 250ms, 5s, 1m, 4h or 1d."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)\s*(us|ms|s|m|h|d)", text.strip())
    length = round(float(found[1]) * _NANOSECONDS[found[2]]) if found else 0
    if not shortest <= length <= 366 * _NANOSECONDS["d"]:
        least = f"{shortest / 10**6:g}ms"
        raise InputError(
            f"{text!r} is not a duration from {least} to 366d; write it like 250ms, 5s, 1m or 4h"
        )
    return length


class Horizon(NamedTuple):
    """How far ahead a forecast looks."""

    length: int  # in nanoseconds on the clock, or else in steps
    on_clock: bool = False

    @classmethod
    def of(cls, label: int | str) -> "Horizon":
        if isinstance(label, int):
            if not 1 <= label <= MAX_STEPS:
                raise InputError(f"setting 'horizon': expected steps <= {MAX_STEPS:,} and >= 1, not {label}")
            return cls(label)
        try:
            return cls(duration_ns(label), True)
        except InputError:
            raise InputError(
                f"horizon {quoted(label)} is not understood; use steps like 10, or a time from 1ms to 366d "
                "like 500ms, 10s, 5m or 4h"
            ) from None


class Config(Section, frozen=True, kw_only=True):
    horizon: int | str | tuple[int | str, ...] = 10
    bar: str = "tick"
    cost_bps: Bps = 0.0
    spread_bps: Bps | None = None
    latency: str = "50ms"
    bar_grace: str = "1s"  # how long after its end a time bar closes if no tick does it
    min_confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.55
    basket: Literal["all"] | tuple[str | tuple[str, ...], ...] = ()  # one basket's symbols, or several
    features: tuple[str, ...] = ()  # the user's own columns
    candle_time: Literal["open", "close"] | None = None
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
        for name, read in ("latency", lambda _: self.latency_ns), ("bar_grace", duration_ns):
            try:
                read(getattr(self, name))
            except InputError as error:
                raise InputError(f"setting {name!r}: {error}") from None
        self._check_horizons()
        members = [symbol for basket in self.baskets for symbol in basket]
        if len(set(members)) < len(members):
            raise InputError("a symbol can be in one basket, once; remove the repeat")
        if any(not 2 <= len(basket) <= MAX_BASKET for basket in self.baskets):
            raise InputError(f"a basket needs 2 to {MAX_BASKET} symbols, as in --basket A,B")
        if len(set(self.features)) < len(self.features) or len(self.features) > MAX_FEATURES:
            raise InputError(f"features are up to {MAX_FEATURES} columns, each named once")

    def _check_horizons(self) -> None:
        horizons = list(map(Horizon.of, self.horizons))
        if not 1 <= len(horizons) <= MAX_HORIZONS:
            raise InputError(f"give 1 to {MAX_HORIZONS} horizons, not {len(horizons)}")
        if len({horizon.on_clock for horizon in horizons}) > 1:
            raise InputError("horizons must be of one kind: all steps, like 5,20, or all times, like 1s,10s")
        if len(set(horizons)) < len(horizons):
            raise InputError("one horizon is given twice; remove the repeat")

    @property
    def horizons(self) -> tuple[int | str, ...]:
        """As signals name them: a whole number of steps, or the time as the user wrote it."""
        return _labels(self.horizon)

    def horizon_index(self, label: int | str | None) -> int:
        """The place of a horizon among `horizons`, however it is spelt. None is the first."""
        if label is None:
            return 0
        horizons, wanted = list(map(Horizon.of, self.horizons)), list(map(Horizon.of, _labels(label)))
        if len(wanted) != 1 or wanted[0] not in horizons:
            known = ", ".join(map(str, self.horizons))
            raise InputError(f"there is no horizon {quoted(label)}; this engine has {known}")
        return horizons.index(wanted[0])

    @property
    def latency_ns(self) -> int:
        return 0 if re.fullmatch(r"0+(\.0+)?\s*(us|ms|s)?", self.latency) else duration_ns(self.latency, 1000)

    @property
    def grace_ns(self) -> int:
        """0 for tick and count bars."""
        return duration_ns(self.bar_grace) if self.bar_ns else 0

    @property
    def trading_terms(self) -> tuple[int, int, float | None]:
        """Trades that were made on other terms cannot be added up with these."""
        return self.latency_ns, self.grace_ns, self.spread_bps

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
        if self.basket == "all":
            return ()
        loose = tuple(symbol_name(item) for item in self.basket if isinstance(item, str))
        grouped = tuple(tuple(map(symbol_name, item)) for item in self.basket if not isinstance(item, str))
        return (loose, *grouped) if loose else grouped

    @property
    def basket_width(self) -> int:
        return max(map(len, self.baskets), default=1)

    def with_symbols(self, symbols: Iterable[str]) -> "Config":
        """With the basket `all` spelt out as these symbols, which are all that are known at the start."""
        if self.basket != "all":
            return self
        members = tuple(sorted(set(symbols)))
        if len(members) > MAX_BASKET:
            raise InputError(
                f"--basket all takes up to {MAX_BASKET} symbols, and there are {len(members):,}; "
                "name smaller baskets, as in --basket A,B --basket C,D"
            )
        return msgspec.structs.replace(self, basket=members if len(members) > 1 else ())


def _labels(given: int | str | tuple[int | str, ...]) -> tuple[int | str, ...]:
    items = given if isinstance(given, tuple) else (given,)
    parts = (part.strip() for item in items for part in str(item).split(","))
    return tuple(int(part) if re.fullmatch(r"-?[0-9]{1,18}", part) else part for part in parts)
