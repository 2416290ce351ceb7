"""What a symbol's ticks have said so far: its quotes, its last trade and its recent trade ids."""

import numpy as np

from stream_connectors.ticks import NO_ID
from stream_engine.compiled.kernel import Array, Record, inline

QUOTE_LIFE = 5 * 60 * 10**9
RECENT_IDS = 2048

BOOK = np.dtype(
    [
        *[(name, "f8") for name in ("bid", "ask", "bid_size", "ask_size", "last_trade")],  # 0 until seen
        ("price", "f8"),  # tracked
        ("quote_ts", "i8"),
        ("ids_seen", "i8"),
        ("highest_id", "i8"),
        ("price_is_mid", "?"),
    ],
    align=True,
)


@inline
def is_repeat(book: Record, recent_ids: Array, tick: Record) -> bool:
    """Whether the tick is a trade that was seen lately. If it is new, its id is remembered."""
    given = tick.id
    if given == NO_ID or not tick.price > 0:
        return False
    if book.ids_seen == 0 or given > book.highest_id:  # ids mostly rise, which spares the search
        book.highest_id = given
    else:
        matches = 0
        for i in range(min(book.ids_seen, RECENT_IDS)):
            matches += recent_ids[i] == given
        if matches:
            return True
    recent_ids[book.ids_seen % RECENT_IDS] = given
    book.ids_seen += 1
    return False


@inline
def track(book: Record, tick: Record) -> None:
    if tick.price > 0:
        book.last_trade = tick.price
    if tick.bid > 0 or tick.ask > 0:
        book.quote_ts = max(book.quote_ts, tick.ts) if book.bid + book.ask > 0 else tick.ts
    if tick.bid > 0:
        book.bid, book.bid_size = tick.bid, amount(tick.bid_size)
    if tick.ask > 0:
        book.ask, book.ask_size = tick.ask, amount(tick.ask_size)

    book.price_is_mid = book.bid > 0 and book.ask > 0 and tick.ts - QUOTE_LIFE <= book.quote_ts
    if book.price_is_mid:
        book.price = _midpoint(book.bid, book.ask)
    elif book.last_trade > 0:
        book.price = book.last_trade
    else:
        book.price = max(book.bid, book.ask)  # one side is all that is known


@inline
def queue_imbalance(book: Record) -> float:
    if book.price_is_mid and book.bid_size > 0 and book.ask_size > 0:
        return float((book.bid_size - book.ask_size) / (book.bid_size + book.ask_size))
    return 0.0


@inline
def amount(size: float) -> float:
    """A size that sums safely: 0 where it is absent."""
    return min(size, 1e30) if size > 0 else 0.0


@inline
def _midpoint(bid: float, ask: float) -> float:
    middle = (bid + ask) / 2
    return middle if middle < np.inf else max(bid, ask)
