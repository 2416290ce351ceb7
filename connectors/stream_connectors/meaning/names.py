"""What vendors call the tick fields. To teach the readers a new name, add it here."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# Names are given without case, spaces or punctuation. Of two columns for one field, the earlier name wins.
_FIELD_NAMES = {
    "symbol": """symbol ticker sym instrument instrumentname instrumentid instid pair currencypair productid
        tickersymbol tradingsymbol symroot secid ric tscode code contract product security asset stock coin
        stocksymbol stockcode coinname permno isin cusip name
        тикер 代码 股票代码 合约代码""",
    "price": """price tradeprice tradepx px close closeprice closingprice priceclose closelast last lastprice
        lastpx lasttrade lasttradeprice lasttradedprice ltp adjclose adjustedclose settle settlement
        prc trdprc1 mid midprice midclose midc
        preis kurs schluss schlusskurs zuletzt prix cours clôture dernier precio cierre último ultimo preço
        fechamento prezzo chiusura zamkniecie цена закрытие 价格 收盘 收盘价 成交价 最新价 終値 종가""",
    "size": """size tradesize qty quantity tradeqty sz lastsize lastqty tradevolume volume vol basevolume
        volumefrom volumetraded amount shares sharestraded tickvolume tickvol
        menge volumen stück quantité cantidad quantidade wolumen объем объём 成交量 出来高 거래량""",
    "side": """side takerside aggressorside aggressor tradeside buysell direction oper makerside isbuyermaker
        buyermaker buyerismaker isbuyerthemaker wasthebuyerthemaker""",
    "bid": """bid bidprice bidpx bestbid bestbidprice bidprice1 bid1 bid1price bidpx00 bids0price bidclose
        closebid bidc geld 买一价""",
    "ask": """ask askprice askpx bestask bestaskprice askprice1 ask1 ask1price askpx00 asks0price askclose
        closeask askc offer offerprice bestoffer ofr brief 卖一价""",
    "bid_size": """bidsize bidqty bidquantity bidvolume bidvol bidamount bidsz bidsiz bestbidsize bestbidqty
        bidsize1 bidvolume1 bid1size bidsz00 bids0amount 买一量""",
    "ask_size": """asksize askqty askquantity askvolume askvol askamount asksz asksiz bestasksize bestaskqty
        asksize1 askvolume1 ask1size asksz00 asks0amount offersize ofrsiz 卖一量""",
    "id": "tradeid aggtradeid trdmatchid matchid tradeno execid tid id",
}
_SIDE_FORMS = {
    "makerside": "maker_side",
    **dict.fromkeys(re.findall(r"\w*buyer\w*", _FIELD_NAMES["side"]), "buyer_maker"),
}

# Times come in tiers. Columns of one tier claim to be the same time, and must agree.
_DATE_NAMES = "date day tradedate tradingday dtyyyymmdd datum fecha data дата 日期 交易日期 日付 날짜"
_TIME_TIERS = (
    f"""ts timestamp datetime time times unix unixtime unixtimestamp epoch epochtime timemsc timem timeofday
        dt utc gmt gmttime utctime localtime tradetime zeit uhrzeit zeitstempel heure hora время 时间 時刻
        {_DATE_NAMES}""",
    """tsevent transacttime transactiontime exchangetime exchangetimestamp exchtime opentime opentimestamp
        timeopen starttime windowstart timeperiodstart siptimestamp createdtime createtime createdat
        executedat quotetime""",
    "eventtime participanttimestamp updatetime closetime endtime",
    "localtimestamp tsrecv receivetime receivedat receipttimestamp",
)

_UNITS = re.compile(
    r"in|utc|gmt|e[sd]?t|ces?t|ees?t|local|iso|s|sec|seconds|ms|millis|us|μs|ns|unix|epoch|lots|shares|"
    r"usd[tc]?|eur|gbp|jpy|chf|inr|rub|cny|btc|eth"
).fullmatch
# Short names that are clear only in company: (the company, what they mean).
_LETTERED = (
    ({"o", "h", "l", "c"}, {"t": "time", "c": "close", "v": "volume"}),
    ({"t", "x", "p", "s"}, {"t": "time", "p": "price", "s": "size"}),
    ({"t", "bp", "ap"}, {"t": "time", "bp": "bid", "ap": "ask", "bs": "bid_size", "as": "ask_size"}),
)
_NOT_THE_PRICE = {"open", "opening", "high", "low", "prev", "previous", "strike", "change", "bid", "ask"}

# Columns that are no tick field, but bear on how the others are read.
EVENT_NAMES = ("type", "event", "eventtype", "ticktype", "msgtype", "messagetype", "recordtype", "kind")
ACTION_NAMES = ("action", "updateaction")
VENUE_NAMES = ("exchange", "exchangeid", "exchangecode", "exch", "ex", "venue", "mic", "publisherid")
NOT_THE_SYMBOL = {"open", "high", "low", "close", "price", "volume", "interval", "per", "period"}


class Meaning(NamedTuple):
    role: str  # a tick field, `date`, or a key of SIDE_READERS
    rank: int  # lower is better

    @property
    def field(self) -> str:
        return {"date": "ts", "maker_side": "side", "buyer_maker": "side"}.get(self.role, self.role)


_MEANINGS = {
    name: Meaning(_SIDE_FORMS.get(name, field), rank)
    for field, names in _FIELD_NAMES.items()
    for rank, name in enumerate(names.split())
} | {
    name: Meaning("date" if name in _DATE_NAMES.split() else "ts", tier)
    for tier, names in enumerate(_TIME_TIERS)
    for name in names.split()
}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name[:200]).lower())


@functools.lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    """Reads a name in any case, with brackets, spaces or units: `<CLOSE>`, `Bid Size`, `price (USD)`."""
    if "%" in name:
        return None
    if found := _MEANINGS.get("".join(words_of(name))):
        return found
    words = words_of(re.sub(r"(?<=.)[(\[].*?[)\]]", " ", unicodedata.normalize("NFKC", name[:200])))
    while words and "".join(words) not in _MEANINGS and _UNITS(words[-1]):
        words.pop()
    return _MEANINGS.get("".join(words))


def is_unit(text: str) -> bool:
    return text.strip().startswith(("(", "[")) or _UNITS(text.strip().lower()) is not None


def meanings_of(names: Sequence[str]) -> list[Meaning | None]:
    """Reads a whole header, in which a few more names are clear from their company."""
    for company, spelled in _LETTERED:
        if company <= set(names):
            names = [spelled.get(name, name) for name in names]
    meanings = [meaning_of(name) for name in names]
    if not has_price(meanings):
        for column, words in enumerate(map(words_of, names)):  # AAPL.Close, 4. close, Gold price
            if 1 < len(words) < 4 and words[-1] in ("close", "price") and not _NOT_THE_PRICE & set(words):
                meanings[column] = Meaning("price", len(words))
    if not has_price(meanings) and any(meaning and meaning.role == "size" for meaning in meanings):
        spelled_out = ["".join(words_of(name)) for name in names]
        if {"type", "value"} <= set(spelled_out):  # elsewhere a value is the money that changed hands
            meanings[spelled_out.index("value")] = Meaning("price", 0)
    return meanings


def has_price(meanings: Sequence[Meaning | None]) -> bool:
    return any(meaning and meaning.role in ("price", "bid", "ask") for meaning in meanings)
