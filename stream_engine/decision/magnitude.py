"""Whether the price will move, and how far: `p_move` and `expected_bps`.

Steps are sorted into cells by how busy the price has been and how sure `p_up` is. Each cell keeps what
followed its steps, so the forecasts are calibrated by construction. Only those that beat the spread get
called, and that picks the ones that are too bold. So they are cut to what such forecasts have come to.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import follow
from stream_engine.config.engine import Config
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ByLane, ByPlace, Limits, Stage
from stream_engine.records.steps import Piece, lessons_of, step_count

BUSY_CELLS, SURE_CELLS = 8, 6
MEMORY = 200.0  # outcomes that do not overlap
CELL_PRIOR = 3.0  # of those: how firmly a cell leans on the record of all cells
SLOPE_PRIOR, SLOPE_MEMORY = 10.0, 2000.0
LARGEST = 10.0  # usual moves a step

# The counts are of outcomes that do not overlap.
CELL = np.dtype([("seen", "f8"), ("moved", "f8"), ("moves", "f8"), ("size", "f8")])
FORECAST = np.dtype([("cell", "i8"), ("unit", "f8"), ("lean", "f8"), ("promise", "f8")])
# The two sums of a regression of what happened on what was forecast.
SLOPE = np.dtype([("products", "f8"), ("squares", "f8")])


class MagnitudeState(NamedTuple):
    busy: Array  # the recent share of steps that moved
    overall: ByLane
    slope: ByLane
    promises: ByLane  # the slope over the forecasts that beat the quoted spread
    cells: ByLane
    forecasts: ByPlace


class Magnitude(Stage[MagnitudeState]):
    def __init__(self, config: Config) -> None:
        lanes, count = Lanes(config), len(config.horizons)
        blank = MagnitudeState(
            np.zeros(()),
            np.zeros(count, CELL),
            np.zeros(count, SLOPE),
            np.zeros(count, SLOPE),
            np.zeros((count, BUSY_CELLS * SURE_CELLS), CELL),
            np.zeros(lanes.horizon_places, FORECAST),
        )
        super().__init__(_advance, blank, None)

    def limits(self) -> Limits:
        return {"forecasts.cell": (0, BUSY_CELLS * SURE_CELLS - 1)}


@kernel
def _advance(piece: Piece, state: MagnitudeState, _: None) -> None:
    horizons = piece.signals.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        for lesson in lessons_of(piece, step):
            if lesson.teaches and lesson.lane < horizons:
                forecast = state.forecasts[slot, lesson.place]
                cell = state.cells[slot, lesson.lane, forecast.cell]
                _learn(state, slot, cell, forecast, lesson)

        state.busy[slot] = follow(state.busy[slot], step.move != 0, 1 / 16)
        for horizon in range(horizons):
            signal, overall = piece.signals[i, horizon], state.overall[slot, horizon]
            edge, unit = 2 * signal.p_up - 1, 1e4 * step.usual_move
            index = _cell(state.busy[slot], edge)
            cell = state.cells[slot, horizon, index]
            moved = _blend(overall.moved, overall.seen, 0.5, 1.0)
            signal.p_move = _blend(cell.moved, cell.seen, moved, CELL_PRIOR)
            lean = edge * signal.p_move
            slope = _slope(state.slope[slot, horizon])
            signal.expected_bps = (
                slope * lean * _blend(cell.size, cell.moves, overall.size, CELL_PRIOR) * unit
            )
            promise = signal.expected_bps / unit if abs(signal.expected_bps) > step.quoted_bps else 0.0
            if promise:
                signal.expected_bps *= min(_slope(state.promises[slot, horizon]), 1.0)
            place = piece.tickets[i, horizon].place
            if place >= 0:
                forecast = state.forecasts[slot, place]
                forecast.cell, forecast.unit, forecast.lean, forecast.promise = index, unit, lean, promise


@inline
def _cell(busy: float, edge: float) -> int:
    sure = 1 - np.sqrt(max(1 - abs(edge), 0.0))
    return _grade(np.sqrt(busy), BUSY_CELLS) * SURE_CELLS + _grade(sure, SURE_CELLS)


@inline
def _grade(share: float, grades: int) -> int:
    return int(min(share, 1 - 1e-9) * grades) if share > 0 else 0


@inline
def _blend(mean: float, count: float, prior_mean: float, prior_count: float) -> float:
    return (mean * count + prior_mean * prior_count) / (count + prior_count)


@inline
def _learn(state: MagnitudeState, slot: int, cell: Record, forecast: Record, lesson: Record) -> None:
    overall, share = state.overall[slot, lesson.lane], 1 / lesson.overlap
    sized = lesson.outcome != 0 and forecast.unit > 0
    size = min(abs(lesson.bps) / forecast.unit, LARGEST * lesson.span) if sized else 0.0
    if overall.size:  # the slope allows for right forecasts and wrong ones differing in size
        actual = lesson.outcome * size / _blend(cell.size, cell.moves, overall.size, CELL_PRIOR)
        _regress(state.slope[slot, lesson.lane], forecast.lean, actual, share)
    if forecast.promise:
        _regress(state.promises[slot, lesson.lane], forecast.promise, lesson.outcome * size, share)
    _note(cell, lesson.outcome != 0, size, share)
    _note(overall, lesson.outcome != 0, size, share)


@inline
def _regress(sums: Record, forecast: float, actual: float, share: float) -> None:
    sums.products = follow(sums.products, 0.0, share / SLOPE_MEMORY) + share * forecast * actual
    sums.squares = follow(sums.squares, 0.0, share / SLOPE_MEMORY) + share * forecast**2


@inline
def _slope(sums: Record) -> float:
    return float(max(sums.products + SLOPE_PRIOR, 0.0) / (sums.squares + SLOPE_PRIOR))


@inline
def _note(cell: Record, moved: bool, size: float, share: float) -> None:
    cell.seen = min(cell.seen + share, MEMORY)
    cell.moved = follow(cell.moved, moved, share / cell.seen)
    if size:
        cell.moves = min(cell.moves + share, MEMORY)
        cell.size = follow(cell.size, size, share / cell.moves)
