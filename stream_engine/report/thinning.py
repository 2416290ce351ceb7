"""Many series in memory that does not grow. Each is whole while there is room, and the longest thin first."""

from collections.abc import Callable

import numpy as np

from stream_engine.compiled.kernel import Array, kernel

FEWEST_ROWS = 8  # of a series, however many series there are
HIGHEST_LEVEL = 62

# Times are in milliseconds since the epoch, and `number` is a row's place in its whole series.
POINT = np.dtype([("series", "i8"), ("number", "i8"), ("ms", "i8"), ("value", "f8")])
SPAN = np.dtype([("series", "i8"), ("ms", "i8"), ("steps", "i8"), ("ups", "i8"), ("downs", "i8")])

Thin = Callable[[Array, Array], Array]


class Pool:
    """`thin(rows, levels)` leaves about half as many of a series' rows for each level that the series has."""

    def __init__(self, dtype: np.dtype[np.void], thin: Thin, most: int) -> None:
        self.levels = np.zeros(0, np.int64)  # by series; 0 while it is whole
        self._thin, self._most = thin, most
        self._parts, self._held, self._room = [np.zeros(0, dtype)], 0, 2 * most

    def __len__(self) -> int:
        return self._held

    def reserve(self, series: int) -> None:
        self.levels = np.append(self.levels, np.zeros(series - len(self.levels), np.int64))

    def add(self, rows: Array) -> None:
        self._parts.append(self._thin(rows, self.levels))
        self._held += len(self._parts[-1])
        if self._held > self._room:
            self._room = 2 * max(self.shrink(self._most), self._most)

    def shrink(self, most: int) -> int:
        """Thins the longest series until all fit in `most` rows, and tells how many rows are left."""
        rows = self._thin(self._joined(), self.levels)
        while len(rows) > most:
            counts = np.bincount(rows["series"], minlength=len(self.levels))
            too_long = (counts > max(_fair_share(counts, most), FEWEST_ROWS)) & (self.levels < HIGHEST_LEVEL)
            if not too_long.any():
                break
            self.levels += too_long
            rows = self._thin(rows, self.levels)
        self._parts, self._held = [rows], len(rows)
        return len(rows)

    def keep_only(self, series: list[int]) -> None:
        rows = self._joined()
        self._parts = [rows.compress(np.isin(rows["series"], series))]
        self.shrink(self._most)

    def by_series(self) -> list[Array]:
        rows = self._joined()
        ends = np.bincount(rows["series"], minlength=len(self.levels)).cumsum()
        return np.split(rows.take(np.argsort(rows["series"], kind="stable")), ends[:-1])

    def _joined(self) -> Array:
        return joined(self._parts, self._parts[0].dtype)


def joined(parts: list[Array], dtype: np.dtype[np.void]) -> Array:
    """By way of their bytes, which NumPy copies much sooner than records."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([np.zeros(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(dtype)


def _fair_share(counts: Array, most: int) -> int:
    """The greatest length such that all series fit when the longer ones are cut to it."""
    rising = np.sort(counts)
    before = rising.cumsum() - rising
    return int(((most - before) // np.arange(len(rising), 0, -1)).max())


def keep_extremes(points: Array, levels: Array) -> Array:
    """A line's ends, and the lowest and highest of each run of 2**level points. Level stretches need none."""
    kept = np.zeros(len(points), np.bool_)
    _mark_extremes(points, levels, np.full((len(levels), 4), -1), kept)
    return points.compress(kept)


def keep_every_nth(rows: Array, levels: Array) -> Array:
    return rows.compress(rows["number"] & ((1 << levels) - 1)[rows["series"]] == 0)


def add_up_spans(spans: Array, levels: Array) -> Array:
    """Sums over spans of 2**level milliseconds, each dated at its start."""
    sums = np.empty_like(spans)
    return sums[: _add_up(spans, levels, np.full(len(levels), -1), sums)].copy()


@kernel
def _mark_extremes(points: Array, levels: Array, places: Array, kept: Array) -> None:
    for i in range(len(points)):
        point = points[i]
        own, level = places[point.series], levels[point.series]
        first, last, low, high = own[0], own[1], own[2], own[3]
        if first < 0:
            first = low = high = i
        elif point.value != points[last].value:
            if point.number >> level != points[low].number >> level:
                kept[low] = kept[high] = True
                low = high = i
            elif point.value < points[low].value:
                low = i
            elif point.value > points[high].value:
                high = i
        own[0], own[1], own[2], own[3] = first, i, low, high
    for place in places.flat:
        if place >= 0:
            kept[place] = True


@kernel
def _add_up(spans: Array, levels: Array, latest: Array, sums: Array) -> int:
    count = 0
    for i in range(len(spans)):
        span = spans[i]
        start, place = span.ms >> levels[span.series] << levels[span.series], latest[span.series]
        if place >= 0 and sums[place].ms == start:
            sums[place].steps += span.steps
            sums[place].ups += span.ups
            sums[place].downs += span.downs
        else:
            sums[count] = span
            sums[count].ms, latest[span.series] = start, count
            count += 1
    return count
