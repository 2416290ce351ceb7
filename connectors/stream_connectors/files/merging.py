"""Several streams of ticks merged by time. Meanwhile a row's `kind` is a tag that says where it came from."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import Array
from stream_connectors.files.tally import Tally
from stream_connectors.ticks import MARKET, TickBatch, join_batches
from stream_connectors.times.values import DAY, MINUTE, NO_TIME

log = logging.getLogger(__name__)

BATCH_ROWS = 65_536
TAGS = 32_749  # a prime that `kind` can hold
LONG_GAP_DAYS = 30

Batches = Iterator[TickBatch]


def by_key(keys: Array) -> Iterator[tuple[int, Any]]:
    """Each distinct key, and the places that have it."""
    if len(keys) and keys.min() == keys.max():
        yield int(keys[0]), slice(None)
    elif len(keys):
        order = np.argsort(keys.astype(np.uint16) if keys.max() < 2**16 else keys, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[places[0]]), places


def under_one_list(batches: Iterable[TickBatch], places: dict[str, int] | None = None) -> Batches:
    """Renumbers the rows in place, so that each batch's list of symbols goes on from the one before."""
    places, symbols = {} if places is None else places, list[str]()
    for batch in batches:
        indices = [places.setdefault(symbol, len(places)) for symbol in batch.symbols]
        if indices != list(range(len(indices))):
            batch.rows["symbol"] = np.array(indices, np.int32).take(batch.rows["symbol"])
        symbols = symbols if len(symbols) == len(places) else list(places)
        yield batch._replace(symbols=symbols)


class _Feed:
    """A stream's next ticks. Their keys never fall, so that a late tick stays where its file has it."""

    def __init__(self, batches: Batches) -> None:
        self._batches, self._held, self.keys = batches, list[TickBatch](), np.empty(0, np.int64)
        self._latest, self._low = NO_TIME, 0

    def top_up(self) -> bool:
        while len(self.keys) <= self._low and (batch := next(self._batches, None)):
            keys = np.maximum(np.maximum.accumulate(batch.rows["ts"]), self._latest)
            self._held = [join_batches([*self._held, batch]) if len(self.keys) else batch]
            self.keys, self._latest, self._low = np.append(self.keys, keys), keys[-1], len(keys) // 2
        return len(self.keys) > 0

    def take(self, count: int) -> tuple[TickBatch, Array]:
        taken = self._held[0].take(slice(count)), self.keys[:count]
        self._held, self.keys = [self._held[0].take(slice(count, None))], self.keys[count:]
        return taken


def merged(streams: Sequence[Batches]) -> Batches:
    """Merges by time. Each stream keeps its own order, and the earlier stream wins a tie."""
    places: dict[str, int] = {}
    feeds = [_Feed(under_one_list(stream, places)) for stream in streams]
    while feeds := [feed for feed in feeds if feed.top_up()]:
        # Nothing still unread can come before the least of the feeds' last keys.
        bound, owner = min((int(feed.keys[-1]), place) for place, feed in enumerate(feeds))
        parts = [
            feed.take(int(feed.keys.searchsorted(bound, "right" if place <= owner else "left")))
            for place, feed in enumerate(feeds)
            if feed.keys[0] <= bound
        ]
        order = np.argsort(np.concatenate([keys for _, keys in parts]), kind="stable")
        whole = join_batches([batch for batch, _ in parts])._replace(symbols=list(places))
        for start in range(0, len(order), BATCH_ROWS):
            yield whole.take(order[start : start + BATCH_ROWS])


def tagged(batches: Batches, tag: int) -> Batches:
    for batch in batches:
        batch.rows["kind"] = tag % TAGS
        yield batch


def untagged(batch: TickBatch) -> TickBatch:
    batch.rows["kind"] = MARKET
    return batch


