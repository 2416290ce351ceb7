"""A genetic search over the engine's settings, judged on data that the search never saw."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.engine.core import Engine
from stream_engine.evaluation.intervals import Average, averages
from stream_engine.records.steps import LEVEL
from stream_engine.research.genetic import Choice, Integer, Parameter, Progress, Real, Values, search

SPACE: dict[str, Parameter] = {
    "receptors.tolerance": Real(0.5, 4.0, log=True),
    "receptors.radius": Real(0.02, 0.2, log=True),
    "receptors.reinforcement": Real(0.02, 0.4, log=True),
    "receptors.forgetting": Real(5e-5, 3e-3, log=True),
    "receptors.window": Integer(8, 512, log=True),
    "receptors.k": Integer(8, 128, log=True),
    "network.max_nodes": Integer(8, 48, log=True),
    "network.last_width": Choice([0.05, 0.08, None, 0.19, 0.3, 0.5]),
    "network.forgetting": Choice([0.999, 0.9997, 0.9999, 0.99997, 0.99999, 1.0]),
    "network.ridge": Real(3.0, 3000.0, log=True),
    "neighbours.selector": Choice(["histogram", "kernel", "nearest", "correlation"]),
    "neighbours.windows": Choice([(1, 2), (1, 3), (1, 2, 4), (1, 3, 6), (2, 4, 8), (3, 8, 16)]),
    "neighbours.k": Choice([(4, 16), (8, 64), (16, 128), (32, 256), (128, 512)]),
    "neighbours.shrinkage": Real(1.0, 100.0, log=True),
}

BLOCKS = 20  # into which the held-out part is cut, for intervals that allow for overlapping outcomes
FEWEST_OUTCOMES = 100
FEWEST_HORIZONS = 40  # in a part: a block should be longer than the overlap


@dataclass(frozen=True)
class Trial:
    """One set of settings. Skill is 1 - Brier score / 0.25, pooled over the symbols."""

    config: Config
    values: Values  # of the searched settings
    searched_skill: float  # flatters the winner, which was picked for it
    held_out_skill: Average


@dataclass(frozen=True)
class Tuning:
    start: Trial
    winner: Trial
    gain: Average  # the winner's held-out skill less the start's
    tried: int

    @property
    def has_skill(self) -> bool:
        return self.winner.held_out_skill.is_surely_positive(self.winner.config.horizon)

    @property
    def is_better(self) -> bool:
        """On noise, settings can beat the start merely by saying less, so the winner must beat a coin too."""
        interval = self.gain.interval()
        return self.has_skill and interval is not None and interval[0] > 0

    @property
    def recommended(self) -> Trial:
        return self.winner if self.is_better else self.start


def tune(
    ticks: Iterable[TickBatch],
    start: Config,
    executor: Executor,
    *,
    holdout: float = 0.3,
    population: int = 16,
    generations: int = 8,
    seed: int = 0,
    progress: Progress | None = None,
) -> Tuning:
    """Searches on the first part of each symbol's ticks, then replays winner and start through the rest.

    Only the executor's `map` is used, with functions and arguments that pickle. The result does not depend
    on how many workers it has.
    """
    if not 0.05 <= holdout <= 0.95:
        raise InputError(f"holdout is the share of the ticks kept back, from 0.05 to 0.95, not {holdout}")
    searched, held_out = split(list(ticks), start, holdout)
    start_gains = _gains(searched, held_out, start)
    _check_enough(start_gains, start.horizon)

    start_values = {name: _setting(start, name) for name in SPACE}
    space = {name: _including(SPACE[name], value) for name, value in start_values.items()}
    found = search(
        partial(_fitness, searched, start),
        space,
        population=population,
        generations=generations,
        seed=seed,
        start=start_values,
        map=executor.map,
        progress=progress,
    )
    winner = with_values(start, found.values)
    winner_gains = _gains(searched, held_out, winner)
    sums = np.array([start_gains.sums, winner_gains.sums, winner_gains.sums - start_gains.sums])
    start_skill, winner_skill, gain = averages(sums[:, 1:], np.tile(start_gains.counts[1:], (3, 1)))
    return Tuning(
        Trial(start, start_values, start_gains.searched_skill, start_skill),
        Trial(winner, found.values, winner_gains.searched_skill, winner_skill),
        gain,
        found.tried,
    )


def with_values(config: Config, values: Values) -> Config:
    """`values` are by dotted name, like network.ridge."""
    settings = msgspec.to_builtins(config)
    for name, value in values.items():
        section, key = name.split(".")
        settings[section][key] = value
    return Config.build(settings)


def split(
    batches: Sequence[TickBatch], config: Config, holdout: float
) -> tuple[list[TickBatch], list[TickBatch]]:
    """Cuts each symbol's ticks in two. A basket's members see one another, so they are cut at one place."""
    leaders = {symbol: basket[0] for basket in config.baskets for symbol in basket}
    numbers: dict[str, int] = {}
    groups = [np.zeros(0, np.int32)]
    for batch in batches:
        named = [numbers.setdefault(leaders.get(symbol, symbol), len(numbers)) for symbol in batch.symbols]
        groups.append(np.array(named, np.int32)[batch.rows["symbol"]])
    is_late = _shares_before(np.concatenate(groups)) >= 1 - holdout
    masks = np.split(is_late, np.cumsum([len(batch.rows) for batch in batches]))
    pairs = list(zip(batches, masks, strict=False))
    early = [TickBatch(batch.symbols, batch.rows[~mask]) for batch, mask in pairs if not mask.all()]
    late = [TickBatch(batch.symbols, batch.rows[mask]) for batch, mask in pairs if mask.any()]
    return early, late


@dataclass(frozen=True)
class _Gains:
    """Skill summed over outcomes: first those of the searched part, then each block of the held-out part."""

    sums: Array
    counts: Array
    most_steps: int  # of any one symbol, in the shorter part

    @property
    def searched_skill(self) -> float:
        return float(self.sums[0] / self.counts[0])


def _fitness(searched: Sequence[TickBatch], start: Config, values: Values) -> float:
    try:
        config = with_values(start, values)
    except InputError:  # these values do not go with the start's other settings
        return math.nan
    return _gains(searched, [], config).searched_skill


def _gains(searched: Sequence[TickBatch], held_out: Sequence[TickBatch], config: Config) -> _Gains:
    slots, prices, p_up, is_held_out = _replay(searched, held_out, config)
    now, then = slice(None, -config.horizon), slice(config.horizon, None)
    change = prices[then] / prices[now] - 1
    # A searched step whose outcome falls in the held-out part counts for neither.
    scored = (slots[now] == slots[then]) & (is_held_out[now] == is_held_out[then]) & (abs(change) >= LEVEL)
    gains = 1 - 4 * (p_up[now] - (change > 0)) ** 2

    blocks = np.zeros(len(slots), np.intp)
    blocks[is_held_out] = 1 + BLOCKS * _shares_before(slots[is_held_out])
    blocks = blocks[now][scored]
    return _Gains(
        np.bincount(blocks, gains[scored], minlength=1 + BLOCKS),
        np.bincount(blocks, minlength=1 + BLOCKS),
        min(int(np.bincount(slots[part], minlength=1).max()) for part in (is_held_out, ~is_held_out)),
    )


def _replay(searched: Sequence[TickBatch], held_out: Sequence[TickBatch], config: Config) -> list[Array]:
    """Each step's slot, price, `p_up` and whether it is held out, one symbol after another."""
    engine = Engine(config)
    pieces = [[np.zeros(0, np.int32), np.zeros(0), np.zeros(0), np.zeros(0, bool)]]
    for index, batch in enumerate([*searched, *held_out]):
        rows = engine.process(batch).rows
        is_held_out = np.full(len(rows), index >= len(searched))
        pieces.append([rows["slot"].astype(np.int32), rows["price"].copy(), rows["p_up"].copy(), is_held_out])
    if engine.refused:
        raise InputError(f"there are more than {config.max_symbols:,} symbols; raise max_symbols")
    columns = [np.concatenate(column) for column in zip(*pieces, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]


def _shares_before(groups: Array) -> Array:
    """For each item, the share of its group that comes before it."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    shares = np.empty(len(groups))
    shares[order] = (np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)) / sizes[
        groups[order]
    ]
    return shares


def _check_enough(gains: _Gains, horizon: int) -> None:
    outcomes, steps = int(min(gains.counts[0], gains.counts[1:].sum())), FEWEST_HORIZONS * horizon
    if outcomes < FEWEST_OUTCOMES or gains.most_steps < steps:
        raise InputError(
            f"too little data to tune on: the searched and the held-out part each need {steps:,} steps of one"
            f" symbol and {FEWEST_OUTCOMES} outcomes that are not level, but there are only"
            f" {gains.most_steps:,} and {outcomes:,}; give more ticks, a shorter horizon or a shorter bar"
        )


def _setting(config: Config, name: str) -> Any:
    section, key = name.split(".")
    return getattr(getattr(config, section), key)


def _including(parameter: Parameter, value: Any) -> Parameter:
    if isinstance(parameter, Choice) and value not in parameter.options:
        return Choice([*parameter.options, value])
    return parameter
