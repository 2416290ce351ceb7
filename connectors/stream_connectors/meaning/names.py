"""What vendors call the tick fields. To teach the readers a new name, add it here."""

import functools
import re
import unicodedata
from typing import NamedTuple

from stream_connectors.ticks import LEVELS

# Names are given without case, spaces or punctuation. Of two columns for one field, the earlier name wins.
_CLOSE = """close closeprice closingprice priceclose closelast clspric schluss schlusskurs clôture cierre
    fechamento chiusura zamkniecie закрытие 收盘 收盘价 終値 종가"""
_LAST = """last lastprice lastpx lasttrade lasttradeprice lasttradedprice ltp latestprice current currentprice
    regularmarketprice lp matchprice zuletzt dernier último ultimo 最新价 현재가"""
_VOLUME = """volume vol basevolume volumefrom volumetraded realvolume tottrdqty ttltradgvol ttltrdqnty
    amount shares sharestraded noofshrs tickvolume tickvol volumen wolumen объем объём 成交量 出来高 거래량"""
_SETTLEMENT = "settle settlement"
_MAKER_SIDE = "makerside passiveside restingside"
_BUYER_MAKER = "isbuyermaker buyermaker buyerismaker isbuyerthemaker wasthebuyerthemaker takersidesell"
_ROLE_NAMES = {
    "symbol": """symbol ticker sym tckrsymb instrument instrumentname instrumentid instid pair currencypair
        productid tickersymbol tradingsymbol symroot secid ric tscode code contract product security asset
        stock coin stocksymbol stockcode underlyingsymbol coinname instrumenttoken sccode
        permno isin cusip name тикер 代码 股票代码 合约代码""",
    "price": f"""price tradeprice tradepx px {_CLOSE} {_LAST} adjclose adjustedclose {_SETTLEMENT} prc
        trdprc1 mid midprice midclose midc preis kurs prix cours precio preço prezzo цена 价格 成交价""",
    "size": f"""size tradesize qty quantity tradeqty sz lastsize lastqty lastquantity lasttradedquantity ltq
        lasttradedqty lastvolume tradevolume baseamount {_VOLUME} menge stück quantité cantidad quantidade""",
    "side": f"""side takerside aggressorside aggressor tradeside buysell direction oper {_MAKER_SIDE}
        {_BUYER_MAKER}""",
    "bid": "bid bidprice bidpx pricebid bestbid bestbidprice bidclose closebid bidc geld",
    "ask": """ask askprice askpx bestask bestaskprice askclose closeask askc offer offerprice bestoffer ofr
        priceask brief""",
    "bid_size": """bidsize bidqty bidquantity bidvolume bidvol bidamount bidsz bidsiz bestbidsize bestbidqty
        sizebid""",
    "ask_size": """asksize askqty askquantity askvolume askvol askamount asksz asksiz bestasksize bestaskqty
        offersize ofrsiz sizeask""",
    "bids": "bids",
    "asks": "asks",
    "id": "tradeid aggtradeid trdmatchid matchid tradeno execid tid id",
    "open": """open openprice openingprice priceopen opnpric eröffnung erster ouverture apertura abertura
        otwarcie открытие 开盘 开盘价 始値 시가""",
    "high": """high highprice highestprice pricehigh hghpric hoch plushaut máximo máxima massimo najwyzszy
        максимум 最高 最高价 高値 고가""",
    "low": """low lowprice lowestprice pricelow lwpric tief plusbas mínimo mínima minimo najnizszy
        минимум 最低 最低价 安値 저가""",
    "buy_size": """buysize takerbuyvolume takerbuybasevolume takerbuybaseassetvolume takerbuybase
        takerbuybasevol buyvolume""",
    "close_ts": "closets closetime closetimestamp timeclose klineclosetime endtime timeperiodend windowend",
    "closed": "closed isclosed isfinal final complete iscomplete confirm confirmed finished "
    "klineclosed isklineclosed candleclosed iscandleclosed barclosed",
    "partial": "partial ispartial incomplete inprogress",
    "cancelled": "cancelled canceled cancel iscancelled iscanceled busted",
    "correction": "correction trcorr",
    "status": "status tradestatus",
    "exec_type": "exectype",
    "millis": "updatemillisec millisec millisecond milliseconds msofday 最后修改毫秒",
    "event": "type event eventtype ticktype msgtype messagetype recordtype kind channel quotetype pricetype",
    "action": "action updateaction",
    # Each of these may part instruments that share a symbol, so all that a source has are used.
    "market": """exchange venue market markettype insttype instrumenttype symsuffix series
        sctysrs expiry expirydt expirydate expiration xprydt strike strikepr strikeprice strkpric
        optiontype optiontyp optntp putcall callput cpflag right contracttype contractmonth deliverymonth
        maturity currency quotecurrency board boardid interval timeframe""",
}
CLOSE_NAMES, LAST_NAMES, VOLUME_NAMES = (frozenset(names.split()) for names in (_CLOSE, _LAST, _VOLUME))
SETTLEMENT_NAMES = frozenset(_SETTLEMENT.split())
TRADING_DAY_NAMES = ("tradedate", "tradingday", "tradingdate", "sessiondate", "交易日", "交易日期")
VENUE_NAMES = ("exchange", "exchangeid", "exchangecode", "exch", "ex", "venue", "mic", "publisherid")

