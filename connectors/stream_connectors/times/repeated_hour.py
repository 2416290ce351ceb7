"""The hour that a zone's clocks show twice when daylight saving ends.

A time in that hour is first read as the earlier instant, and its row is marked: `kind` holds the minutes
to the later one. Once the ticks are in order, a symbol's clock jumping back tells where the second
pass begins.
"""

from datetime import UTC, tzinfo

from stream_connectors.ticks import MARKET, TickBatch
from stream_connectors.times.values import MINUTE, SECOND, to_nanoseconds, wall_offsets


def marked(row: bytes, given: object, nanoseconds: int, zone: tzinfo) -> bytes:
    """A packed tick, with the mark if its time was given without a zone and falls in a repeated hour."""
    if type(given) is str and (wall := to_nanoseconds(given, UTC)) != nanoseconds:
        first, second = wall_offsets(wall // SECOND, zone)
        return row[:-2] + ((first - second) // 60).to_bytes(2, "little")
    return row


class RepeatedHour:
    def __init__(self) -> None:
        self._clocks: dict[str, tuple[int, int]] = {}  # each symbol's latest time, and the gap before it

    def settle(self, batch: TickBatch) -> TickBatch:
        """Gives marked rows their true time, and takes the marks off."""
        rows = batch.rows
        if not rows["kind"].any():
            return batch
        for row, (ts, index, minutes) in enumerate(rows[["ts", "symbol", "kind"]].tolist()):
            latest, gap = self._clocks.get(batch.symbols[index], (ts, 0))
            # A little behind is only a late tick. Hourly bars do not go back, but show one time twice.
            if minutes and (ts < latest - MINUTE or (ts == latest and gap == minutes * MINUTE)):
                ts = rows["ts"][row] = ts + minutes * MINUTE
            self._clocks[batch.symbols[index]] = (max(ts, latest), ts - latest)
        rows["kind"] = MARKET
        return batch
