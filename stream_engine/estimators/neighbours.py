"""Window matching as a river classifier."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import base

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array, bind, inline, kernel
from stream_engine.config.neighbours import NeighbourConfig, Selector
from stream_engine.estimators.inputs import Labels, window_of
from stream_engine.models.neighbours.memory import Memory, MemorySettings, ask, build_memory, hold, teach
from stream_engine.models.neighbours.selectors import grade
from stream_engine.records.stage import Slots

MAX_RETURNS = 2048
_DEFAULTS = NeighbourConfig()
_SCALE_MEMORY = 1024  # samples


class WindowMatchClassifier(base.Classifier):
    """Tells two classes apart by the labels of the stored windows that are like the present one.

    `x` is one window of returns in the order of its sorted keys, the newest last. They may be in any
    unit: the model scales them by their running size. A shorter window counts as level before its start.

    Parameters
    ----------
    selector
        "nearest", "kernel", "correlation" or "histogram".
    windows
        How many of the newest returns the experts compare. By default 1, 2, 4 and so on, and all of them.
    capacity
        How many windows are stored.
    k, radius, rho, cells
        The neighbourhood sizes of the four selectors. Each length and size makes one expert.
    shrinkage
        Coin tosses added to each selection.

    Examples
    --------
    Up follows a large return of either sign, which no linear model can see:

    >>> import random
    >>> from river import evaluate, metrics
    >>> draw = random.Random(0).gauss
    >>> windows = [{lag: draw(0, 0.01) for lag in range(4)} for _ in range(2000)]
    >>> stream = [(x, abs(x[3]) > 0.007) for x in windows]
    >>> accuracy = evaluate.progressive_val_score(stream, WindowMatchClassifier(), metrics.Accuracy())
    >>> accuracy.get() > 0.9
    True
    """

    def __init__(
        self,
        selector: Selector = _DEFAULTS.selector,
        windows: Sequence[int] | None = None,
        capacity: int = _DEFAULTS.capacity,
        k: int | Sequence[int] = (8, 32, 128),
        radius: float | Sequence[float] = _DEFAULTS.radius,
        rho: float | Sequence[float] = _DEFAULTS.rho,
        cells: int | Sequence[int] = _DEFAULTS.cells,
        shrinkage: float = 2.0,
    ) -> None:
        self.selector, self.windows, self.capacity, self.shrinkage = selector, windows, capacity, shrinkage
        self.k, self.radius, self.rho, self.cells = k, radius, rho, cells
        several = {"k": k, "radius": radius, "rho": rho, "cells": cells, "windows": windows}
        self._config = NeighbourConfig.build(
            {"selector": selector, "capacity": capacity, "shrinkage": shrinkage}
            | {name: np.atleast_1d(values) for name, values in several.items() if values is not None}
        )
        self._labels = Labels()
        self._samples: deque[tuple[Array, int]] = deque(maxlen=capacity)
        self._start(width=0)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        returns = window_of(x)
        if len(returns) > MAX_RETURNS:
            raise InputError(f"a window can have {MAX_RETURNS} returns at most, not {len(returns)}")
        outcome = self._labels.outcome_of(y)
        _, learn = _kernels()
        if len(returns) > self._width and self.windows is None:
            self._start(len(returns))
            for sample in self._samples:
                learn(*sample, self._scale, self._memory, self._settings)
        self._samples.append((returns, outcome))
        learn(returns, outcome, self._scale, self._memory, self._settings)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        predict, _ = _kernels()
        return self._labels.chances(predict(window_of(x), self._scale, self._memory, self._settings))

    def _start(self, width: int) -> None:
        """Makes a blank memory for windows of this many returns."""
        doublings = (2**power for power in range(width.bit_length()))
        lengths = (*doublings, max(width, 1)) if self.windows is None else self._config.windows
        blank, self._settings = build_memory(self._config, lengths, horizons=1, studies=1, basket_width=1)
        slots = Slots(blank)
        slots.reserve(1)
        self._width, self._memory = width, slots.state
        self._scale = np.zeros(2)  # mean absolute return, and samples in it


@functools.cache
def _kernels() -> tuple[Callable[..., float], Callable[..., None]]:
    """Kept out of the instances, which must pickle."""
    model = WindowMatchClassifier()
    state = (model._scale, model._memory, model._settings)
    return bind(_predict, np.zeros(1), *state), bind(_learn, np.zeros(1), 1, *state)


@kernel
def _predict(returns: Array, scale: Array, memory: Memory, settings: MemorySettings) -> float:
    return _forecast(returns, scale, memory, settings)


@inline
def _forecast(returns: Array, scale: Array, memory: Memory, settings: MemorySettings) -> float:
    window, status = memory.window[0], memory.status[0]
    is_new = (
        memory.asked[0].number == status.last_stored
    )  # else learning can reuse the search that predicting made
    for j in range(len(window)):
        known = j < len(returns) and scale[0] > 0
        graded = grade(returns[-1 - j] / scale[0], settings.top_grades[1]) if known else 0
        is_new |= graded != window[j]
        window[j] = graded
    if is_new:
        ask(memory, 0, 0, settings)
    return float(memory.p_up[0, 0])


@kernel
def _learn(returns: Array, outcome: int, scale: Array, memory: Memory, settings: MemorySettings) -> None:
    size = 0.0
    for value in returns:
        size += abs(value) / len(returns)
    if size:
        scale[1] = min(scale[1] + 1, _SCALE_MEMORY)
        scale[0] += (size - scale[0]) / scale[1]
    _forecast(returns, scale, memory, settings)
    hold(memory, 0, 0, 0)
    teach(memory, 0, 0, 0, outcome, 1.0)
