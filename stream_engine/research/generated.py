"""The GRASC-F paper's generated series: windows that hold planted patterns, each followed by a drift."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array
from stream_engine.config.section import Section

MAX_TICKS = 50_000_000

_STEEPEST = 60.0
_TYPICAL_STEP = _STEEPEST / 2
_LOG_RETURN_PER_SLOPE = 1e-4 / _TYPICAL_STEP  # a typical step is one basis point


class Recipe(Section, frozen=True, kw_only=True):
    pairs: Annotated[int, Meta(ge=1)] = 200  # of a patterned window and the drift that follows it
    eta: Annotated[float, Meta(ge=0.01, le=1)] = 0.7  # the patterns' share of a window, on average
    mu: Annotated[float, Meta(ge=0, le=1)] = 0.3  # the chance that an instance of a pattern is altered
    noise: Annotated[float, Meta(ge=0, le=100)] = 0.1  # on each price, in typical steps
    patterns: Annotated[int, Meta(ge=1, le=1000)] = 5  # in each class
    per_window: Annotated[int, Meta(ge=1, le=100)] = 2
    length: Annotated[int, Meta(ge=2, le=100)] = 8  # trends in a pattern, on average
    shortest: Annotated[int, Meta(ge=1, le=1000)] = 5  # ticks in a trend
    longest: Annotated[int, Meta(ge=1, le=1000)] = 30
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.shortest > self.longest:
            raise InputError(f"shortest ({self.shortest}) must be at most longest ({self.longest})")
        if 2 * self.pairs * self.window > MAX_TICKS:
            raise InputError(
                f"{self.pairs:,} pairs of {self.window:,}-tick windows are more than {MAX_TICKS:,} ticks; "
                "ask for fewer pairs or a greater eta"
            )

    @property
    def pattern_ticks(self) -> int:
        return round(self.length * (self.shortest + self.longest) / 2)

    @property
    def window(self) -> int:
        return round(self.per_window * self.pattern_ticks / self.eta)


class Generated(NamedTuple):
    prices: Array  # windows 0, 2, 4, ... hold patterns
    classes: Array  # for each pair, 1 if its second window rises and -1 if it falls
    window: int


def generate(**recipe: float) -> Generated:
    """A series to a `Recipe`, whose fields are the keywords."""
    plan = Recipe.build(recipe)
    random = np.random.default_rng(plan.seed)
    patterns = {way: [_pattern(plan, random) for _ in range(plan.patterns)] for way in (1, -1)}
    classes = random.permutation(np.resize([1, -1], plan.pairs))
    windows = []
    for way in classes.tolist():
        windows += [_patterned_window(patterns[way], plan, random), _drift(way, plan, random)]
    path = np.cumsum(np.concatenate(windows))
    path += random.normal(0, plan.noise * _TYPICAL_STEP, len(path))
    return Generated(100 * np.exp(path * _LOG_RETURN_PER_SLOPE), classes, plan.window)


def _trends(count: int, plan: Recipe, random: np.random.Generator, lowest: float = -_STEEPEST) -> Array:
    """Rows of slope and duration."""
    slopes = random.uniform(lowest, _STEEPEST, count)
    return np.column_stack([slopes, random.integers(plan.shortest, plan.longest + 1, count)])


def _moves(trends: Array) -> Array:
    return np.repeat(trends[:, 0], trends[:, 1].astype(int))


def _random_moves(ticks: int, plan: Recipe, random: np.random.Generator, lowest: float = -_STEEPEST) -> Array:
    return _moves(_trends(ticks // plan.shortest + 1, plan, random, lowest))[:ticks]


def _pattern(plan: Recipe, random: np.random.Generator) -> Array:
    """Drawn again until any `per_window` patterns fit in a window."""
    while True:
        pattern = _trends(max(2, round(random.normal(plan.length, 1))), plan, random)
        if pattern[:, 1].sum() * plan.per_window <= plan.window:
            return pattern


def _altered(pattern: Array, plan: Recipe, random: np.random.Generator) -> Array:
    """With one trend deleted, inserted or replaced."""
    place = random.integers(len(pattern))
    removed, added = ((1, 0), (0, 1), (1, 1))[random.integers(3)]
    return np.concatenate([pattern[:place], _trends(added, plan, random), pattern[place + removed :]])


def _patterned_window(patterns: list[Array], plan: Recipe, random: np.random.Generator) -> Array:
    chosen = [patterns[index] for index in random.integers(len(patterns), size=plan.per_window)]
    planted = [_moves(_altered(each, plan, random) if random.random() < plan.mu else each) for each in chosen]
    spare = max(0, plan.window - sum(map(len, planted)))
    gaps = np.diff([0, *np.sort(random.integers(spare + 1, size=len(planted))), spare])
    pieces = [_random_moves(gaps[0], plan, random)]
    for moves, gap in zip(planted, gaps[1:], strict=True):
        pieces += [moves, _random_moves(gap, plan, random)]
    return np.concatenate(pieces)[: plan.window]


def _drift(way: int, plan: Recipe, random: np.random.Generator) -> Array:
    """Leaning trends can still end the wrong way; those are drawn again."""
    while True:
        moves = _random_moves(plan.window, plan, random, lowest=-_STEEPEST / 2)
        if moves[1:].sum() >= min(_TYPICAL_STEP, len(moves) - 1):
            return way * moves
