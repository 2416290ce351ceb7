"""Notices missing ticks in a feed that numbers each symbol's trades in sequence."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_connectors.ticks import LOSS, NO_ID, TickBatch, blank_ticks

TRUSTED_RUN = 100  # of ids in sequence, after which a skip tells of a loss
PROVEN_SKIP = 10  # fewer may only have been overtaken, or rejected
_FURTHEST_STRAGGLER = 10_000  # an id further back than this means that the feed counts afresh


@dataclass(slots=True)
class _Run:
    """A symbol's latest ids in sequence."""

    last_id: int = NO_ID
    length: int = 0
    trusted_at: int = TRUSTED_RUN


class FeedGaps:
    def __init__(self, state: Mapping[str, Sequence[int]] | None = None) -> None:
        self._runs = {symbol: _Run(*run) for symbol, run in (state or {}).items()}

    def state(self) -> dict[str, list[int]]:
        return {symbol: [run.last_id, run.length, run.trusted_at] for symbol, run in self._runs.items()}

    def mark(self, ticks: TickBatch) -> tuple[TickBatch, int]:
        """The batch with a LOSS row at each proven gap, and how many gaps it has, proven or not."""
        ids, gaps, proven = ticks.rows["id"].tolist(), 0, []
        if ids.count(NO_ID) == len(ids):
            return ticks, 0
        runs = [self._runs.setdefault(symbol, _Run()) for symbol in ticks.symbols]
        for at, (index, number) in enumerate(zip(ticks.rows["symbol"].tolist(), ids, strict=True)):
            run = runs[index]
            step = number - run.last_id
            if step == 1:
                run.last_id, run.length = number, run.length + 1
            elif number != NO_ID and not -_FURTHEST_STRAGGLER < step <= 0:
                if step > 0 and run.length >= run.trusted_at:
                    gaps += 1
                    if step > PROVEN_SKIP:
                        proven.append(at)
                    run.trusted_at *= 10  # some exchanges skip ids by habit
                run.last_id, run.length = number, 0
        return _with_losses_before(ticks, proven) if proven else ticks, gaps

    def forget(self, symbols: Iterable[str]) -> None:
        for symbol in symbols:
            self._runs.pop(symbol, None)


def _with_losses_before(ticks: TickBatch, places: list[int]) -> TickBatch:
    marked = ticks.take(np.insert(np.arange(len(ticks.rows)), places, places))
    losses = blank_ticks(len(places))
    losses["kind"] = LOSS
    losses[["symbol", "ts"]] = ticks.rows[["symbol", "ts"]][places]
    marked.rows[np.add(places, range(len(places)))] = losses
    return marked
