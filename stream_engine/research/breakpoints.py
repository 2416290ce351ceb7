"""Muggeo's piecewise linear regression.

A regression on 1, x, (x − ψ)₊ and −1[x > ψ] lets the line jump at ψ, and Muggeo's step moves ψ to where
the two sides cross. Here one breakpoint steps at a time. All that lies beyond its two neighbours is summed
up in a quadratic, and the points between come from prefix sums, so a step costs the same for any length.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array, inline, kernel

_FEWEST_POINTS = 2  # in a piece
_CROWDED = 3  # a candidate with fewer points than this on one side drops out
_HALVINGS = 10
_SWEEPS = 50

# a, b, c: the least cost of one side is a·v² − 2b·v + c, where v is the line's height at the knot.
Side = tuple[float, float, float]
Knot = tuple[float, int]  # its place, and how many points lie before it


class PiecewiseLine(NamedTuple):
    knots: Array  # the least x, the breakpoints and the greatest x
    heights: Array  # of the line at each knot
    residual: float  # sum of squares

    @property
    def breakpoints(self) -> Array:
        return self.knots[1:-1]

    @property
    def slopes(self) -> Array:
        slopes: Array = np.diff(self.heights) / np.diff(self.knots)
        return slopes


def fit_breakpoints(
    x: ArrayLike, y: ArrayLike, count: int, *, restarts: int = 200, seed: int = 0
) -> PiecewiseLine:
    """The continuous line with `count` breakpoints that fits best, of those that the restarts reach."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.ndim != 1 or x.shape != y.shape or not np.isfinite([x, y]).all():
        raise InputError("x and y must be equally long rows of finite numbers")
    distinct = np.unique(x)
    if count < 0 or restarts < 0 or len(distinct) < _FEWEST_POINTS * (count + 1):
        raise InputError(
            f"count and restarts must be 0 or more, and {count} breakpoints need "
            f"{_FEWEST_POINTS * (count + 1)} different values of x; there are {len(distinct)}"
        )
    order = np.argsort(x, kind="stable")
    span, level = np.ptp(distinct), y.mean()
    places, centred = (x[order] - distinct[0]) / span, y[order] - level
    knots = _even_knots((distinct - distinct[0]) / span, count)
    heights, draws = np.empty_like(knots), np.random.default_rng(seed).random((restarts * (count > 0), 2))
    _search(places, centred, knots, heights, draws, np.empty_like(knots), *_scratch(places, knots))
    residual = np.square(centred - np.interp(places, knots, heights)).sum()
    return PiecewiseLine(distinct[0] + knots * span, heights + level, float(residual))


class Pieces(NamedTuple):
    """Straight pieces of many windows, end to end."""

    slopes: Array
    durations: Array
    bounds: Array  # window i has the pieces from bounds[i] up to bounds[i + 1]


def fit_windows(windows: Array, candidates: int, least_gains: Array) -> Pieces:
    """Fits each row, starting from evenly spaced candidates.

    One drops out if it crowds a neighbour or an end, or lowers the sum of squares by no more than the
    row's least gain.
    """
    length = windows.shape[1]
    places = np.linspace(0, 1, length)
    knots = np.tile(_even_knots(places, candidates), (len(windows), 1))
    heights, kept = np.zeros_like(knots), np.empty(len(windows), np.int64)
    centred = windows - windows.mean(axis=1, keepdims=True)
    _fit_rows(places, centred, least_gains, knots, heights, kept, *_scratch(places, knots[0]))
    used = np.arange(candidates + 1) < kept[:, None] - 1
    durations = np.diff(knots)[used] * (length - 1)
    return Pieces(np.diff(heights)[used] / durations, durations, np.append(0, np.cumsum(kept - 1)))


def _even_knots(places: Array, count: int) -> Array:
    after = np.arange(1, count + 1) * len(places) // (count + 1)
    return np.concatenate([[0.0], (places[after - 1] + places[after]) / 2, [1.0]])