# Times come in tiers. Columns of one tier claim to be the same time, and must agree.
_DATE_NAMES = f"date day {' '.join(TRADING_DAY_NAMES)} traddt dtyyyymmdd datum fecha data дата 日期 日付 날짜"
_TIME_TIERS = (
    f"""ts timestamp datetime time times unix unixtime unixtimestamp epoch epochtime timemsc timem timeofday
        dt utc gmt gmttime utctime localtime tradetime zeit uhrzeit zeitstempel heure hora время 时间 時刻
        {_DATE_NAMES}""",
    """tsevent transacttime transactiontime exchangetime exchangetimestamp exchtime opentime opentimestamp
        timeopen starttime windowstart timeperiodstart siptimestamp createdtime createtime createdat
        executedat execdate quotetime quotedatetime tradetimestamp exchfeedtime timestampms
        timeexchange origintime""",
    "eventtime participanttimestamp updatetime updatedtime",
    "localtimestamp tsrecv receivetime receivedtime receivedat receipttimestamp",
)

_UNITS = re.compile(
    r"in|utc|gmt|[ecmp][sd]?t|[ce]es?t|msk|jst|kst|hkt|sgt|ae[sd]t|ny|ist|bst|local|iso|"
    r"s|sec|seconds|ms|millis|us|μs|ns|unix|epoch|lots|shares|usd[tc]?|eur|gbp|jpy|chf|inr|rub|cny|btc|eth"
).fullmatch
_PART = "price|px|pr|p|size|sz|qty|quantity|volume|vol|amount|v|q"
_LEVEL = re.compile(rf"(bid|ask|offer|b|a)s?({_PART})?s?(\d\d?)({_PART})?").fullmatch
_CHINESE = str.maketrans(
    {"申": "", "买": "bid", "卖": "ask", "价": "price", "量": "size"}
    | {numeral: str(level) for level, numeral in enumerate("一二三四五六七八九十", 1)}
)


class Meaning(NamedTuple):
    role: str  # a tick field, or something that bears on one, such as `date` or `maker_side`
    rank: int = 0  # lower is better

    @property
    def field(self) -> str:
        return "ts" if self.role == "date" else "side" if self.role.endswith(("side", "maker")) else self.role


_FORMS = dict.fromkeys(_MAKER_SIDE.split(), "maker_side") | dict.fromkeys(_BUYER_MAKER.split(), "buyer_maker")
_FORMS |= dict.fromkeys(_DATE_NAMES.split(), "date")
_MEANINGS = {
    name: Meaning(_FORMS.get(name, role), rank)
    for role, names in _ROLE_NAMES.items()
    for rank, name in enumerate(names.split())
} | {
    name: Meaning(_FORMS.get(name, "ts"), tier)
    for tier, names in enumerate(_TIME_TIERS)
    for name in names.split()
}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name[:200]).lower())


@functools.lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    """A name without case, punctuation or units: `<CLOSE>`, `Bid Size` and `price (USD)` are all known."""
    english, _, translation = name.partition("/")
    whole = "".join(words_of(name if translation.isascii() or not english.isascii() else english))
    if "%" in name or whole in _MEANINGS or book_level(whole):
        return "" if "%" in name else whole
    words = words_of(re.sub(r"(?<=.)[(\[].*?[)\]]", " ", unicodedata.normalize("NFKC", name[:200])))
    while words and "".join(words) not in _MEANINGS and _UNITS(words[-1]):
        words.pop()
    return "".join(words) if "".join(words) in _MEANINGS else whole


def book_level(spelled: str) -> tuple[str, int] | None:
    """The part and the number in a name such as `bids[1].price`, `bid_sz_01` or `BidPrice2`."""
    found = _LEVEL(spelled.translate(_CHINESE))
    if not found or not (len(found[1]) > 1 or found[2] or found[4]):
        return None
    sized = not (found[2] or found[4] or "p").startswith("p")
    return ("bid" if found[1][0] == "b" else "ask") + "_size" * sized, int(found[3])


def meaning_of(name: str, first_level: int = 1) -> Meaning | None:
    if found := book_level(spelling(name)):
        part, level = found[0], max(1, found[1] - first_level + 1)
        return Meaning(part if level == 1 else f"{part}_{level}", 99) if level <= LEVELS else None
    return _MEANINGS.get(spelling(name))


def is_unit(text: str) -> bool:
    return text.strip().startswith(("(", "[")) or _UNITS(text.strip().lower()) is not None
