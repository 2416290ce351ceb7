"""One file's or table's ticks put in the order that the engine should see, in bounded memory."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files import merging
from stream_connectors.files.arrays import Array
from stream_connectors.files.merging import Batches, by_key
from stream_connectors.files.spill import Spill
from stream_connectors.files.tally import Tally
from stream_connectors.ticks import TickBatch, join_batches
from stream_connectors.times.repeated_hour import RepeatedHour
from stream_connectors.times.values import LATEST, MINUTE, NO_TIME, SECOND

log = logging.getLogger(__name__)

_STRETCH = 20  # late rows in a row
_TURNS = 8
_TAIL = 256  # rows for each symbol


class OutOfOrder(InputError):
    """Rows turned out to be out of order after others had been given. A second reading sorts them."""


def oldest_first(
    batches: Batches,
    tally: Tally,
    *,
    candle_time: str | None,
    interleave: bool,
    look_first: bool,
    in_memory: bool = False,
) -> Batches:
    """Sorts ticks that are out of order, beyond the odd late one, which stays where it came.

    With `interleave` the order among symbols counts too. With `look_first` no tick is given until all
    have been seen; otherwise only the start is looked at first, and later disorder raises `OutOfOrder`.
    """
    batches = _turned_round(merging.under_one_list(batch for batch in batches if len(batch.rows)))
    batches = map(RepeatedHour().settle, batches if tally.is_table else _dated(batches))
    if candle_time:
        batches = _dated_at_close(batches, candle_time, tally)
    if interleave and candle_time != "close":
        batches = of_one_length(batches, tally.bare_closes and not candle_time)
    clocks = _Clocks(interleave)
    with Spill() as spill:
        # The batches that are looked at before any is given, and then the rest.
        first = batches if look_first or in_memory else itertools.islice(batches, 1)
        disorder, held = False, list[Any]()
        for batch in first:
            disorder = disorder or clocks.out_of_order(batch)
            held.append(spill.put(batch) if look_first else batch)
        first = spill.get(held) if look_first else _drained(held)
        if disorder:
            log.info("%s: the rows are not in order of time, and are sorted", tally.name)
            yield from _sorted(itertools.chain(first, batches), tally)
            return
        yield from first
        for batch in batches:
            if clocks.out_of_order(batch):
                raise OutOfOrder(
                    "its rows are out of order; `stream-engine convert --out` writes them sorted"
                )
            yield batch


def _drained(batches: list[TickBatch]) -> Batches:
    while batches:
        yield batches.pop(0)


def _turned_round(batches: Batches) -> Batches:
    """Reverses a newest-first stream, and with it the ticks that share a time."""
    start: list[TickBatch] = []
    falls = rises = count = 0
    for batch in batches:
        start.append(batch)
        for _, own in by_key(batch.rows["symbol"]):
            times = np.ascontiguousarray(batch.rows["ts"][own])
            times = times[times != NO_TIME]
            falls += int(np.count_nonzero(times[1:] < times[:-1]))
            rises += int(np.count_nonzero(times[1:] > times[:-1]))
        if falls + rises >= 100 or (count := count + len(batch.rows)) > 4 * merging.BATCH_ROWS:
            break
    start = [join_batches(start)] if len(start) > 1 else start
    two_bars = count == 2 and not (start[0].rows["ts"] % MINUTE).any()
    batches = itertools.chain(_drained(start), batches)
    # Late ticks are the exception, and one alone shows nothing, but bars do not come late.
    if falls > 4 * rises and (falls > 1 or two_bars):
        with Spill() as spill:
            places = [spill.put(batch.take(np.arange(len(batch.rows))[::-1])) for batch in batches]
            yield from merging.under_one_list(spill.get(reversed(places)))
    yield from batches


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


def _dated_at_close(batches: Batches, candle_time: str, tally: Tally) -> Batches:
    """Moves candles from their open to their close. A symbol's length is the commonest gap between them."""
    gaps: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for batch in batches:
        if (candles := batch.candles) is not None:
            times, unsure = (
                batch.rows["ts"],
                np.flatnonzero((candles["open"] > 0) & (candles["at_close"] == 0)),
            )
            if candle_time == "close":
                candles["at_close"][unsure] = 1
                unsure = unsure[:0]
            for symbol, own in by_key(batch.rows["symbol"][unsure]):
                rows = unsure[own]
                gaps[symbol].update(_gaps(times[rows]).tolist())
                if gaps[symbol]:  # a lone candle is left to the engine, which may know the length
                    times[rows] += -max((count, -gap) for gap, count in gaps[symbol].items())[1]
                    candles["at_close"][rows] = 1
            if (unfinished := (candles["at_close"] == 1) & (times > time.time_ns())).any():
                tally.ignored += int(unfinished.sum())
                batch = batch.take(~unfinished)
        if len(batch.rows):
            yield batch


