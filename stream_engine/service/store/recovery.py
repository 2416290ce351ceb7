"""Takes an engine through the journal again."""

from collections.abc import Iterator

import msgspec
import numpy as np

from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config import Config
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import DamagedState
from stream_engine.records.signals import SIGNAL
from stream_engine.service.store.journal import Entry, Journal

_RUN_TICKS = 65_536


def merged(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Entries joined into large ones, which are quicker to work on. A change of settings starts a new one."""
    run: list[Entry] = []
    ticks = 0
    for entry in entries:
        if run and (entry.settings or ticks >= _RUN_TICKS):
            yield _join(run)
            run, ticks = [], 0
        run.append(entry)
        ticks += len(entry.ticks) or 1
    if run:
        yield _join(run)


def _join(run: list[Entry]) -> Entry:
    ticks = np.frombuffer(bytearray().join(entry.ticks.data for entry in run), run[0].ticks.dtype)
    signals = np.frombuffer(b"".join(entry.signals.data for entry in run), SIGNAL)
    return Entry(run[-1].position, ticks, signals, settings=run[0].settings)


class Replay:
    """Iterating gives each stretch of the journal with the signals that the engine now makes of it."""

    def __init__(self, engine: Engine, journal: Journal, after: int) -> None:
        self.engine, self._journal, self._after = engine, journal, after

    def __iter__(self) -> Iterator[tuple[Entry, Array]]:
        for entry in merged(self._unbroken()):
            if entry.settings:
                config = Config.build(msgspec.json.decode(entry.settings))
                self.engine = Engine.restore(self.engine.snapshot(), config)
            yield entry, self.engine.process(TickBatch(self._journal.symbols, entry.ticks)).rows

    def _unbroken(self) -> Iterator[Entry]:
        for expected, entry in enumerate(self._journal.entries(self._after), self._after + 1):
            if entry.position != expected:
                raise DamagedState(
                    f"{self._journal.path} does not reach back to a sound checkpoint; restore the folder "
                    "from a backup, or start afresh with another --state"
                )
            yield entry