def _scratch(places: Array, knots: Array) -> tuple[Array, Array]:
    return np.zeros((len(places) + 1, 5)), np.zeros((len(knots), 3))


@kernel
def _search(
    x: Array, y: Array, knots: Array, heights: Array, draws: Array, trial: Array, sums: Array, sides: Array
) -> None:
    _accumulate(x, y, sums)
    best = _descend(x, sums, knots, sides, -np.inf, 1e-10)[1]
    for restart in range(len(draws)):
        if _shake(x, knots, trial, draws[restart], restart % 2 == 1):
            # A rough descent is enough to tell a better valley.
            cost = _descend(x, sums, trial, sides, -np.inf, 1e-4)[1]
            if cost < best:
                best = _descend(x, sums, trial, sides, -np.inf, 1e-10)[1]
                for index in range(len(knots)):
                    knots[index] = trial[index]
    _solve_heights(x, sums, knots, sides, heights)


@kernel
def _fit_rows(
    x: Array, rows: Array, gains: Array, knots: Array, heights: Array, kept: Array, sums: Array, sides: Array
) -> None:
    for row in range(len(rows)):
        _accumulate(x, rows[row], sums)
        kept[row] = _descend(x, sums, knots[row], sides, gains[row], 1e-2)[0]
        _solve_heights(x, sums, knots[row, : kept[row]], sides, heights[row])


@inline
def _accumulate(x: Array, y: Array, sums: Array) -> None:
    for point in range(len(x)):
        terms = (x[point], x[point] ** 2, y[point], x[point] * y[point], y[point] ** 2)
        for column in range(5):
            sums[point + 1, column] = sums[point, column] + terms[column]


@inline
def _shake(x: Array, knots: Array, trial: Array, draw: Array, nearby: bool) -> bool:
    """Moves one breakpoint a few points along, or anywhere. Returns whether it has room there."""
    for index in range(len(knots)):
        trial[index] = knots[index]
    moved = 1 + int(draw[0] * (len(knots) - 2))
    point = _knot(x, knots[moved])[1] + 8 * draw[1] - 4 if nearby else draw[1] * (len(x) - 1)
    if not 1 <= point < len(x) - 2:
        return False
    place = x[int(point)] + point % 1 * (x[int(point) + 1] - x[int(point)])
    while trial[moved - 1] > place:
        trial[moved], moved = trial[moved - 1], moved - 1
    while trial[moved + 1] < place:
        trial[moved], moved = trial[moved + 1], moved + 1
    trial[moved] = place
    return _room(_knot(x, trial[moved - 1]), _knot(x, place), _knot(x, trial[moved + 1])) >= _FEWEST_POINTS


@inline
def _descend(
    x: Array, sums: Array, knots: Array, sides: Array, least_gain: float, precision: float
) -> tuple[int, float]:
    """Sweeps until the cost settles. Returns how many knots are left, at the front, and the cost."""
    count, cost = len(knots), np.inf
    for _ in range(_SWEEPS):
        count_before, cost_before = count, cost
        count, cost = _sweep(x, sums, knots[:count], sides, least_gain)
        if count == count_before and cost_before - cost <= precision * cost:
            break
    return count, cost


@inline
def _sweep(x: Array, sums: Array, knots: Array, sides: Array, least_gain: float) -> tuple[int, float]:
    _fill_right_sides(x, sums, knots, sides)
    kept, left, before = 1, (0.0, 0.0, 0.0), _knot(x, 0.0)
    for index in range(1, len(knots) - 1):
        after, right = _knot(x, knots[index + 1]), _side(sides[index + 1])
        knot, cost = _step(x, sums, left, before, _knot(x, knots[index]), after, right)
        gain = _cost(_extend(sums, left, before, after)[0], right) - cost
        if least_gain < 0 or (gain > least_gain and _room(before, knot, after) >= _CROWDED):
            knots[kept], kept = knot[0], kept + 1
            left, before = _extend(sums, left, before, knot)[0], knot
    knots[kept] = 1.0
    return kept + 1, sums[-1, 4] + _cost(_extend(sums, left, before, _knot(x, 1.0))[0], (0.0, 0.0, 0.0))


