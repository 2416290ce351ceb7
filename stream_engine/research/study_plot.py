"""Draws a study's segmentation and alphabet."""

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from stream_engine.compiled.kernel import Array
from stream_engine.models.receptors.dtw import shape_in
from stream_engine.models.receptors.segments import unscaled
from stream_engine.research.study import Study

_WINDOWS = 3
_ROWS, _COLUMNS = 3, 6
_UP, _DOWN, _NEITHER = "#0072b2", "#d55e00", "#888888"


def draw(study: Study) -> go.Figure:
    """The first test windows with their fitted lines, and under them the commonest receptors."""
    alphabet, segmented, training = study.fitted.alphabet, study.fitted.segmented, study.experiment.training
    alive = np.count_nonzero(alphabet.strengths)
    held, labels = study.fitted.histograms[:training].T > 0, study.experiment.labels[:training]
    commonest = np.lexsort((-alphabet.strengths, -held.sum(axis=1)))[: min(alive, _ROWS * _COLUMNS)]
    held = held[commonest]
    ups, downs = (held & (labels > 0)).sum(axis=1), (held & (labels < 0)).sum(axis=1)

    calls = {1: "called up", -1: "called down", 0: "rejected"}
    titles = [
        f"Window {window}: {calls[direction]}; the next {'rose' if actual > 0 else 'did not rise'}"
        for window, direction, actual in zip(study.windows, study.directions, study.actual, strict=True)
    ][:_WINDOWS]
    titles += [
        f"{strength:.2f}: {up} up, {down} down"
        for strength, up, down in zip(alphabet.strengths[commonest], ups, downs, strict=True)
    ]
    span = _COLUMNS // _WINDOWS
    figure = make_subplots(
        1 + _ROWS,
        _COLUMNS,
        specs=[[{"colspan": span}, *[None] * (span - 1)] * _WINDOWS] + [[{}] * _COLUMNS] * _ROWS,
        subplot_titles=titles,
        row_heights=[2] + [1] * _ROWS,
        vertical_spacing=0.09,
    )

    pieces = segmented.pieces
    for place, window in enumerate(study.windows[:_WINDOWS]):
        prices, own = study.experiment.windows[window] * 1e4, slice(*pieces.bounds[window : window + 2])
        steps, heights = _corners(pieces.slopes[own] * 1e4, pieces.durations[own])
        heights += np.mean(prices - np.interp(np.arange(len(prices)), steps, heights))
        cell = {"row": 1, "col": 1 + place * span}
        figure.add_scatter(y=prices, name="price", line={"color": "#bbbbbb", "width": 3}, **cell)
        figure.add_scatter(
            x=steps, y=heights, name="fit", mode="lines+markers", line={"color": "black", "width": 1}, **cell
        )

    scale = segmented.mean_slopes[:training].mean() * 1e4, segmented.mean_duration
    for place, (receptor, up, down) in enumerate(zip(commonest, ups, downs, strict=True)):
        steps, heights = _corners(*np.transpose(unscaled(shape_in(alphabet.shapes, receptor), *scale)))
        colour = _UP if up > 2 * down else _DOWN if down > 2 * up else _NEITHER
        row, column = divmod(place, _COLUMNS)
        figure.add_scatter(x=steps, y=heights, name="", line_color=colour, row=2 + row, col=1 + column)

    legend = (
        f"Steps across, basis points up. Below: the {len(commonest)} commonest of {alive} receptors, each "
        "with its firing strength and what followed the training windows that held it."
    )
    return (
        figure.update_layout(template="simple_white", showlegend=False, height=900, margin_t=130)
        .update_layout(title={"text": "Segmentation and alphabet", "subtitle": {"text": legend}})
        .update_annotations(font_size=13)
        .update_traces(marker_size=4)
    )


def _corners(slopes: Array, durations: Array) -> tuple[Array, Array]:
    return np.append(0, np.cumsum(durations)), np.append(0, np.cumsum(slopes * durations))
