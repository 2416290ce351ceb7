from collections import defaultdict

from tests.connectors.exchanges.mocks.venue import Venue, as_text

_CHANNELS = {"trade": "trades", "bookTicker": "quotes", "depth": "book", "kline_1m": "candles"}
_MINUTE = 60_000


class Binance(Venue):
    """The spot market. `faults` maps the number of a request for history to the answer that replaces it."""

    name = "binance"

    def __init__(self, **options):
        super().__init__(**options)
        self.past_trades, self.past_candles = defaultdict(list), defaultdict(list)
        self.faults, self.pages = {}, []

    def settings(self):
        rest = {"public": "api/v3", "fapiPublic": "fapi/v1", "dapiPublic": "dapi/v1"}
        streams = {"spot": f"ws://{self.address}/stream", "linear": f"ws://{self.address}/ws"}
        urls = {name: f"http://{self.address}/{path}" for name, path in rest.items()}
        return {"urls": {"api": urls | {"ws": streams}}, "rateLimit": 1}

    def answer(self, path, query):
        api, *_, method = path.strip("/").split("/")
        if method == "exchangeInfo":
            return {"symbols": [_market(base, api) for base in ("BTC", "ETH") if api != "dapi"]}
        if method == "time":
            return {"serverTime": self.now()}
        if method == "depth":
            bids, asks = map(as_text, self.levels())
            return {"lastUpdateId": self.sequence, "bids": bids, "asks": asks}
        page = {"aggTrades": self._trades_page, "klines": self._candles_page}[method](query)
        self.pages.append(page)
        fault = self.faults.get(len(self.pages))
        return fault() if fault else page

    async def hear(self, socket, request):
        for stream in request["params"]:
            market, kind, *_ = stream.split("@")
            await self.subscribe(
                socket, _CHANNELS[kind], market[:3].upper(), {"result": None, "id": request["id"]}
            )

    def trade_messages(self, base, trades):
        head = {"e": "trade", "E": self.now(), "s": f"{base}USDT", "M": True}
        return [head | {"t": trade.id} | _trade_fields(trade) for trade in trades]

    def quote_message(self, base, bid, ask, bid_size=1.5, ask_size=2.5):
        quote = {"b": str(bid), "B": str(bid_size), "a": str(ask), "A": str(ask_size)}
        return {"u": self.sequence, "s": f"{base}USDT", **quote}

    def book_message(self, base, bids, asks):
        head = {"e": "depthUpdate", "E": self.now(), "s": f"{base}USDT"}
        return head | {"U": self.sequence, "u": self.sequence, "b": as_text(bids), "a": as_text(asks)}

    def candle_message(self, base, candle, final):
        opened, *numbers = candle
        kline = {"t": opened, "T": opened + _MINUTE - 1, "s": f"{base}USDT", "i": "1m", "x": final, "V": "3"}
        kline |= dict(zip("ohlcv", map(str, numbers), strict=True))
        return {"e": "kline", "E": self.now(), "s": f"{base}USDT", "k": kline}

    def _trades_page(self, query):
        trades = self.past_trades[query["symbol"][:3]]
        if "fromId" in query:
            trades = [trade for trade in trades if trade.id >= int(query["fromId"])]
        else:
            trades = [t for t in trades if int(query["startTime"]) <= t.ms <= int(query["endTime"])]
        return [
            {"a": trade.id, "f": trade.id, "l": trade.id, "M": True} | _trade_fields(trade)
            for trade in trades[: int(query.get("limit", 500))]
        ]

    def _candles_page(self, query):
        candles = [one for one in self.past_candles[query["symbol"][:3]] if one[0] >= int(query["startTime"])]
        return [
            [opened, *map(str, numbers), opened + _MINUTE - 1, "0", 1, "3", "0", "0"]
            for opened, *numbers in candles[: int(query["limit"])]
        ]


class BinanceFutures(Binance):
    quote = "USDT:USDT"

    def quote_message(self, *quote):
        return super().quote_message(*quote) | {"e": "bookTicker", "T": self.now(), "E": self.now()}

    def book_message(self, base, bids, asks):
        return super().book_message(base, bids, asks) | {"T": self.now(), "pu": self.sequence - 1}


def _trade_fields(trade):
    return {"p": str(trade.price), "q": str(trade.size), "T": trade.ms, "m": trade.side == "sell"}


def _market(base, api):
    market = {"symbol": f"{base}USDT", "status": "TRADING", "baseAsset": base, "quoteAsset": "USDT"}
    return market | ({"contractType": "PERPETUAL", "marginAsset": "USDT"} if api == "fapi" else {})
