"""What a set of names means together, be it a file's header or a message's keys. A vendor is a row here."""

import functools
import re
from collections.abc import Mapping, Sequence

from stream_connectors.errors import Doubt, quoted
from stream_connectors.meaning.names import (
    CLOSE_NAMES,
    LAST_NAMES,
    SETTLEMENT_NAMES,
    VOLUME_NAMES,
    Meaning,
    book_level,
    meaning_of,
    spelling,
    words_of,
)
from stream_connectors.meaning.words import KINDS, VOID_READERS

Meanings = list[Meaning | None]

# Names that are clear only in company: a pattern of the names in a row, and what some of them then mean.
_IN_COMPANY = (
    ("o h l c", "t=ts o=open h=high l=low c=price v=size"),
    ("o h l c x", "x=closed"),  # Binance
    ("symbol contract", "contract=market"),
    ("t x p s", "t=ts p=price s=size"),  # Alpaca's trades
    ("t bp ap", "t=ts bp=bid ap=ask bs=bid_size as=ask_size"),
    ("actionday updatetime", "actionday=date updatetime=ts tradingday=_"),  # CTP
    ("业务日期 最后修改时间", "业务日期=date 最后修改时间=ts 交易日=_"),
    ("corr cond", "corr=correction"),  # TAQ
    ("a1 b1", "a1=ask b1=bid"),  # RiceQuant
    ("amount sell -buy", "sell=buyer_maker"),  # Kaiko
    ("tsrecv bidpx00 -action", "tsrecv=ts tsevent=_ price=_ size=_ side=_"),  # Databento, with an old trade
    ("makerorderid takerorderid productid", "side=maker_side"),  # Coinbase
    ("type tradeid productid", "side=maker_side"),
    ("trade_id,side,size,price,time", "side=maker_side"),
    ("time,trade_id,price,size,side", "side=maker_side"),
    ("tradeprice askbid", "askbid=taker_book_side"),  # Upbit
)

# Prices that nobody traded at or was quoted as the best.
_NOT_TICKS = {
    "statistics": "stattype",
    "changes to the book": "firstupdateid, updatetype side, issnapshot, prevchangeid, level side, "
    "depth side -action, position operation side, mdupdateaction, entrytype, entrypx, "
    "isbid, sideisbid, beginid action, prevseqid, prevseq, prevsequence, pu bids",
    "orders or liquidations": "orderstatus, ordstatus, timeinforce, origqty, originalquantity, leavesqty, "
    "bankruptcyprice, bkpx, orderno action, orderid type side, "
    "orderid type direction, liquidationprice, remaining filled, "
    "contracts basevalue quotevalue",
}

# Files with no header, by their cells: t is an epoch time, i a whole number, n any number, b true or false.
# Of the candles, the one is meant whose highs and lows are what they should be.
HEADERLESS = (
    ("innntbb?", "id price size _ ts buyer_maker"),  # Binance's trades
    ("inniitbb?", "id price size _ _ ts buyer_maker"),  # its aggregated trades
    ("innnntt", "_ bid bid_size ask ask_size ts"),  # its quotes
    ("tnnnnntninnn", "ts open high low price size close_ts _ _ buy_size"),  # its candles
    ("tnnnnnn?", "ts open high low price size"),  # ccxt, freqtrade, Kraken's archives, Bybit
    ("tnnnnnni", "ts open high low price _ size"),  # Kraken
    ("tnnnnnnni", "ts open high low price size _ _ closed"),  # OKX
    ("tnnnnnn?", "ts open price high low size"),  # Bitfinex, KuCoin
    ("tnnnnn", "ts low high open price size"),  # Coinbase
    ("t..wnnn", "ts id _ side price size"),  # freqtrade's trades
)

# Words before `price` or `close` that make it another one. An average of a random walk even has a trend.
_NOT_THE_PRICE = """open opening high low strike change bid ask limit stop mark avg average mean weighted vwap
    twap pre prev previous prior ref reference order trigger liq"""
_OF_THE_DAY_BEFORE = re.compile(
    "(pre|prev|previous|prior|last|yesterday|yday)(day)?(close|closing)|^pc$"
).search
_CANDLE_ROLES = ("open", "high", "low", "buy_size", "close_ts", "closed", "partial")


def _in_company(company: str, names: Sequence[str], spelled: Sequence[str]) -> bool:
    if "," in company:
        return company == ",".join(names)
    return all((name.lstrip("-") in spelled) != name.startswith("-") for name in company.split())


def meanings_of(names: Sequence[str]) -> Meanings:
    """Reads a whole header, in which a few more names are clear from their company."""
    return list(_meanings_of(tuple(names)))


