"""Cuts a price path into straight segments as it arrives, and scales them from past data only."""

import math

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import follow, settling_rate

LEVELS = 256  # a scaled slope or duration is a whole number from 0 to this, which stands for 1
MAX_DURATION = 255

_ROUGHNESS_MEMORY = 128  # steps
_SLOPE_MEMORY = 48  # segments
_DURATION_MEMORY = 256  # segments

SEGMENTER = np.dtype(
    [
        ("last_move", "f8"),
        ("roughness", "f8"),  # mean square of the change from one move to the next
        ("moves", "i8"),
        ("mean_slope", "f8"),  # of the absolute value
        ("mean_duration", "f8"),
        ("segments", "i8"),
        # The open segment: the slopes of the lines from its start that stay near all of its points.
        ("least_slope", "f8"),
        ("greatest_slope", "f8"),
        ("duration", "i8"),
        ("path", "f8", MAX_DURATION + 1),  # log price, less that at its start
    ],
    align=True,
)


@kernel
def tolerance_for(window: float) -> float:
    """In roughnesses. A random walk's segments lengthen with its square, so a window holds several."""
    return min(math.sqrt(window / 32), 3.0)


@inline
def extend(segmenter: Record, move: float, tolerance: float) -> int:
    """Takes a step. Returns the duration of the segment that this shows to have ended, or 0."""
    _measure_roughness(segmenter, move)
    segmenter.duration += 1
    now = segmenter.duration
    segmenter.path[now] = segmenter.path[now - 1] + move
    _narrow(segmenter, now, tolerance * math.sqrt(segmenter.roughness))
    if segmenter.least_slope > segmenter.greatest_slope:
        return _corner(segmenter.path, now)
    return now if now == MAX_DURATION else 0


@inline
def close(segmenter: Record, duration: int, tolerance: float) -> tuple[int, int]:
    """Cuts off the open segment's first `duration` steps. Returns their scaled slope and duration."""
    path, rise = segmenter.path, segmenter.path[duration]
    margin = tolerance * math.sqrt(segmenter.roughness)
    segmenter.duration -= duration
    for point in range(1, segmenter.duration + 1):
        path[point] = path[point + duration] - rise
        _narrow(segmenter, point, margin)

    slope = rise / duration
    segmenter.segments += 1
    slope_rate = settling_rate(segmenter.segments, _SLOPE_MEMORY)
    duration_rate = settling_rate(segmenter.segments, _DURATION_MEMORY)
    segmenter.mean_slope = follow(segmenter.mean_slope, abs(slope), slope_rate)
    segmenter.mean_duration = follow(segmenter.mean_duration, duration, duration_rate)
    return scaled(slope, duration, segmenter.mean_slope, segmenter.mean_duration)


@inline
def scaled(slope: float, duration: float, mean_slope: float, mean_duration: float) -> tuple[int, int]:
    """A flat segment of the usual duration lies at the middle of the square."""
    steepness = slope / mean_slope if mean_slope > 0 else 0.0
    return _level(0.5 + steepness / 5), _level(duration / mean_duration / 2.5)


def unscaled(shape: Array, mean_slope: float, mean_duration: float) -> list[list[float]]:
    """Scaled segments as [slope, duration] pairs in the units of the two means."""
    return [
        [(slope / LEVELS - 0.5) * 5 * mean_slope, duration / LEVELS * 2.5 * mean_duration]
        for slope, duration in shape.tolist()
    ]


@inline
def _level(share: float) -> int:
    return int(min(max(share, 0.0), 1.0) * LEVELS + 0.5)


@inline
def _measure_roughness(segmenter: Record, move: float) -> None:
    # A resting price says nothing of the size of its noise.
    if move != 0 or segmenter.last_move != 0:
        segmenter.moves += 1
        rate = settling_rate(segmenter.moves, _ROUGHNESS_MEMORY)
        segmenter.roughness = follow(segmenter.roughness, (move - segmenter.last_move) ** 2, rate)
    segmenter.last_move = move


@inline
def _narrow(segmenter: Record, point: int, margin: float) -> None:
    least, greatest = (segmenter.path[point] - margin) / point, (segmenter.path[point] + margin) / point
    segmenter.least_slope = least if point == 1 else max(segmenter.least_slope, least)
    segmenter.greatest_slope = greatest if point == 1 else min(segmenter.greatest_slope, greatest)


@inline
def _corner(path: Array, end: int) -> int:
    """A turn shows a few steps late. It was at the point farthest from the chord."""
    slope, corner, farthest = path[end] / end, 1, 0.0
    for point in range(1, end):
        gap = abs(path[point] - slope * point)
        if gap > farthest * (1 + 1e-6):  # prices on a grid tie often, and rounding must not decide
            corner, farthest = point, gap
    return corner
