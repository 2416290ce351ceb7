"""Ticks read ahead to a temporary file, for a replay that must know every symbol before it starts."""

from collections.abc import Iterable, Iterator

from stream_connectors.files.spill import Spill
from stream_connectors.ticks import TickBatch
from stream_engine.engine.roster import symbols_in


class ReadAhead:
    def __init__(self, batches: Iterable[TickBatch]) -> None:
        self._spill, self._places, self.progress = Spill(), [], 0.0
        self.symbols: set[str] = set()
        for batch in batches:
            self.symbols |= symbols_in([batch])
            self._places.append(self._spill.put(batch))

    def __iter__(self) -> Iterator[TickBatch]:
        with self._spill as spill:
            for done, batch in enumerate(spill.get(self._places), 1):
                yield batch
                self.progress = done / len(self._places)
