"""Whether the price will move, and how far: `p_move` and `expected_bps`.

Steps are sorted into cells by how busy the price has been and how sure `p_up` is. Each cell keeps what
followed its steps, so the forecasts are calibrated by construction.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import follow
from stream_engine.config.engine import Config
from stream_engine.records.stage import Stage
from stream_engine.records.steps import Steps

BUSY_CELLS, SURE_CELLS = 8, 6
MEMORY = 200.0  # outcomes that do not overlap
CELL_PRIOR = 3.0  # of those: how firmly a cell leans on the record of all cells
SLOPE_PRIOR, SLOPE_MEMORY = 10.0, 2000.0

CELL = np.dtype([("seen", "f8"), ("moved", "f8"), ("moves", "f8"), ("size", "f8")])
FORECAST = np.dtype([("cell", "i8"), ("unit", "f8"), ("lean", "f8")])
SYMBOL = np.dtype([("busy", "f8"), ("overall", CELL), ("agreement", "f8"), ("boldness", "f8")])


class MagnitudeState(NamedTuple):
    symbol: Array
    cells: Array
    forecasts: Array  # ring of the last `horizon`


class Magnitude(Stage[MagnitudeState]):
    def __init__(self, config: Config) -> None:
        blank = MagnitudeState(
            np.zeros((), SYMBOL), np.zeros(BUSY_CELLS * SURE_CELLS, CELL), np.zeros(config.horizon, FORECAST)
        )
        super().__init__(_advance, blank, config.horizon)


@kernel
def _advance(steps: Steps, state: MagnitudeState, horizon: int) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        symbol, cells = state.symbol[step.slot], state.cells[step.slot]
        forecast = state.forecasts[step.slot, step.seq % horizon]
        if step.teaches:
            _learn(symbol, cells[forecast.cell], forecast, step, horizon)

        symbol.busy = follow(symbol.busy, step.move != 0, 1 / 16)
        edge = 2 * step.p_up - 1
        forecast.cell = _cell(symbol.busy, edge)
        forecast.unit = 1e4 * step.usual_move
        cell, overall, prior = cells[forecast.cell], symbol.overall, CELL_PRIOR * horizon
        moved = _blend(overall.moved, overall.seen, 0.5, horizon)
        step.p_move = _blend(cell.moved, cell.seen, moved, prior)
        forecast.lean = edge * step.p_move
        slope = max(symbol.agreement + SLOPE_PRIOR, 0.0) / (symbol.boldness + SLOPE_PRIOR)
        size = _blend(cell.size, cell.moves, overall.size, prior)
        step.expected_bps = slope * forecast.lean * size * forecast.unit


@inline
def _cell(busy: float, edge: float) -> int:
    sure = 1 - np.sqrt(max(1 - abs(edge), 0.0))
    return min(int(np.sqrt(busy) * BUSY_CELLS), BUSY_CELLS - 1) * SURE_CELLS + min(
        int(sure * SURE_CELLS), SURE_CELLS - 1
    )


@inline
def _blend(mean: float, count: float, prior_mean: float, prior_count: float) -> float:
    return (mean * count + prior_mean * prior_count) / (count + prior_count)


@inline
def _learn(symbol: Record, cell: Record, forecast: Record, step: Record, horizon: int) -> None:
    sized = step.outcome != 0 and forecast.unit > 0
    size = min(abs(step.outcome_bps) / forecast.unit, 10.0 * horizon) if sized else 0.0
    if symbol.overall.size:  # the slope allows for right forecasts and wrong ones differing in size
        expected = forecast.lean / horizon
        kept = 1 - 1 / (SLOPE_MEMORY * horizon)
        actual = (
            step.outcome * size / _blend(cell.size, cell.moves, symbol.overall.size, CELL_PRIOR * horizon)
        )
        symbol.agreement = follow(symbol.agreement, 0.0, 1 - kept) + expected * actual
        symbol.boldness = follow(symbol.boldness, 0.0, 1 - kept) + expected * forecast.lean
    _note(cell, step.outcome != 0, size, MEMORY * horizon)
    _note(symbol.overall, step.outcome != 0, size, MEMORY * horizon)


@inline
def _note(cell: Record, moved: bool, size: float, memory: float) -> None:
    cell.seen = min(cell.seen + 1, memory)
    cell.moved = follow(cell.moved, moved, 1 / cell.seen)
    if size:
        cell.moves = min(cell.moves + 1, memory)
        cell.size = follow(cell.size, size, 1 / cell.moves)
