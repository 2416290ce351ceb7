"""What a symbol's ticks have said so far: its quotes, its last trade and its tracked price."""

import numpy as np

from stream_engine.compiled.kernel import Record, inline

QUOTE_LIFE = 5 * 60 * 10**9

BOOK = np.dtype(
    [
        *[(name, "f8") for name in ("bid", "ask", "bid_size", "ask_size", "last_trade")],  # 0 until seen
        ("price", "f8"),  # tracked
        ("price_ts", "i8"),  # of the tick that set it
        ("quote_ts", "i8"),
        ("price_is_mid", "?"),
    ],
    align=True,
)


@inline
def is_late(book: Record, tick: Record) -> bool:
    return bool(book.price > 0 and tick.ts < book.price_ts)


@inline
def restates(book: Record, tick: Record) -> bool:
    """Whether the tick only says again what stands, as a poll of a cached quote does."""
    same_sizes = amount(tick.bid_size) == book.bid_size and amount(tick.ask_size) == book.ask_size
    return bool(tick.bid == book.bid and tick.ask == book.ask and same_sizes)


@inline
def track(book: Record, tick: Record) -> None:
    """Takes a tick that is not late."""
    quoted = tick.bid > 0 or tick.ask > 0
    if tick.price > 0:
        book.last_trade = tick.price
    if quoted:
        book.quote_ts = tick.ts
    if tick.bid > 0:
        book.bid, book.bid_size = tick.bid, amount(tick.bid_size)
    if tick.ask > 0:
        book.ask, book.ask_size = tick.ask, amount(tick.ask_size)

    book.price_is_mid = book.bid > 0 and book.ask > 0 and tick.ts - QUOTE_LIFE <= book.quote_ts
    book.price_ts = book.quote_ts if book.price_is_mid else tick.ts
    if book.price_is_mid:
        book.price = _midpoint(book.bid, book.ask)
    elif book.last_trade > 0:
        book.price = book.last_trade
    else:
        book.price = max(book.bid, book.ask)  # one side is all that is known


@inline
def show_prices(book: Record, target: Record) -> None:
    target.price = book.price
    target.bid = book.bid if book.price_is_mid else np.nan
    target.ask = book.ask if book.price_is_mid else np.nan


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