@inline
def _step(
    x: Array, sums: Array, left: Side, before: Knot, knot: Knot, after: Knot, right: Side
) -> tuple[Knot, float]:
    """Muggeo's step, halved until it lowers the cost: taken whole, it cycles."""
    (to_left, left_slope), (to_right, right_slope) = (
        _extend(sums, left, before, knot),
        _extend(sums, right, after, knot),
    )
    cost = _cost(to_left, to_right)
    stride = (to_left[1] / to_left[0] - to_right[1] / to_right[0]) / (right_slope - left_slope)
    for _ in range(_HALVINGS):
        trial = _knot(x, knot[0] + stride)
        if _room(before, trial, after) >= _FEWEST_POINTS:
            trial_cost = _cost(_extend(sums, left, before, trial)[0], _extend(sums, right, after, trial)[0])
            if trial_cost < cost:
                return trial, trial_cost
        stride /= 2
    return knot, cost


@inline
def _extend(sums: Array, side: Side, start: Knot, end: Knot) -> tuple[Side, float]:
    """A side carried over one more piece, either way; and that piece's slope if its end is left free."""
    first, last = min(start[1], end[1]), max(start[1], end[1])
    low, high, count, origin, run = sums[first], sums[last], last - first, start[0], end[0] - start[0]
    sum_x, sum_y = high[0] - low[0], high[2] - low[2]
    # On the piece the line is (1 − t)·(height at the start) + t·(height at the end).
    sum_t = (sum_x - count * origin) / run
    sum_tt = (high[1] - low[1] - 2 * origin * sum_x + count * origin**2) / run**2
    sum_ty = (high[3] - low[3] - origin * sum_y) / run
    weight, pull, coupling = side[0] + count - 2 * sum_t + sum_tt, side[1] + sum_y - sum_ty, sum_t - sum_tt
    carried = (sum_tt - coupling**2 / weight, sum_ty - coupling * pull / weight, side[2] - pull**2 / weight)
    end_height = carried[1] / carried[0]
    return carried, (end_height - (pull - coupling * end_height) / weight) / run


@inline
def _cost(left: Side, right: Side) -> float:
    """The least sum of squares with the two sides joined, less the constant Σy²."""
    return left[2] + right[2] - (left[1] + right[1]) ** 2 / (left[0] + right[0])


@inline
def _fill_right_sides(x: Array, sums: Array, knots: Array, sides: Array) -> None:
    right, after = (0.0, 0.0, 0.0), _knot(x, 1.0)
    sides[len(knots) - 1, 0], sides[len(knots) - 1, 1], sides[len(knots) - 1, 2] = right
    for index in range(len(knots) - 2, -1, -1):
        knot = _knot(x, knots[index])
        right, after = _extend(sums, right, after, knot)[0], knot
        sides[index, 0], sides[index, 1], sides[index, 2] = right


@inline
def _solve_heights(x: Array, sums: Array, knots: Array, sides: Array, heights: Array) -> None:
    _fill_right_sides(x, sums, knots, sides)
    left = (0.0, 0.0, 0.0)
    for index in range(len(knots)):
        if index:
            left = _extend(sums, left, _knot(x, knots[index - 1]), _knot(x, knots[index]))[0]
        heights[index] = (left[1] + sides[index, 1]) / (left[0] + sides[index, 0])


@inline
def _side(row: Array) -> Side:
    return row[0], row[1], row[2]


@inline
def _room(before: Knot, knot: Knot, after: Knot) -> int:
    return min(knot[1] - before[1], after[1] - knot[1])


@inline
def _knot(x: Array, place: float) -> Knot:
    if not 0 < place < 1:
        return place, len(x) * (place >= 1)
    guess = int(place * (len(x) - 1)) + 1  # right for evenly spaced points
    if x[guess - 1] < place <= x[guess]:
        return place, guess
    return place, int(np.searchsorted(x, place))