def without_repeats(batches: Batches, tally: Tally) -> Batches:
    """Of equal rows, keeps those that have the first one's tag. It also gathers small batches."""
    held: list[TickBatch] = []
    for batch in itertools.chain(batches, [None]):
        held += [batch] if batch else []
        if not held or (batch and sum(len(it.rows) for it in held) < BATCH_ROWS // 4):
            continue
        whole = join_batches(held) if len(held) > 1 else held[0]
        times, tags = whole.rows["ts"], whole.rows["kind"]
        # The last instant may go on in the next batch.
        end = len(times) - (int((times[::-1] != times[-1]).argmax()) if batch else 0)
        kept = np.arange(len(times)) < end
        shared = times[1:end][((times[1:] == times[:-1]) & (tags[1:] != tags[:-1]))[: end - 1]]
        if len(suspects := np.flatnonzero(np.isin(times[:end], shared)) if len(shared) else shared):
            _, first, same = np.unique(_digests(whole.take(suspects)), return_index=True, return_inverse=True)
            kept[suspects] = tags[suspects] == tags[suspects][first][same]
            tally.repeats += end - int(kept.sum())
        held = [whole.take(slice(end, None))] if end < len(times) else []
        yield whole.take(kept if len(suspects) else slice(end))


def _digests(batch: TickBatch) -> Array:
    """64 bits that stand for all of a row but its tag."""
    digests = np.zeros(len(batch.rows), np.uint64)
    for part in untagged(batch)[1:]:
        for words in () if part is None else part.view(np.uint64).reshape(len(digests), -1).T:
            digests = (digests ^ words ^ (digests >> 29)) * np.uint64(0x9E3779B97F4A7C15)
            digests ^= digests >> 32
    return digests


class Handovers:
    """Watches a symbol pass from one file to another, which must not blend two markets or two ages."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._files: dict[int, list[int]] = {}  # that have given a symbol's trades, bids or asks, in turn
        self._last: dict[int, tuple[int, int, bool]] = {}  # a symbol's file, time, and whether it had bars

    def check(self, batch: TickBatch) -> TickBatch:
        rows, stints = batch.rows, []
        kinds = np.select([rows[field] > 0 for field in ("price", "bid", "ask")], [1, 2, 3])
        for key, own in by_key(4 * rows["symbol"] + kinds):
            times, tags = rows["ts"][own], rows["kind"][own]
            bounds = [0, *(np.flatnonzero(np.diff(tags)) + 1).tolist(), len(tags)] if key % 4 else []
            for start, end in itertools.pairwise(bounds):
                self._take_turn(self._files.setdefault(key, []), int(tags[start]), batch.symbols[key // 4])
                bars = not (times[start:end][:100] % MINUTE).any()
                stints.append((int(times[start]), int(times[end - 1]), key // 4, int(tags[start]), bars))
        for first, last, symbol, file, bars in sorted(stints):
            earlier, until, had_bars = self._last.get(symbol, (file, first, bars))
            if earlier != file and (days := (first - until) // DAY) > LONG_GAP_DAYS:
                name, files = quoted(batch.symbols[symbol]), self._both(earlier, file)
                gap = f"{name} has a gap of {days:,} days between {files}"
                if bars != had_bars:
                    raise InputError(
                        f"{gap}, and is candles in one but ticks in the other; replay each by itself"
                    )
                log.warning("%s", gap)
            self._last[symbol] = (file, max(last, until), bars)
        return untagged(batch)

    def _take_turn(self, files: list[int], file: int, symbol: str) -> None:
        if files[-1:] != [file]:
            files.append(file)
            if len(files) > len(set(files)) + 1:  # one return is a file that lies inside another
                raise InputError(
                    f"{self._both(*files[-2:])} overlap: both have {quoted(symbol)} for the same time, and "
                    "they differ. If they are two markets, give each its own symbol with `convert --symbol`; "
                    "otherwise leave one out"
                )

    def _both(self, one: int, other: int) -> str:
        return f"{self._names[one]} and {self._names[other]}"
