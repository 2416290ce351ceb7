"""The GRASC-F experiment: do the shapes in one window tell the direction of the next?"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike
from scipy.special import bdtrc, betaincinv

from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_engine.compiled.kernel import Array
from stream_engine.config.receptors import AlphabetConfig, Length
from stream_engine.config.section import Section
from stream_engine.records.steps import LEVEL
from stream_engine.research.genetic import Choice, Integer, Parameter, Progress, Real, Values, search
from stream_engine.research.grasc import Experiment, Fitted
from stream_engine.research.tracked import tracked_prices

FEWEST_WINDOWS = 40
SIGNIFICANCE = 0.01
EDGE, NO_EDGE = "better than the baseline", "no evidence of skill"

_TIE_BREAK = 1e-9  # of two equally fit candidates, the one that calls more windows wins
_STEPS_PER_CANDIDATE = 4  # at the least
_BREAKPOINTS = (10, 13, 16, 20, 25, 32, 40, 50, 63, 80, 100)
_RANGES: dict[str, Parameter] = {
    "capacity": Integer(16, 300),
    "reinforcement": Real(0.01, 0.1),
    "forgetting": Real(1e-5, 0.01, log=True),
    "min_strength": Real(0.001, 0.1, log=True),
    "radius": Real(0.01, 0.1),
    "initial_strength": Real(0.002, 0.2, log=True),
}
_FIRST_GUESS = {
    "capacity": 300,
    "reinforcement": 0.1,
    "forgetting": 0.0002,
    "min_strength": 0.01,
    "radius": 0.05,
    "initial_strength": 0.02,
}


class StudyConfig(Section, frozen=True, kw_only=True):
    window: Annotated[int, Meta(ge=1, le=100_000)]
    min_coverage: Annotated[float, Meta(ge=0, le=1)] = 0.5
    k: Annotated[int, Meta(ge=1, le=1000)] = 3
    shortest: Length = 4
    longest: Length = 11
    population: Annotated[int, Meta(ge=2, le=10_000)] = 20
    generations: Annotated[int, Meta(ge=1, le=10_000)] = 10
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        AlphabetConfig(shortest=self.shortest, longest=self.longest)
        if self.window < (least := _STEPS_PER_CANDIDATE * max(self.shortest, 2)):
            raise InputError(
                f"a window of {self.window} steps cannot hold {self.shortest} segments; use {least} or more"
            )


@dataclass(frozen=True)
class Study:
    config: StudyConfig
    parameters: Values  # the search's winner
    fitness: float  # on the validation set
    experiment: Experiment
    fitted: Fitted
    windows: Array  # those of the test set, counted from 0 in the series
    directions: Array  # for each: 1 up, -1 down, 0 rejected
    actual: Array  # for each: 1 if the next window rose, else -1

    def summary(self) -> dict[str, Any]:
        """Plain values. Accuracy and baseline are over the test windows called, and None without any."""
        called = self.directions != 0
        calls, right = int(called.sum()), int((self.directions == self.actual).sum())
        ups = int((self.actual[called] > 0).sum())
        baseline = max(ups, calls - ups) / calls if calls else None
        p_value = float(bdtrc(right - 1, calls, baseline)) if right else 1.0
        training = self.experiment.training
        return {
            "verdict": EDGE if p_value < SIGNIFICANCE else NO_EDGE,
            "accuracy": right / calls if calls else None,
            "accuracy_interval": _exact_interval(right, calls) if calls else None,
            "baseline": baseline,
            "p_value": p_value,
            "coverage": calls / len(called),
            "called": calls,
            "window": self.config.window,
            "training_windows": training,
            "validation_windows": int(self.windows[0]) - training,
            "test_windows": len(called),
            "validation_fitness": self.fitness if self.fitness >= 0 else None,
            "receptors": int(np.count_nonzero(self.fitted.alphabet.strengths)),
            "parameters": self.parameters,
        }


def study(prices: ArrayLike, window: int, *, progress: Progress | None = None, **settings: float) -> Study:
    """Runs the experiment on a row of prices, or on a DataFrame of one symbol's ticks.

    The keywords are the other fields of `StudyConfig`. The test set takes no part in the search.
    """
    config = StudyConfig.build({"window": window, **settings})
    windows, labels = _labelled_windows(_checked(prices), config.window)
    training, tested = len(labels) // 2, len(labels) - round(len(labels) / 4)
    for name, part in (("training", labels[:training]), ("validation", labels[training:tested])):
        if len(set(part.tolist())) < 2:
            raise InputError(
                f"the price {'rises' if part[0] > 0 else 'falls or stays'} after every {name} window, and "
                "both classes are needed; use a shorter window or a longer series"
            )
    experiment = Experiment(windows, labels, training, config.k)

    def fit(values: Values, end: int) -> Fitted:
        rules = {name: values[name] for name in _RANGES}
        alphabet = AlphabetConfig(shortest=config.shortest, longest=config.longest, **rules)
        return experiment.fit(values["breakpoints"], alphabet, end)

    def fitness(values: Values) -> float:
        if values["initial_strength"] <= values["min_strength"]:
            return -np.inf
        directions = fit(values, tested).directions
        tie_break = _TIE_BREAK * np.count_nonzero(directions) / len(directions)
        return fitness_of(directions, labels[training:tested], config.min_coverage) + float(tie_break)

    most = config.window // _STEPS_PER_CANDIDATE - 1
    breakpoints = sorted({min(count, most) for count in _BREAKPOINTS})
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        winner = search(
            fitness,
            {"breakpoints": Choice(breakpoints), **_RANGES},
            population=config.population,
            generations=config.generations,
            seed=config.seed,
            start={"breakpoints": breakpoints[-1], **_FIRST_GUESS},
            map=threads.map,
            progress=progress,
            enough=1.0,
        )
    fitted, test = fit(winner.values, len(labels)), np.arange(tested, len(labels))
    validated, directions = np.split(fitted.directions, [tested - training])
    best = fitness_of(validated, labels[training:tested], config.min_coverage)
    return Study(config, winner.values, best, experiment, fitted, test, directions, labels[test])


def fitness_of(directions: Array, labels: Array, min_coverage: float) -> float:
    """One less the mean error of the two classes; below 0 if too few windows are called."""
    called = directions != 0
    if called.mean() < min_coverage or not called.any():
        return float(called.mean() - 1)
    rights = [directions[called & (labels == label)] == label for label in (1, -1)]
    return float(np.mean([right.mean() if len(right) else 0.0 for right in rights]))


def _checked(prices: Any) -> Array:
    if hasattr(prices, "columns"):
        return tracked_prices(frame_batches(prices))
    try:
        row = np.asarray(prices, float)
    except (TypeError, ValueError):
        raise InputError("prices must be a row of numbers, or a DataFrame of ticks") from None
    if row.ndim != 1 or not (np.isfinite(row) & (row > 0)).all():
        raise InputError("prices must be one row of positive, finite numbers")
    return row


def _labelled_windows(prices: Array, window: int) -> tuple[Array, Array]:
    """Rows of log prices, each with the direction of the next from its open to its close. Level is down."""
    count = len(prices) // window
    if count <= FEWEST_WINDOWS:
        raise InputError(
            f"{len(prices):,} steps make {count} windows of {window:,}, and a study needs "
            f"{FEWEST_WINDOWS + 1}; give {(FEWEST_WINDOWS + 1) * window:,} steps or a shorter window"
        )
    rows = prices[: count * window].reshape(count, window)
    windows = np.log(rows / rows[:, :1])
    return windows[:-1], np.where(windows[1:, -1] > LEVEL, 1, -1).astype(np.int8)


def _exact_interval(right: int, calls: int) -> list[float]:
    """Clopper and Pearson's, at 95%."""
    return [
        float(betaincinv(right, calls - right + 1, 0.025)) if right else 0.0,
        float(betaincinv(right + 1, calls - right, 0.975)) if right < calls else 1.0,
    ]
