"""Several streams of ticks merged by time. Meanwhile a row's `kind` is a tag that says where it came from."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from stream_connectors.files.arrays import Array
from stream_connectors.files.tally import Tally
from stream_connectors.ticks import MARKET, PRICES, TickBatch, join_batches
from stream_connectors.times.values import NO_TIME

BATCH_ROWS = 65_536
_MOST_AT_ONE_INSTANT = 2**18
TAGS = 32_749  # a prime that `kind` can hold

Batches = Iterator[TickBatch]


def by_key(keys: Array) -> Iterator[tuple[int, Any]]:
    """Each distinct key, and the places that have it."""
    keys = np.ascontiguousarray(keys)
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


def strands(batch: TickBatch) -> Iterator[tuple[str, int, Array]]:
    """For each symbol's candles, trades, bids and asks: the tags in the order in which they take over."""
    rows = batch.rows
    candles = np.zeros(len(rows), bool) if batch.candles is None else batch.candles["open"] > 0
    kinds = np.select([candles, *(rows[field] > 0 for field in PRICES)], [1, 2, 3, 4])
    for key, own in by_key(5 * rows["symbol"] + kinds):
        if key % 5:
            tags = rows["kind"][own]
            yield batch.symbols[key // 5], key % 5, tags[np.diff(tags, prepend=-1) != 0]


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
        if batch and end == len(times) < _MOST_AT_ONE_INSTANT:
            held = [whole]
            continue
        kept = np.arange(len(times)) < end
        shared = times[1:end][((times[1:] == times[:-1]) & (tags[1:] != tags[:-1]))[: end - 1]]
        shared = shared[shared != 0]  # files without times have all their rows there
        if len(suspects := np.flatnonzero(np.isin(times[:end], shared)) if len(shared) else shared):
            _, first, same = np.unique(_digests(whole.take(suspects)), return_index=True, return_inverse=True)
            kept[suspects] = tags[suspects] == tags[suspects][first][same]
            for symbol, count in enumerate(np.bincount(whole.rows["symbol"][:end][~kept[:end]]).tolist()):
                tally.repeats[whole.symbols[symbol]] += count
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
