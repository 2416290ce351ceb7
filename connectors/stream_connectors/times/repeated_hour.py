"""The hour that a zone's clocks show twice when daylight saving ends.

A time in that hour is first read as the earlier instant. A symbol's clock jumping back tells where the
second pass begins. In files that can be seen only once the rows are oldest first, so until then a row's
`kind` holds the minutes to the later instant.
"""

from datetime import UTC, tzinfo

from stream_connectors.ticks import MARKET, TickBatch
from stream_connectors.times.values import MINUTE, SECOND, to_nanoseconds, wall_offsets


def minutes_repeated(given: object, nanoseconds: int, zone: tzinfo) -> int:
    """How far the clocks go back at a time that was given without a zone. Outside that hour it is 0."""
    if type(given) is str and (wall := to_nanoseconds(given, UTC)) != nanoseconds:
        first, second = wall_offsets(wall // SECOND, zone)
        return max(0, first - second) // 60
    return 0


class RepeatedHour:
    def __init__(self) -> None:
        self.clocks: dict[str, list[int]] = {}  # each symbol's latest time, and the gap before it

    def instant(self, symbol: str, ts: int, minutes: int) -> int:
        latest, gap = self.clocks.get(symbol, (ts, 0))
        # A little behind is only a late tick. Hourly bars do not go back, but show one time twice.
        if minutes and (ts < latest - MINUTE or (ts == latest and gap == minutes * MINUTE)):
            ts += minutes * MINUTE
        if symbol in self.clocks or len(self.clocks) < 100_000:
            self.clocks[symbol] = [max(ts, latest), ts - latest]
        return ts

    def settle(self, batch: TickBatch) -> TickBatch:
        """Gives marked rows their true time, and takes the marks off."""
        if batch.rows["kind"].any():
            marked = batch.rows[["symbol", "ts", "kind"]].tolist()
            batch.rows["ts"] = [self.instant(batch.symbols[index], *time) for index, *time in marked]
            batch.rows["kind"] = MARKET
        return batch
