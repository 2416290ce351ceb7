"""Streams of batches put in the order that the engine should see, in bounded memory."""

import itertools
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from stream_connectors.files.arrays import Array
from stream_connectors.ticks import TICK, TickBatch
from stream_connectors.times.repeated_hour import RepeatedHour
from stream_connectors.times.values import MINUTE, NO_TIME

BATCH_ROWS = 65_536
_RAW = np.dtype((np.void, TICK.itemsize))  # NumPy copies these whole, and records field by field

Batches = Iterator[TickBatch]


def _steps_in_time(batch: TickBatch) -> Array:
    """How often the symbols' times fall, and how often they rise."""
    timed = batch.rows["ts"] != NO_TIME
    times, symbols = batch.rows["ts"][timed], batch.rows["symbol"][timed]
    if symbols.any():
        order = np.argsort(symbols, kind="stable")
        times, symbols = times[order], symbols[order]
    same = symbols[1:] == symbols[:-1]
    return np.array(
        [np.count_nonzero(same & step) for step in (times[1:] < times[:-1], times[1:] > times[:-1])]
    )


def oldest_first(batches: Batches, interleave: bool = False) -> Batches:
    """Turns a newest-first stream round, and settles the times that depend on the order."""
    batches = (batch for batch in batches if len(batch.rows))
    start: deque[TickBatch] = deque()
    steps = np.zeros(2, np.int64)
    for batch in batches:
        start.append(batch)
        steps += _steps_in_time(batch)
        if steps.sum() >= 100 or sum(len(batch.rows) for batch in start) > 4 * BATCH_ROWS:
            break
    two_bars = sum(len(batch.rows) for batch in start) == 2 and not any(
        (batch.rows["ts"] % MINUTE).any() for batch in start
    )
    batches = itertools.chain((start.popleft() for _ in range(len(start))), batches)
    falls, rises = steps
    # Late ticks are the exception, and one alone shows nothing, but bars do not come late.
    if falls > 4 * rises and (falls > 1 or two_bars):
        batches = _reversed(batches)
    batches = map(RepeatedHour().settle, _dated(batches))
    yield from _interleaved(batches) if interleave else batches


def _dated(batches: Batches) -> Batches:
    """A recorded message with no time takes the one before it, or failing that the first after it."""
    previous = None
    for batch in batches:
        times = batch.rows["ts"]
        if (untimed := times == NO_TIME).any():
            if previous is None:
                previous = 0 if untimed.all() else times[untimed.argmin()]
            latest = np.maximum.accumulate(np.where(untimed, 0, np.arange(1, len(times) + 1)))
            times[:] = np.append(previous, times)[latest]
        previous = times[-1]
        yield batch


class _Spill(NamedTuple):
    """Ticks on disk, under one list of symbols."""

    file: IO[bytes]
    symbols: list[str]
    length: int

    def read(self, start: int, end: int) -> Array:
        rows = np.empty(end - start, TICK)
        self.file.seek(start * TICK.itemsize)
        self.file.readinto(rows.view(np.uint8))  # type: ignore[attr-defined]
        return rows

    def batches(self, start: int, end: int, size: int = BATCH_ROWS) -> Batches:
        for first in range(start, end, size):
            yield TickBatch(self.symbols, self.read(first, min(first + size, end)))


def _spill(batches: Batches, file: IO[bytes]) -> _Spill:
    places: dict[str, int] = {}
    for batch in batches:
        file.write(_renumbered(batch, places).view(np.uint8).data)
    return _Spill(file, list(places), file.tell() // TICK.itemsize)


def _scratch() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(BATCH_ROWS * TICK.itemsize)


def _reversed(batches: Batches) -> Batches:
    with _scratch() as file:
        spill = _spill(batches, file)
        for end in range(spill.length, 0, -BATCH_ROWS):
            rows = spill.read(max(0, end - BATCH_ROWS), end)
            yield TickBatch(spill.symbols, rows.view(_RAW)[::-1].copy().view(TICK))


def _interleaved(batches: Batches) -> Batches:
    """Merges symbols by time if each is stored in one block. Any other order is the order of arrival."""
    with _scratch() as file:
        spill = _spill(batches, file)
        starts: list[int] = []
        for first in range(0, spill.length, BATCH_ROWS):
            symbols = spill.read(max(0, first - 1), min(first + BATCH_ROWS, spill.length))["symbol"]
            starts += (np.flatnonzero(np.diff(symbols)) + max(first, 1)).tolist()
            if len(starts) >= len(spill.symbols):
                yield from spill.batches(0, spill.length)
                return
        size = max(256, 2 * BATCH_ROWS // (len(starts) + 1))
        yield from merged(
            [spill.batches(*span, size) for span in itertools.pairwise([0, *starts, spill.length])]
        )


def _renumbered(batch: TickBatch, places: dict[str, int]) -> Array:
    """The batch's rows, changed in place to index `places`, which gains the symbols that it lacks."""
    indices = [places.setdefault(symbol, len(places)) for symbol in batch.symbols]
    if indices != list(range(len(indices))):
        batch.rows["symbol"] = np.array(indices, np.int32).take(batch.rows["symbol"])
    return batch.rows


def _concatenated(parts: Iterable[Array]) -> Array:
    return np.concatenate([rows.view(_RAW) for rows in parts]).view(TICK)


class _Feed:
    """A stream's next ticks. Their keys never fall, so that a late tick stays where its file has it."""

    def __init__(self, batches: Batches, places: dict[str, int]) -> None:
        self._batches, self._places = batches, places
        self.rows, self.keys = np.empty(0, TICK), np.empty(0, np.int64)
        self._latest, self._low, self.ended = NO_TIME, 0, False

    def top_up(self) -> None:
        while not self.ended and len(self.rows) <= self._low:
            batch = next(self._batches, None)
            if batch is None:
                self.ended = True
                return
            keys = np.maximum(np.maximum.accumulate(batch.rows["ts"]), self._latest)
            self.rows = _concatenated((self.rows, _renumbered(batch, self._places)))
            self.keys, self._latest, self._low = np.append(self.keys, keys), keys[-1], len(keys) // 2

    def take(self, count: int) -> tuple[Array, Array]:
        taken = self.rows[:count], self.keys[:count]
        self.rows, self.keys = self.rows[count:], self.keys[count:]
        return taken


def merged(streams: Sequence[Batches]) -> Batches:
    """Merges by time. Each stream keeps its own order, and the earlier stream wins a tie."""
    if len(streams) == 1:
        yield from streams[0]
        return
    places: dict[str, int] = {}
    feeds = [_Feed(stream, places) for stream in streams]
    while True:
        for feed in feeds:
            feed.top_up()
        feeds = [feed for feed in feeds if len(feed.rows)]
        if not feeds:
            return
        # Nothing still unread can come before the least of the feeds' last keys.
        bound, owner = min((int(feed.keys[-1]), place) for place, feed in enumerate(feeds))
        parts = [
            feed.take(int(feed.keys.searchsorted(bound, "right" if place <= owner else "left")))
            for place, feed in enumerate(feeds)
            if feed.keys[0] <= bound
        ]
        order = np.argsort(np.concatenate([keys for _, keys in parts]), kind="stable")
        rows, symbols = _concatenated(rows for rows, _ in parts), list(places)
        for start in range(0, len(order), BATCH_ROWS):
            yield TickBatch(symbols, rows.view(_RAW).take(order[start : start + BATCH_ROWS]).view(TICK))
