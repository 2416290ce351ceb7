"""Notices missing ticks in a feed that numbers each symbol's trades in sequence."""

from collections.abc import Iterable

import numpy as np

from stream_connectors.ticks import LOSS, NO_ID, TickBatch, blank_ticks

TRUSTED_RUN = 100  # of ids in sequence, after which a skip tells of a loss
PROVEN_SKIP = 10  # fewer may only have been overtaken, or rejected


class FeedGaps:
    def __init__(self) -> None:
        # For each symbol: its highest id, how many led up to it in sequence, and how many are needed.
        self._runs: dict[str, list[int]] = {}

    def mark(self, ticks: TickBatch) -> tuple[TickBatch, int]:
        """The batch with a LOSS row at each proven gap, and how many gaps it has, proven or not."""
        ids, gaps, proven = ticks.rows["id"].tolist(), 0, []
        if ids.count(NO_ID) == len(ids):
            return ticks, 0
        runs = [self._runs.setdefault(symbol, [NO_ID, 0, TRUSTED_RUN]) for symbol in ticks.symbols]
        for at, (index, number) in enumerate(zip(ticks.rows["symbol"].tolist(), ids, strict=True)):
            run = runs[index]
            step = number - run[0]
            if step == 1:
                run[0], run[1] = number, run[1] + 1
            elif (
                number != NO_ID and not -TRUSTED_RUN * 100 < step <= 0
            ):  # a repeat or a straggler says nothing
                if step > 0 and run[1] >= run[2]:
                    gaps += 1
                    proven += [at] * (step > PROVEN_SKIP)
                    run[2] *= 10  # some exchanges skip ids by habit
                run[0], run[1] = number, 0
        return _with_losses_before(ticks, proven) if proven else ticks, gaps

    def forget(self, symbols: Iterable[str]) -> None:
        for symbol in symbols:
            self._runs.pop(symbol, None)


def _with_losses_before(ticks: TickBatch, places: list[int]) -> TickBatch:
    marked = ticks.take(np.insert(np.arange(len(ticks.rows)), places, places))
    losses = blank_ticks(len(places))
    losses["kind"], losses["symbol"], losses["ts"] = (
        LOSS,
        ticks.rows["symbol"][places],
        ticks.rows["ts"][places],
    )
    marked.rows[np.add(places, range(len(places)))] = losses
    return marked
