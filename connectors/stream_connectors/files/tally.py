"""Counts what a file or table gave, and reports its bad rows without flooding the log."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.rows import FAULTS_SHOWN, Block
from stream_connectors.meaning.markets import Markets
from stream_connectors.meaning.names import words_of
from stream_connectors.ticks import FIELDS, MAX_FEATURES, TickBatch

log = logging.getLogger(__name__)

_HOPELESS = 100_000  # bad rows, beyond 100 for each good one
_SYMBOLS_COMPARED = 10_000


class Tally:
    def __init__(self, name: str, unit: str = "line", markets: Markets | None = None) -> None:
        self.name, self.unit, self._markets = name, unit, markets or Markets()
        self.features: set[int] = set()  # the places of those that it has
        self.is_table = False  # if so, they are known from the start
        self.bare_closes = False  # candles without their open, high and low
        self._symbols: set[str] = set()
        self.ticks = self.skipped = self.ignored = 0
        self.repeats: Counter[str] = Counter()  # dropped while sorting or merging, by symbol

    def batches(self, blocks: Iterable[Block], first: int) -> Iterator[TickBatch]:
        """The blocks' ticks. Faults wait for the first good tick: with none, the whole is one error."""
        faults: list[str] = []
        logged, start = 0, first
        for block in blocks:
            faults += [f"{self.unit} {first + row}: {fault}" for row, fault in block.faults][
                : FAULTS_SHOWN - len(faults)
            ]
            first += block.length
            self.ticks += len(block.batch.rows)
            self.skipped += block.skipped
            self.ignored += block.ignored
            if self.ticks:
                for fault in faults[logged:]:
                    log.warning("%s, %s", self.name, fault)
                logged = len(faults)
                yield self._noted(block.batch)
            useful = self.ticks + self.ignored
            if self.skipped > _HOPELESS + 100 * useful or first - start > 11 * _HOPELESS + 100 * useful:
                if self.ticks or not faults:
                    raise InputError(
                        f"over 99 in 100 of its first {first - start:,} {self.unit}s are bad or empty"
                    )
                break
        if not self.ticks and faults:
            raise InputError(f"no {self.unit} holds a good tick; {faults[0]}")
        if self.skipped:
            shown = f"; the first {logged} are shown" if self.skipped > logged else ""
            rows = "row" if self.skipped == 1 else "rows"
            log.warning("%s: skipped %s bad %s%s", self.name, f"{self.skipped:,}", rows, shown)

    def _noted(self, batch: TickBatch) -> TickBatch:
        batch = batch._replace(symbols=list(map(self._markets.name, batch.symbols)))
        if len(self._symbols) < _SYMBOLS_COMPARED:
            self._symbols.update(batch.symbols)
        if batch.features is not None and not self.is_table:
            self.features.update(np.flatnonzero(~np.isnan(batch.features).all(0)).tolist())
        return batch

    def point_out_slips(self, default: str) -> None:
        """Any text is a symbol, so these are kept apart; but they are more often slips than not."""
        spellings: dict[str, list[str]] = {}
        for symbol in sorted(self._symbols):
            spellings.setdefault("".join(words_of(symbol)), []).append(symbol)
        for alike in [alike for alike in spellings.values() if len(alike) > 1][:FAULTS_SHOWN]:
            log.warning("%s: %s and %s are taken for different symbols", self.name, *map(quoted, alike[:2]))
        if default in self._symbols and len(self._symbols) > 1:
            log.info("%s: rows that name no symbol go under %s", self.name, quoted(default))


def renamed(batches: Iterable[TickBatch], symbol: str, default: str) -> Iterator[TickBatch]:
    """Gives every tick one symbol, unless that would blend several instruments into one series."""
    seen: set[str] = set()
    for batch in batches:
        seen |= {
            batch.symbols[index] for index in np.flatnonzero(np.bincount(batch.rows["symbol"])).tolist()
        } - {default}
        if len(seen) > 1:
            first, second, *_ = map(quoted, sorted(seen))
            raise InputError(
                f"it holds several symbols ({first}, {second}), which --symbol would blend into one series; "
                "leave that option out, or skip their column with --columns"
            )
        batch.rows["symbol"] = 0
        yield batch._replace(symbols=[symbol])


def check_options(features: Sequence[str] | str, candle_time: str | None) -> tuple[str, ...]:
    """Gives the features' names, which may come as one text with commas."""
    if candle_time not in (None, "open", "close"):
        raise InputError(f"--candle-time is open or close, not {quoted(candle_time)}")
    names = tuple(
        name.strip() for name in (features.split(",") if features and isinstance(features, str) else features)
    )
    if len(names) > MAX_FEATURES or len(set(names) - {"", *FIELDS[:2], "side", "id", "close_ts"}) < len(
        names
    ):
        raise InputError(f"--features takes up to {MAX_FEATURES} columns of numbers, each named once")
    return names
