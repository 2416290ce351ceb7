"""The seeded genetic search that `study` and `tune` share."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.config import Config as PymooConfig
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination

from stream_connectors.errors import InputError

PymooConfig.warnings["not_compiled"] = False  # it would go to standard output

Values = dict[str, Any]
Fitness = Callable[[Values], float]
Map = Callable[[Fitness, list[Values]], Iterable[float]]
Progress = Callable[[int, int, float], None]  # candidates done, of how many, best fitness so far


class Parameter(Protocol):
    """Something to search over. Its gene is a number from 0 to 1."""

    def value(self, gene: float) -> Any: ...

    def gene(self, value: Any) -> float: ...


@dataclass(frozen=True)
class Real:
    """Both bounds are included. With `log`, ratios count rather than differences."""

    low: float
    high: float
    log: bool = False

    def value(self, gene: float) -> float:
        exact = _between(self.low, self.high, gene, self.log)
        return min(max(float(f"{exact:.3g}"), self.low), self.high)  # three digits read well in a file

    def gene(self, value: float) -> float:
        return _share(self.low, self.high, value, self.log)


@dataclass(frozen=True)
class Integer:
    """Both bounds are included. With `log`, ratios count rather than differences."""

    low: int
    high: int
    log: bool = False

    def value(self, gene: float) -> int:
        return min(int(_between(self.low, self.high + 1, gene, self.log)), self.high)

    def gene(self, value: int) -> float:
        return _share(self.low, self.high + 1, value + 0.5, self.log)


@dataclass(frozen=True)
class Choice:
    """Children resemble their parents, so list like options next to each other."""

    options: Sequence[Any]

    def value(self, gene: float) -> Any:
        return self.options[Integer(0, len(self.options) - 1).value(gene)]

    def gene(self, value: Any) -> float:
        return Integer(0, len(self.options) - 1).gene(self.options.index(value))


@dataclass(frozen=True)
class Winner:
    values: Values
    fitness: float
    tried: int  # different candidates


def search(
    fitness: Fitness,
    space: Mapping[str, Parameter],
    *,
    population: int,
    generations: int,
    seed: int = 0,
    start: Values | None = None,
    enough: float = math.inf,
    map: Map = map,
    progress: Progress | None = None,
) -> Winner:
    """The values with the highest fitness, of `population` × `generations` candidates.

    `start` is the first candidate, exactly as given, and wins ties. NaN and minus infinity mark a
    candidate as unfit. The search ends early with a generation that reaches `enough`.
    `map` may be an executor's: the result depends on the seed alone.
    """
    if population < 2 or generations < 1 or seed < 0:
        raise InputError("the search needs a population of 2 or more, 1 generation or more and a seed from 0")
    first_genes = np.random.default_rng([seed, 1]).random((population, len(space)))
    if start is not None:
        first_genes[0] = [parameter.gene(start[name]) for name, parameter in space.items()]
    algorithm = GA(pop_size=population, sampling=first_genes, eliminate_duplicates=False)
    algorithm.setup(Problem(n_var=len(space), xl=0.0, xu=1.0), seed=seed, termination=NoTermination())

    scores: dict[str, float] = {}
    best_values, best = Values(), -math.inf
    for generation in range(generations):
        brood = algorithm.ask()
        candidates = [_decode(space, genes) for genes in brood.get("X")]
        if generation == 0 and start is not None:
            candidates[0] = {name: start[name] for name in space}
        fresh = {repr(values): values for values in candidates if repr(values) not in scores}
        results = zip(fresh.items(), map(fitness, list(fresh.values())), strict=True)
        for done, ((key, values), score) in enumerate(results, 1):
            scores[key] = -math.inf if math.isnan(score) else float(score)
            if scores[key] > best or not best_values:
                best_values, best = values, scores[key]
            if progress and done < len(fresh):
                progress(generation * population + done, generations * population, best)
        if progress:
            progress((generation + 1) * population, generations * population, best)
        if best >= enough:
            break
        brood.set("F", np.array([[-scores[repr(values)]] for values in candidates]))
        algorithm.tell(infills=brood)
    return Winner(best_values, best, len(scores))


def _decode(space: Mapping[str, Parameter], genes: Iterable[float]) -> Values:
    pairs = zip(space.items(), genes, strict=True)
    return {name: parameter.value(float(gene)) for (name, parameter), gene in pairs}


def _between(low: float, high: float, share: float, log: bool) -> float:
    return low * math.pow(high / low, share) if log else low + (high - low) * share


def _share(low: float, high: float, value: float, log: bool) -> float:
    if value <= low or value >= high:
        return float(value > low)
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)
