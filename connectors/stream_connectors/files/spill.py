"""Batches set aside in a temporary file, so that memory does not grow with the input."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator

from stream_connectors.ticks import TickBatch

_IN_MEMORY_BYTES = 2**20


class Spill(tempfile.SpooledTemporaryFile[bytes]):
    def __init__(self) -> None:
        super().__init__(_IN_MEMORY_BYTES)

    def put(self, batch: TickBatch) -> int:
        """Gives the place from which to get it again."""
        place = self.seek(0, os.SEEK_END)
        pickle.dump(batch, self, pickle.HIGHEST_PROTOCOL)
        return place

    def get(self, places: Iterable[int]) -> Iterator[TickBatch]:
        for place in places:
            self.seek(place)
            yield pickle.load(self)
