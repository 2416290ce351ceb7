"""Sample selection for portfolio methods: the live model's distances, on exact numbers and all of history."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array, kernel
from stream_engine.config.neighbours import Selector
from stream_engine.models.neighbours.distances import add_cell_gap, add_moments, add_squared_gap, correlate

_PARAMETERS = {"histogram": "edges", "kernel": "radius", "nearest": "k", "correlation": "rho"}
_ROUNDING = 1e-12  # lets an exact copy of the window pass rho=1


def select_similar(
    relatives: ArrayLike,
    window: int,
    method: Selector = "nearest",
    *,
    k: int | None = None,
    radius: float | None = None,
    rho: float | None = None,
    edges: ArrayLike | None = None,
) -> NDArray[np.intp]:
    """The sorted rows i whose preceding rows, i - window to i - 1, are similar to the last `window` rows.

    `relatives` is periods × assets, or one asset's series. Windows are compared as flat vectors.

    - "nearest": the `k` at the least Euclidean distance, or all if there are fewer. Earlier rows win ties.
    - "kernel": those at a Euclidean distance of `radius` or less.
    - "correlation": those with a Pearson correlation of `rho` or more. A flat window matches nothing.
    - "histogram": those with every entry in the same cell. `edges` are the cut points between cells, and a
      value on one belongs to the cell above.

    >>> select_similar([1.1, 0.9, 1.0, 1.1, 0.9, 1.2, 1.1, 0.9], window=2, k=2).tolist()
    [2, 5]
    """
    _check_parameters(method, {"k": k, "radius": radius, "rho": rho, "edges": edges})
    window = _whole_number("window", window, least=1)
    series = _periods_by_assets(relatives).T.copy()
    count = max(series.shape[1] - window, 0)
    if method == "histogram":
        cells = np.searchsorted(_cut_points(edges), series, side="right")
        similar = _scored(_cell_gaps, cells, window, count) == 0
    elif method == "kernel":
        limit = _number("radius", radius, 0, np.inf)
        similar = np.sqrt(_scored(_squared_distances, series, window, count)) <= limit
    elif method == "correlation":
        limit = _number("rho", rho, -1, 1)
        similar = _scored(_correlations, series, window, count) >= limit - _ROUNDING
    else:
        similar = _least(_scored(_squared_distances, series, window, count), _whole_number("k", k, least=0))
    return np.flatnonzero(similar) + window


def _scored(score: Any, series: Array, window: int, count: int) -> Array:
    """Runs one of the kernels below over the `count` windows that have a row after them."""
    scores = np.zeros(count, series.dtype)
    if count:
        score(series, series[:, -window:].flatten(), scores)
    return scores


def _least(distances: Array, k: int) -> Array:
    if not 0 < k < len(distances):
        return np.full(len(distances), k > 0)
    farthest = np.partition(distances, k - 1)[k - 1]
    chosen: Array = distances < farthest
    chosen[np.flatnonzero(distances == farthest)[: k - np.count_nonzero(chosen)]] = True
    return chosen


# Windows overlap, so one entry of every window is a slice of an asset's series, and nothing is copied.
@kernel
def _squared_distances(series: Array, query: Array, distances: Array) -> None:
    for j in range(len(query)):
        asset, lag = divmod(j, len(query) // len(series))
        add_squared_gap(distances, series[asset][lag:], query[j], j == 0)


@kernel
def _cell_gaps(cells: Array, query: Array, gaps: Array) -> None:
    for j in range(len(query)):
        asset, lag = divmod(j, len(query) // len(cells))
        add_cell_gap(gaps, cells[asset][lag:], query[j], j == 0)


@kernel
def _correlate_windows(series: Array, query: Array, correlations: Array, moments: Array) -> None:
    for j in range(len(query)):
        asset, lag = divmod(j, len(query) // len(series))
        add_moments(
            moments, series[asset][lag : lag + len(correlations)], series[0], query[j] - query[0], j == 0
        )
    correlate(correlations, moments, query)


def _correlations(series: Array, query: Array, correlations: Array) -> None:
    _correlate_windows(series, query, correlations, np.empty((3, len(correlations))))


def _check_parameters(method: str, parameters: dict[str, Any]) -> None:
    if method not in _PARAMETERS:
        raise InputError(f"unknown method {method!r}; the methods are {', '.join(_PARAMETERS)}")
    given = [name for name, value in parameters.items() if value is not None]
    if given != [_PARAMETERS[method]]:
        raise InputError(
            f"method {method!r} needs {_PARAMETERS[method]}= and no other size;"
            f" it was given {' and '.join(given) or 'none'}"
        )


def _periods_by_assets(relatives: ArrayLike) -> Array:
    table = _floats("relatives", relatives)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(f"relatives must be periods × assets, with one asset or more, not {table.shape}")
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise InputError(f"relatives has {table[row, column]} in row {row}, column {column}; fill or drop it")
    return table


def _cut_points(edges: Any) -> Array:
    points = np.atleast_1d(_floats("edges", edges))
    if points.ndim != 1 or np.isnan(points).any():
        raise InputError("edges must be one list of cut points, such as [0.99, 1.0, 1.01]")
    return np.sort(points)


def _floats(name: str, values: Any) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from None


def _whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Real) or not float(value).is_integer() or value < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
    return int(float(value))


def _number(name: str, value: Any, low: float, high: float) -> float:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)