def of_one_length(batches: Batches, all_closes: bool) -> Batches:
    """The engine guards whole candles, but cannot tell their bare closes from ticks.

    Under any name, a symbol's trades that all fall on whole minutes are taken for such closes.
    """
    lengths: dict[str, int] = {}
    closes: dict[str, bool] = {}
    latest: dict[str, Array] = {}  # each symbol's times, since one batch may span only a few minutes
    for batch in batches:
        rows, times = batch.rows, np.ascontiguousarray(batch.rows["ts"])
        bare = all_closes | (times // MINUTE * MINUTE == times)  # NumPy divides much faster than it takes `%`
        if batch.candles is not None:
            bare &= np.isnan(batch.candles["open"])
        bare[bare] = rows["price"][bare] > 0
        counts = np.bincount(rows["symbol"][bare], minlength=len(batch.symbols))
        suspect = (
            counts.any() and (counts == np.bincount(rows["symbol"], minlength=len(counts)))[counts > 0].any()
        )
        for symbol, own in by_key(rows["symbol"]) if suspect else ():
            name = batch.symbols[symbol]
            seen = np.append(latest.get(name, times[:0]), times[own])
            latest[name], closes[name] = (
                seen[-2 * _STRETCH :].copy(),
                closes.get(name, True) and bool(bare[own].all()),
            )
            if len(gaps := _gaps(seen)) >= _STRETCH:
                lengths[name] = min(int(gaps.min()), lengths.get(name, LATEST))
        finer = min(lengths, key=lengths.__getitem__, default="")
        for name, length in lengths.items():
            if closes[name] and length >= 2 * lengths[finer]:
                raise InputError(undated_closes(quoted(name), quoted(finer)))
        yield batch


def _gaps(times: Array) -> Array:
    """From each distinct time to the next."""
    steps = np.diff(times)
    steps = steps if steps.min(initial=0) >= 0 else np.diff(np.sort(times))
    return steps[steps > 0]


def undated_closes(longer: str, finer: str) -> str:
    return (
        f"{longer} has candles' closes, which would foretell the finer {finer} if they are dated "
        "at their open; say which end the stamp marks with --candle-time open or close. "
        "For open, give them a table of their own, in a column named close"
    )


class _Clocks:
    """Each symbol's latest time."""

    def __init__(self, interleave: bool) -> None:
        self._interleave, self._latest, self._of_all = interleave, np.empty(0, np.int64), NO_TIME

    def out_of_order(self, batch: TickBatch) -> bool:
        times, symbols = np.ascontiguousarray(batch.rows["ts"]), batch.rows["symbol"]
        self._latest = np.append(self._latest, np.full(len(batch.symbols) - len(self._latest), NO_TIME))
        before, self._of_all = self._of_all, max(self._of_all, int(times.max()))
        if times[0] >= before and (times[1:] >= times[:-1]).all():
            last = slice(-_TAIL * len(batch.symbols), None)  # where each symbol's last tick mostly is
            last = last if np.bincount(symbols[last], minlength=len(batch.symbols)).all() else slice(None)
            self._latest[symbols[last].astype(np.intp)] = times[last]
            return False
        late, stretch = np.zeros(len(times), bool), 0
        for symbol, own in by_key(symbols):
            latest = np.maximum(np.maximum.accumulate(times[own]), self._latest[symbol])
            late[own], self._latest[symbol] = times[own] < latest, latest[-1]
            in_time = np.flatnonzero(np.concatenate(([True], times[own] + SECOND > latest, [True])))
            stretch = max(stretch, np.diff(in_time).max() - 1)
        if self._interleave:
            # In a basket, a tick that comes after another symbol's later one would be foretold by it.
            latest = np.maximum(np.maximum.accumulate(times), before)
            if (~late & (times + (SECOND if batch.candles is None else 1) <= latest)).any():
                return True
            late = times < latest
        return bool(late.sum() > max(2, len(times) // 4) or stretch >= _STRETCH)


def _sorted(batches: Batches, tally: Tally) -> Batches:
    """Sorts each batch, and merges them from disk. Rows that time had passed and come back to are repeats."""
    with Spill() as spill:
        runs, size = [], max(1, merging.BATCH_ROWS // 32)
        for batch in _with_passes(batches):
            batch = batch.take(np.argsort(batch.rows["ts"], kind="stable"))
            runs.append(
                [spill.put(batch.take(slice(at, at + size))) for at in range(0, len(batch.rows), size)]
            )
        merged = merging.merged([spill.get(run) for run in runs])
        yield from map(_one_market, merging.without_repeats(merged, tally))


def _one_market(batch: TickBatch) -> TickBatch:
    """Two passes over the same time that keep taking turns are two markets, which sorting would blend."""
    for symbol, _, passes in merging.strands(batch):
        turns = passes[:-1].astype(np.int64) * merging.TAGS + passes[1:]
        if np.unique(turns, return_counts=True)[1].max(initial=0) >= _TURNS:
            raise InputError(
                f"stretches of its rows overlap: they have {quoted(symbol)} for the same time, and differ. "
                "If they are two markets, tell them apart in a column named market; otherwise sort the rows"
            )
    return merging.untagged(batch)


def _with_passes(batches: Batches) -> Iterator[TickBatch]:
    """Tags each row with the number of times that its symbol's clock has gone back."""
    last: dict[int, tuple[int, Array]] = {}
    for batch in batches:
        for symbol, own in by_key(batch.rows["symbol"]):
            times, (previous, passes) = batch.rows["ts"][own], last.get(symbol, (NO_TIME, np.zeros(1, int)))
            passes = passes[-1] + np.cumsum(times < np.append(previous, times[:-1]))
            batch.rows["kind"][own], last[symbol] = passes % merging.TAGS, (times[-1], passes[-1:].copy())
        yield batch
