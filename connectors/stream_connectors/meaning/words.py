"""Values that say what a row is: whose side it gives, whether it is a trade, and whether a candle is over."""

import functools
import re
from collections.abc import Callable, Sequence

from stream_connectors.errors import InputError, quoted
from stream_connectors.meaning.names import VENUE_NAMES, spelling, words_of
from stream_connectors.ticks import ALL_FIELDS, BUY, NUMBERS, PRICES, SELL
from stream_connectors.validation import is_blank, taker_side

TRADE, BID, ASK, QUOTE, BOOK, OTHER = range(6)
NONES = (-1, -99, -999, -9999, -99999, -9999999999)
# Stub quotes, and the largest integers in ten-thousandths.
NO_PRICES = (99999.9999, 199999.99, 214748.3647, 429496.7295, 999999.99, 999999.9999, 99999999.99, 999999999)

_TRUTHS = dict.fromkeys(("true", "t", "1", "1.0", "yes", "y"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "0", "0.0", "no", "n"), False)
_BUYER_IS_MAKER = {True: SELL, False: BUY, None: 0}
_CANCELLED = re.compile("cancel|correct|bust|break|broken").search
_OTHER = re.compile(
    "remove|^add|modif|delete|clear|created|(?<!ex)change|(book|depth|l[23])update|delta|diff|increment|liquidat|"
    "^(force)?order(?!book)|funding|^mark(price|$)|indexprice|openinterest|settlement|summary|indicative"
).search
_BOOK = re.compile("book|depth|^(l|level)[23]$").search
_MARKET_WORDS = """spot future futures perp perps perpetual swap linear inverse binance binanceusdm bybit okx
    coinbase kraken bitget bitmex bitstamp bitfinex deribit kucoin hyperliquid call put"""
_ONE_TAPE = ("nasdaq", "nyse", "arca", "amex", "bats", "edgx", "edga", "iex", "finra", "memx", "cboe")
_MARKETS = frozenset(_MARKET_WORDS.split())
_KIND_WORDS = {
    **dict.fromkeys(("trade", "trades", "tradenb", "last", "execute", "execution", ""), TRADE),
    **dict.fromkeys(("bid", "bestbid", "quotebid", "quotebidnb"), BID),
    **dict.fromkeys(("ask", "bestask", "offer", "quoteask", "quoteasknb"), ASK),
    **dict.fromkeys(("quote", "quotes", "bbo", "nbbo"), QUOTE),
}
# The letters of each role. A is an ask in one, and an added order in the other.
KINDS = {
    "event": {"t": TRADE, "b": BID, "a": ASK, "q": QUOTE},
    "action": {"t": TRADE, "fill": OTHER} | dict.fromkeys("acmrfn", OTHER),
}


def plain_word(text: str) -> str:
    return "".join(words_of(text))


@functools.lru_cache(maxsize=256)
def known_kind(role: str | None, word: str) -> int | None:
    """What a plain word says that its row is. Letters count only in a column that is named for a role."""
    if _OTHER(word) or _CANCELLED(word):
        return OTHER
    return BOOK if _BOOK(word) else KINDS.get(role or "", {}).get(word, _KIND_WORDS.get(word))


def truth(role: str, given: object) -> bool | None:
    found = given if type(given) is bool else _TRUTHS.get(str(given).strip().lower())
    if found is None and not is_blank(given):
        raise InputError(f"{role} {quoted(given)} is neither true nor false")
    return found


def kind_of(role: str, text: str) -> int:
    kind = known_kind(role, plain_word(text))
    if kind is None:
        raise InputError(f"{role} {quoted(text)} is not a trade, a bid, an ask or a change to the book")
    return kind


def market_word(given: object, name: str = "") -> str:
    """A value that may part instruments. An exchange on a consolidated tape does not."""
    word = "" if is_blank(given) or isinstance(given, list | dict) else "-".join(words_of(str(given)))
    if spelling(name) in VENUE_NAMES and (len(word) < 2 or word[0].isdigit() or word.startswith(_ONE_TAPE)):
        return ""
    if spelling(name) in ("interval", "timeframe") and word.replace("-", "").isdigit():
        return ""  # it may be the time since the tick before
    return word.removesuffix("-0")[:60]


def is_market(given: object) -> bool:
    """Whether a value names a market, whatever its column or key is called."""
    return type(given) is str and given.lower() in _MARKETS


def stands_for_none(value: object, names: Sequence[str], role: str) -> bool:
    """Some vendors write -1 or -999 for a number that they lack. Among our own names alone it is a fault."""
    absent = (value in NONES and role in NUMBERS) or (value in NO_PRICES and role in PRICES)
    return absent and not set(names) <= set(ALL_FIELDS)


def is_flag(text: str) -> bool:
    return text.strip().lower() in _TRUTHS or is_blank(text)


def _is_true(given: object) -> bool:
    return _TRUTHS.get(str(given).strip().lower(), False)


# The roles that may mark a row as no tick: an unfinished candle, or a cancelled trade.
VOID_READERS: dict[str, Callable[[object], bool]] = {
    "closed": lambda given: truth("closed", given) is False,
    "partial": _is_true,
    "cancelled": _is_true,
    "correction": lambda given: _is_true(given) or str(given).strip("0. ").isdigit(),  # a code other than 00
    "status": lambda given: _CANCELLED(str(given).lower()) is not None,
    "exec_type": lambda given: str(given) in ("4", "C", "H"),  # as in FIX, and on Shenzhen's tape
}

# The ways in which a source may give the taker's side.
SIDE_READERS: dict[str, Callable[[object], int]] = {
    "side": taker_side,
    "maker_side": lambda given: -taker_side(given),
    "buyer_maker": lambda given: _BUYER_IS_MAKER[truth("buyer_maker", given)],
    "numbered_side": lambda given: {"1": BUY, "2": SELL}.get(str(given), 0),
    "maker_book_side": lambda given: {"bid": SELL, "ask": BUY}.get(str(given).lower(), 0),
    "taker_book_side": lambda given: {"bid": BUY, "ask": SELL}.get(str(given).lower(), 0),
}
