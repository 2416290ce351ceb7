"""The quick way for messages that need no second look: our own fields, each of its plainest type.

msgspec checks the values while it parses. Whatever it refuses goes through `pack_tick`, which has
the rules in full and names the fault.
"""

from datetime import datetime
from math import nan
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from stream_connectors.messages.collector import Collector
from stream_connectors.ticks import BUY, MARKET, NO_ID, SELL
from stream_connectors.times.values import EPOCH_UNITS, SECOND, to_nanoseconds
from stream_connectors.validation import PLAIN, pack_record

Price = Annotated[float, msgspec.Meta(gt=0, lt=PLAIN)]

_SIDES = {"buy": BUY, "sell": SELL, None: 0}
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class CleanTick(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    ts: int | float | str | None = None
    symbol: str | None = None
    price: Price = nan
    size: Price = nan
    side: Literal["buy", "sell"] | None = None
    bid: Price = nan
    ask: Price = nan
    bid_size: Price = nan
    ask_size: Price = nan
    id: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = NO_ID


class PlainTick(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The same fields with values of any type, which `pack_tick` checks."""

    ts: Any = None
    symbol: str | None = None
    price: Any = None
    size: Any = None
    side: Any = None
    bid: Any = None
    ask: Any = None
    bid_size: Any = None
    ask_size: Any = None
    id: Any = None


decode_clean = msgspec.json.Decoder(list[CleanTick]).decode
decode_plain = msgspec.json.Decoder(PlainTick | list[PlainTick]).decode


def pack_clean(
    ticks: list[CleanTick], times: list[int], names: dict[str | None, str], into: Collector
) -> bool:
    """Adds the ticks under the names of their symbols, unless one has no price."""
    new = [name for name in dict.fromkeys(names.values()) if name not in into.indices]
    added = {name: index for index, name in enumerate(new, len(into.indices))}
    indices = {given: added[name] if name in added else into.indices[name] for given, name in names.items()}
    rows = [
        pack_record(
            ts, tick.price, tick.size, tick.bid, tick.ask, tick.bid_size, tick.ask_size,
            tick.id, indices[tick.symbol], _SIDES[tick.side], MARKET,
        )
        for ts, tick in zip(times, ticks, strict=True)
        if tick.price > 0.0 or tick.bid > 0.0 or tick.ask > 0.0
    ]  # fmt: skip
    if len(rows) == len(ticks):
        into.indices |= added
        into.rows += b"".join(rows)
    return len(rows) == len(ticks)


def times_of(ticks: list[CleanTick], missing: int) -> list[int]:
    """`to_nanoseconds` of each tick's time, all at once where they are written alike."""
    given: list = [tick.ts for tick in ticks]  # type: ignore[type-arg]
    kinds = set(map(type, given))
    if kinds == {int}:
        least, most = min(given), max(given)
        limit, unit, _ = next((row for row in EPOCH_UNITS if least < row[0]), EPOCH_UNITS[0])
        if least >= 0 and most < limit and most * unit < EPOCH_UNITS[-1][0]:
            return [ts * unit for ts in given]
    elif kinds <= {int, float}:
        if times := _from_seconds(given):
            return times
    elif kinds == {str} and b"0" * 7 not in " ".join(given).encode().translate(_ZEROS):  # nothing below µs
        moments = list(map(datetime.fromisoformat, given))
        if times := _from_seconds([moment.timestamp() if moment.tzinfo else -1 for moment in moments]):
            return times
    return [missing if ts is None else to_nanoseconds(ts) for ts in given]


def _from_seconds(given: list[float]) -> list[int]:
    if min(given) < 0 or max(given) > 2**32:  # up to there a float holds every microsecond
        return []
    fraction, whole = np.modf(np.array(given, np.float64))
    times: list[int] = (
        whole.astype(np.int64) * SECOND + np.rint(fraction * 1e6).astype(np.int64) * 1000
    ).tolist()
    return times