@functools.lru_cache(maxsize=16)
def _meanings_of(names: tuple[str, ...]) -> Meanings:
    spelled = list(map(spelling, names))
    levels = {found[1] for found in map(book_level, spelled) if found}
    meanings = [meaning_of(name, 0 if 0 in levels else 1) for name in names]
    for company, said in _IN_COMPANY:
        if _in_company(company, names, spelled):
            roles = dict(pair.split("=") for pair in said.split())
            for column, name in enumerate(spelled):
                if name in roles and (len(name) > 1 or names[column] == name or name not in names):
                    meanings[column] = None if roles[name] == "_" else Meaning(roles[name])
    if not has_price(meanings):
        for column, words in enumerate(map(words_of, names)):  # AAPL.Close, 4. close, Gold price
            if 1 < len(words) < 4 and set(words[:-1]).isdisjoint(_NOT_THE_PRICE.split()):
                last = meaning_of(words[-1]) if not _OF_THE_DAY_BEFORE(spelled[column]) else None
                if last and words[-1] in ("close", "price", "open", "high", "low"):
                    meanings[column] = Meaning(last.role, len(words))
    if not has_price(meanings) and {"type", "value"} <= set(spelled) and "size" in roles_in(meanings):
        meanings[spelled.index("value")] = Meaning("price")  # elsewhere it is the money that changed hands
    if "bid" in (found := roles_in(meanings)) and "open" not in found:  # then it is the day before's
        meanings = [
            None if name in SETTLEMENT_NAMES else it for name, it in zip(spelled, meanings, strict=True)
        ]
    if "symbol" not in roles_in(meanings) and "market" in spelled:
        meanings[spelled.index("market")] = Meaning("symbol")
    if "open" not in roles_in(meanings) and CLOSE_NAMES.isdisjoint(spelled) and "closets" not in spelled:
        meanings = [Meaning("ts", 2) if it and it.role == "close_ts" else it for it in meanings]
        meanings = [None if it and it.role in _CANDLE_ROLES else it for it in meanings]
    return meanings


def beside_features(names: Sequence[str], meanings: Meanings, features: Sequence[str]) -> Meanings:
    """A column that the user names as a feature does not also part markets or mark rows."""
    marks = ("market", *KINDS, *VOID_READERS)
    pairs = zip(names, meanings, strict=True)
    return [None if name in features and it and it.role in marks else it for name, it in pairs]


def roles_in(meanings: Sequence[Meaning | None]) -> set[str]:
    return {meaning.role for meaning in meanings if meaning}


def has_price(meanings: Sequence[Meaning | None]) -> bool:
    return not roles_in(meanings).isdisjoint(("price", "bid", "ask", "bids", "asks"))


@functools.lru_cache(maxsize=16)
def refuse_what_is_no_tick(names: tuple[str, ...], file_name: str = "") -> None:
    if "liquidation" in file_name.lower():  # Tardis gives them the very columns of trades
        raise Doubt("the file's name shows that these are liquidations, not trades or quotes")
    spelled = list(map(spelling, names))
    for what, companies in _NOT_TICKS.items():
        for company in companies.split(", "):
            if _in_company(company, names, spelled):
                name = names[spelled.index(company.split()[0])]
                raise Doubt(f"{quoted(name)} shows that these are {what}, not trades or quotes")


def named_as_snapshot(names: Sequence[str]) -> bool:
    """Whether the names are those of a ticker, which has the latest price beside the day's figures."""
    spelled = set(map(spelling, names))
    if not LAST_NAMES.isdisjoint(spelled):
        return True
    return CLOSE_NAMES.isdisjoint(spelled) and any(map(_OF_THE_DAY_BEFORE, spelled))


def as_snapshot(names: Sequence[str], meanings: Meanings) -> Meanings:
    """A ticker's open, high, low and volume are the day's so far, and its close is the day before's."""
    spelled = list(map(spelling, names))
    of_the_day = VOLUME_NAMES | (set() if LAST_NAMES.isdisjoint(spelled) else CLOSE_NAMES)
    of_the_day |= {"opentime"}
    kept = [Meaning("ts", 2) if it and it.role == "close_ts" else it for it in meanings]
    return [
        None if name in of_the_day or (meaning and meaning.role in _CANDLE_ROLES) else meaning
        for name, meaning in zip(spelled, kept, strict=True)
    ]


def claims_of(meanings: Sequence[Meaning | None]) -> Mapping[str, Sequence[int]]:
    """The columns that may give each field, the best named first."""
    return _claims_of(tuple(meanings))


@functools.lru_cache(maxsize=16)
def _claims_of(meanings: tuple[Meaning | None, ...]) -> Mapping[str, Sequence[int]]:
    claims: dict[str, list[int]] = {}
    for _, column, field in sorted((it.rank, column, it.field) for column, it in enumerate(meanings) if it):
        claims.setdefault(field, []).append(column)
    return claims
