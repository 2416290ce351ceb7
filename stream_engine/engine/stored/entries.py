"""An entry of the journal, and its stored form in each format.

A row has four parts: extras, withheld, signals and ticks. The last two are the records as they are. Whatever
few entries have goes into the extras, which are empty for plain ticks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_connectors.ticks import CANDLE, MARKET, STALE, TICK, TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.engine.migrations import signals_of_format_1
from stream_engine.records.signals import SIGNAL, SignalBatch

FORMAT = 2


class Change(msgspec.Struct, omit_defaults=True):
    """What is done to the engine before an entry's ticks, in this order."""

    put_away: list[str] = []
    settings: dict[str, Any] | None = None
    brought_back: dict[str, bytes] = {}  # each symbol's packed snapshot


class Era(NamedTuple):
    """What the numbers in a run of entries stand for. A new era begins when slots or settings move."""

    symbols: Sequence[str]  # by slot; more may join during the era
    horizons: tuple[int | str, ...]
    features: tuple[str, ...]
    format: int = FORMAT


class Entry(NamedTuple):
    position: int  # counts from 1; a checkpoint at a position holds all entries up to it
    era: Era
    ticks: TickBatch  # its symbols are the era's
    signals: Array  # SIGNAL
    withheld: bytes = b""  # for each signal, true if it is not to be published; empty if all are
    change: Change | None = None

    @property
    def size(self) -> int:
        returned = sum(map(len, self.change.brought_back.values())) if self.change else 0
        arrays = (*self.ticks[1:], self.signals)
        return sum(array.nbytes for array in arrays if array is not None) + returned + 64

    def market_rows(self) -> Array:
        """Its ticks, without the rows that tell of a timer or a loss."""
        rows = self.ticks.rows
        return rows[np.isin(rows["kind"], (MARKET, STALE))] if np.count_nonzero(rows["kind"]) else rows

    def signal_batch(self) -> SignalBatch:
        return SignalBatch(self.era.symbols, self.era.horizons, self.signals)

    def to_publish(self) -> Array:
        return self.signals[~np.frombuffer(self.withheld, bool)] if self.withheld else self.signals


class _Extras(msgspec.Struct, omit_defaults=True):
    change: Change | None = None
    candles: bytes | None = None
    depth: bytes | None = None
    features: bytes | None = None


def to_parts(entry: Entry) -> tuple[bytes, bytes, bytes, bytes]:
    _, rows, candles, depth, features = entry.ticks
    extras = b""
    if entry.change or candles is not None or depth is not None or features is not None:
        arrays = (None if part is None else part.tobytes() for part in (candles, depth, features))
        extras = msgspec.msgpack.encode(_Extras(entry.change, *arrays))
    return extras, entry.withheld, entry.signals.tobytes(), rows.tobytes()


def from_parts(position: int, era: Era, parts: Sequence[bytes]) -> Entry:
    extras, withheld, signals, ticks = parts
    batch = TickBatch(era.symbols, np.frombuffer(ticks, TICK))
    if era.format == 1:  # its only extra was a change of settings
        change = Change(settings=msgspec.json.decode(extras)) if extras else None
        return Entry(position, era, batch, signals_of_format_1(signals), withheld, change)
    if not extras:
        return Entry(position, era, batch, np.frombuffer(signals, SIGNAL), withheld)
    more, count = msgspec.msgpack.decode(extras, type=_Extras), len(batch.rows)
    batch = batch._replace(
        candles=np.frombuffer(more.candles, CANDLE) if more.candles else None,
        depth=np.frombuffer(more.depth).reshape(count, -1, 4) if more.depth else None,
        features=np.frombuffer(more.features).reshape(count, -1) if more.features else None,
    )
    return Entry(position, era, batch, np.frombuffer(signals, SIGNAL), withheld, more.change)
