"""The network by itself, on named numbers in any units."""

import functools
import math
import operator
import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array, bind, inline, kernel
from stream_engine.compiled.lines import dot_lines
from stream_engine.compiled.maths import copy_into
from stream_engine.config.network import NetworkConfig
from stream_engine.models.least_squares import observe, tangent
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    adapt,
    blank_network,
    fit_of,
    network_settings,
    node_output,
)

Features = Mapping[Any, Any]

SCALING_SAMPLES = 256
MAX_FEATURES = 1000
GIVEN, MIDDLE, HALF_RANGE, SCALED = range(4)  # rows of the table of inputs; its last column is the constant


class StandaloneNetwork:
    """Scales each feature by its range over the first samples.

    A new scale would change what the nodes mean, so while it settles they are learned afresh each time the
    number of samples has doubled.
    """

    def __init__(self, config: NetworkConfig, logistic: bool) -> None:
        self._config, self._logistic = config, logistic
        self._first_samples: list[tuple[Features, float]] = []
        self._settled = False
        self._origin = 0.0  # of the target
        self._start([], np.zeros((1, 0)))

    def learn(self, x: Features, y: float) -> None:
        if not math.isfinite(y):
            raise InputError(f"the target must be a finite number, not {y}")
        if not self._read(x):
            self._add_features({name: x[name] for name in sorted(x.keys() - set(self.names), key=repr)})
            self._read(x)
        if not self._settled:
            self._first_samples.append((dict(x), y))
            if len(self._first_samples).bit_count() == 1:
                self._rescale()
                return
        _kernels()[0](self._inputs, self.state, self._settings, y - self._origin)

    def predict(self, x: Features) -> float:
        self._read(x)
        return self._origin + _kernels()[1](self._inputs, self.state, self._settings)

    def centres(self) -> list[dict[Hashable, float]]:
        points = self.state.centres[0].T[self.state.widths[0] > 0][:, : len(self.names)]
        points = points * self._inputs[HALF_RANGE, :-1] + self._inputs[MIDDLE, :-1]
        return [dict(zip(self.names, point, strict=True)) for point in points.tolist()]

    def __getstate__(self) -> dict[str, Any]:
        """All but scratch space, so that a prediction leaves no trace in a pickle."""
        inputs = self._inputs.copy()
        inputs[[GIVEN, SCALED], :-1] = 0
        return {**vars(self), "_inputs": inputs, "_settings": None, "_pack": None, "_pick": None}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self._prepare()

    def _read(self, x: Features) -> bool:
        """Copies in the known features, and says whether there were no others."""
        try:
            self._pack(self._inputs, 0, *self._pick(x))
            return len(x) == len(self.names)
        except (KeyError, struct.error):
            self._inputs[GIVEN, :-1] = [_number(name, x.get(name)) for name in self.names]
            return x.keys() <= set(self.names)

    def _start(self, names: list[Hashable], seen: Array) -> None:
        self.names = names
        low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
        middle, half_range = np.nan_to_num([low / 2 + high / 2, high / 2 - low / 2])
        self._inputs = np.ones((4, len(names) + 1))
        self._inputs[MIDDLE] = [*middle, 0]
        self._inputs[HALF_RANGE, :-1] = np.where(half_range, half_range, np.where(middle, abs(middle), 1))
        blank = blank_network(self._config, max(len(names), 1), len(names) + 1)
        self.state = NetworkState(*(part[np.newaxis] for part in blank))
        self._prepare()

    def _prepare(self) -> None:
        names = self.names
        self._settings = network_settings(self._config, self.state.weights.shape[1], self._logistic)
        self._pack: Callable[..., None] = struct.Struct(f"{len(names)}d").pack_into
        self._pick = operator.itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]

    def _rescale(self) -> None:
        samples, names = self._first_samples, sorted(self.names, key=repr)
        self._start(names, np.array([[_number(name, x.get(name)) for name in names] for x, _ in samples]))
        self._origin = 0.0 if self._logistic else math.fsum(y for _, y in samples) / len(samples)
        for x, y in samples:
            self._read(x)
            _kernels()[0](self._inputs, self.state, self._settings, y - self._origin)
        if len(samples) >= SCALING_SAMPLES:
            self._first_samples, self._settled = [], True

    def _add_features(self, x: Features) -> None:
        """Keeps what has been learned, as if the features had so far stood at these values."""
        if len(self.names) + len(x) > MAX_FEATURES:
            raise InputError(f"the network takes at most {MAX_FEATURES} features")
        old, scales = self.state, self._inputs[MIDDLE : HALF_RANGE + 1, :-1]
        dimensions = len(self.names)
        self._start([*self.names, *x], np.array([[*scales[0], *map(_number, x, x.values())]]))
        self._inputs[MIDDLE : HALF_RANGE + 1, :dimensions] = scales
        kept = np.delete(np.arange(self._config.max_nodes + len(self.names) + 1), np.s_[-1 - len(x) : -1])
        new = self.state
        new.centres[0, :dimensions] = old.centres[0, :dimensions]
        new.recent_points[0, :, :dimensions] = old.recent_points[0, :, :dimensions]
        new.covariance[0][np.ix_(kept, kept)] = old.covariance[0, : len(kept), : len(kept)]
        for part in ("weights", "ridges", "recent_terms"):
            getattr(new, part)[..., kept] = getattr(old, part)[..., : len(kept)]
        for part in ("counts", "widths", "births", "recent_weights", "recent_targets"):
            getattr(new, part)[...] = getattr(old, part)


def _number(name: Hashable, value: Any) -> float:
    """NaN for a value that is missing or not finite."""
    try:
        return float(value) if value is not None and math.isfinite(value) else math.nan
    except TypeError:
        raise InputError(f"feature {name!r} is {value!r}; features must be numbers") from None


@functools.cache
def _kernels() -> tuple[Callable[..., None], Callable[..., float]]:
    example = StandaloneNetwork(NetworkConfig(), False)
    arguments = (example._inputs, example.state, example._settings)
    return bind(_learn, *arguments, 0.0), bind(_predict, *arguments)


@kernel
def _learn(inputs: Array, state: NetworkState, settings: NetworkSettings, target: float) -> None:
    fitted, fit = _output(inputs, state, settings), fit_of(state, 0, settings, inputs.shape[1])
    weight, pull = tangent(fitted, target) if settings.logistic else (1.0, target - fitted)
    observe(fit, settings.terms, weight, pull)
    adapt(state, 0, settings, fit, inputs[SCALED], fitted + pull / weight, weight, 1)


@kernel
def _predict(inputs: Array, state: NetworkState, settings: NetworkSettings) -> float:
    return _output(inputs, state, settings)


@inline
def _output(inputs: Array, state: NetworkState, settings: NetworkSettings) -> float:
    """As log odds, if the network is logistic. Leaves all the terms in scratch."""
    _scale(inputs)
    node_output(state, 0, settings, inputs[SCALED])
    copy_into(settings.terms[settings.nodes :], inputs[SCALED])
    return dot_lines(settings.terms, state.weights[0])


@inline
def _scale(inputs: Array) -> None:
    for j in range(inputs.shape[1]):
        scaled = (inputs[GIVEN, j] - inputs[MIDDLE, j]) / inputs[HALF_RANGE, j]
        inputs[SCALED, j] = scaled if np.isfinite(scaled) else 0.0
