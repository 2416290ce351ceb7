"""Counts what a file or table gave, and reports its bad rows without flooding the log."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.rows import FAULTS_SHOWN, Block
from stream_connectors.meaning.names import words_of
from stream_connectors.ticks import TickBatch

log = logging.getLogger(__name__)

_HOPELESS = 100_000  # bad rows before the first good one
_SYMBOLS_COMPARED = 10_000


class Tally:
    def __init__(self, name: str, unit: str = "line") -> None:
        self.name, self.unit = name, unit
        self._symbols: set[str] = set()
        self.ticks = self.skipped = self.ignored = 0

    def batches(self, blocks: Iterable[Block], first: int) -> Iterator[TickBatch]:
        """The blocks' ticks. Faults wait for the first good tick: with none, the whole is one error."""
        faults: list[str] = []
        logged = 0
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
                if len(self._symbols) < _SYMBOLS_COMPARED:
                    self._symbols.update(block.batch.symbols)
                yield block.batch
            elif self.skipped > _HOPELESS:
                break
        if not self.ticks and faults:
            raise InputError(f"no {self.unit} holds a good tick; {faults[0]}")
        if self.skipped:
            shown = f"; the first {logged} are shown" if self.skipped > logged else ""
            log.warning(
                "%s: skipped %s bad %s%s",
                self.name,
                f"{self.skipped:,}",
                "row" if self.skipped == 1 else "rows",
                shown,
            )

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
        yield TickBatch([symbol], batch.rows)
