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
from stream_engine.engine.roster import symbols_in
from stream_engine.evaluation import tallies
from stream_engine.evaluation.intervals import Average, average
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
    "network.forgetting": Choice([0.999, 0.9997, 0.9999, 0.99995, 0.99999, 1.0]),
    "network.ridge": Real(3.0, 3000.0, log=True),
    "neighbours.selector": Choice(["histogram", "kernel", "nearest", "correlation"]),
    "neighbours.windows": Choice([(1, 2), (1, 3), (1, 2, 4), (1, 3, 6), (2, 4, 8), (3, 8, 16)]),
    "neighbours.k": Choice([(4, 16), (8, 64), (48,), (32, 256), (128, 512)]),
    "neighbours.shrinkage": Real(1.0, 100.0, log=True),
}

BLOCKS = 20  # into which the held-out part is cut, for intervals that allow for overlapping outcomes
FEWEST_OUTCOMES = 100
FEWEST_SEPARATE = 40  # outcomes of a part that do not overlap: a block should be longer than a horizon


@dataclass(frozen=True)
class Trial:
    """One set of settings. Skill is 1 - Brier score / 0.25, pooled over the symbols and horizons."""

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
    overlap: float  # how many outcomes share a horizon

    @property
    def has_skill(self) -> bool:
        return self.winner.held_out_skill.is_surely_positive(self.overlap)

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
    batches = list(ticks)
    start = start.with_symbols(symbols_in(batches))
    searched, *held_out = split(batches, start, holdout)
    start_gains = _gains(searched, held_out, start)
    _check_enough(start_gains)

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
    start_skill, winner_skill, gain = (average(row[1:], start_gains.counts[1:]) for row in sums)
    return Tuning(
        Trial(start, start_values, start_gains.searched_skill, start_skill),
        Trial(winner, found.values, winner_gains.searched_skill, winner_skill),
        gain,
        found.tried,
        start_gains.overlap,
    )


def with_values(config: Config, values: Values) -> Config:
    """`values` are by dotted name, like network.ridge."""
    settings = msgspec.to_builtins(config)
    for name, value in values.items():
        section, key = name.split(".")
        settings[section][key] = value
    return Config.build(settings)


def split(batches: Sequence[TickBatch], config: Config, holdout: float) -> list[list[TickBatch]]:
    """Cuts each symbol's ticks into the searched part and the blocks of the held-out part.

    A basket's members see one another, so they are cut at the same places.
    """
    leaders = {symbol: basket[0] for basket in config.baskets for symbol in basket}
    numbers: dict[str, int] = {}
    groups = [np.zeros(0, np.int32)]
    for batch in batches:
        named = [numbers.setdefault(leaders.get(symbol, symbol), len(numbers)) for symbol in batch.symbols]
        groups.append(np.array(named, np.int32)[batch.rows["symbol"]])
    starts = 1 - holdout + holdout * np.arange(BLOCKS) / BLOCKS
    part_of_tick = np.searchsorted(starts, _shares_before(np.concatenate(groups)), side="right")
    parts: list[list[TickBatch]] = [[] for _ in range(1 + BLOCKS)]
    by_batch = np.split(part_of_tick, np.cumsum([len(batch.rows) for batch in batches]))
    for batch, own in zip(batches, by_batch, strict=False):
        for part in np.unique(own).tolist():
            parts[part].append(batch.take(own == part))
    return parts


@dataclass(frozen=True)
class _Gains:
    """What the engine's scorekeeper added up in the searched part, and then in each held-out block."""

    sums: Array
    counts: Array
    separate: Array  # outcomes that do not overlap, for each part, symbol and horizon

    @property
    def searched_skill(self) -> float:
        return float(self.sums[0] / self.counts[0])

    @property
    def overlap(self) -> float:
        return float(self.counts.sum() / self.separate.sum())


def _fitness(searched: Sequence[TickBatch], start: Config, values: Values) -> float:
    try:
        config = with_values(start, values)
    except InputError:  # these values do not go with the start's other settings
        return math.nan
    return _gains(searched, [], config).searched_skill


def _gains(searched: Sequence[TickBatch], held_out: Sequence[Sequence[TickBatch]], config: Config) -> _Gains:
    engine = Engine(config)
    engine.threads = 1  # other candidates have the other cores
    watch, totals = engine.order_watch(), []
    for part in (searched, *held_out):
        for batch in part:
            engine.process(batch)
        watch.check()
        totals.append(engine.scorekeeper.state.blocks.sum(axis=2))
    padded = [np.pad(total, [(0, len(totals[-1]) - len(total)), (0, 0), (0, 0)]) for total in totals]
    added = np.diff(padded, axis=0, prepend=0)
    pooled = added.sum(axis=(1, 2))
    return _Gains(pooled[:, tallies.GAIN], pooled[:, tallies.SCORED], added[..., tallies.SEPARATE])


def _shares_before(groups: Array) -> Array:
    """For each item, the share of its group that comes before it."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    shares = np.empty(len(groups))
    ranks = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    shares[order] = ranks / sizes[groups[order]]
    return shares


def _check_enough(gains: _Gains) -> None:
    outcomes = int(min(gains.counts[0], gains.counts[1:].sum()))
    parts = gains.separate[0], gains.separate[1:].sum(axis=0)
    separate = int(min(part.max(axis=0, initial=0).min() for part in parts))
    if outcomes < FEWEST_OUTCOMES or separate < FEWEST_SEPARATE:
        raise InputError(
            f"too little data to tune on: the searched and the held-out part each need {FEWEST_OUTCOMES} "
            f"outcomes that are not level, and {FEWEST_SEPARATE} of one symbol that do not overlap, but "
            f"there are only {outcomes:,} and {separate:,}; give more ticks, or a shorter horizon or bar"
        )


def _setting(config: Config, name: str) -> Any:
    section, key = name.split(".")
    return getattr(getattr(config, section), key)


def _including(parameter: Parameter, value: Any) -> Parameter:
    if isinstance(parameter, Choice) and value not in parameter.options:
        return Choice([*parameter.options, value])
    return parameter
