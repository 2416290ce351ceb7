"""Ticks read ahead to a temporary file, for a replay that must know every symbol before it starts."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator

from stream_connectors.ticks import TickBatch
from stream_engine.engine.roster import symbols_in


class Spool:
    def __init__(self, batches: Iterable[TickBatch]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, and goes with this object)
        self.symbols: set[str] = set()
        self._batches, self.progress = 0, 0.0
        for batch in batches:
            self.symbols |= symbols_in([batch])
            pickle.dump(batch, self._file, protocol=5)
            self._batches += 1

    def __iter__(self) -> Iterator[TickBatch]:
        with self._file as file:
            file.seek(0)
            for done in range(self._batches):
                yield pickle.load(file)
                self.progress = (done + 1) / self._batches
