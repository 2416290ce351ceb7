import zlib
from datetime import UTC, datetime

from tests.connectors.exchanges.mocks.venue import Venue, as_text

BASES = "BTC", "ETH"


class Okx(Venue):
    name = "okx"
    _CHANNELS = (("trades", "trades"), ("bbo-tbt", "quotes"), ("books", "book"), ("candle1m", "candles"))

    def settings(self):
        return {
            "urls": {"api": {"rest": f"http://{self.address}", "ws": f"ws://{self.address}/ws/v5"}},
            "rateLimit": 1,
        }

    def answer(self, path, query):
        markets = [
            {
                "instType": "SPOT",
                "instId": f"{base}-USDT",
                "baseCcy": base,
                "quoteCcy": "USDT",
                "state": "live",
            }
            for base in BASES
        ]
        return {"code": "0", "msg": "", "data": markets if query.get("instType") == "SPOT" else []}

    async def hear(self, socket, request):
        for subject in request["args"]:
            channel, base = dict(self._CHANNELS)[subject["channel"]], subject["instId"][:3]
            await socket.send_json({"event": request["op"], "arg": subject})
            if request["op"] == "subscribe":
                snapshot = [self._book(base, *self.levels(), "snapshot", -1)] if channel == "book" else []
                await self.subscribe(socket, channel, base, *snapshot)

    def trade_messages(self, base, trades):
        rows = [
            {"instId": f"{base}-USDT", "tradeId": str(t.id), "px": str(t.price), "sz": str(t.size)}
            | {"side": t.side, "ts": str(t.ms)}
            for t in trades
        ]
        return [self._message("trades", base, row) for row in rows]

    def quote_message(self, base, bid, ask):
        levels = {"bids": [[str(bid), "1.5", "0", "1"]], "asks": [[str(ask), "2.5", "0", "1"]]}
        return self._message("bbo-tbt", base, levels | {"ts": str(self.now())})

    def book_message(self, base, bids, asks):
        return self._book(base, bids, asks, "update", self.sequence - 1)

    def candle_message(self, base, candle, final):
        return self._message("candle1m", base, [*map(str, candle), "0", "0", str(int(final))])

    def _book(self, base, bids, asks, action, previous):
        bids, asks = ([[*level, "0", "1"] for level in as_text(side)] for side in (bids, asks))
        row = {
            "bids": bids,
            "asks": asks,
            "ts": str(self.now()),
            "seqId": self.sequence,
            "prevSeqId": previous,
        }
        return self._message("books", base, row) | {"action": action}

    def _message(self, channel, base, row):
        return {"arg": {"channel": channel, "instId": f"{base}-USDT"}, "data": [row]}


class Kraken(Venue):
    """It sends many trades in a message, and guards its book with a checksum."""

    name, quote = "kraken", "USD"

    def settings(self):
        urls = {"public": f"http://{self.address}", "ws": {"publicV2": f"ws://{self.address}/v2"}}
        return {"urls": {"api": urls}, "rateLimit": 1, "options": {"watchOrderBook": {"checksum": True}}}

    def answer(self, path, query):
        pairs = {
            f"{base}USD": {"altname": f"{base}USD", "wsname": f"{base}/USD", "base": base, "quote": "USD"}
            | {"pair_decimals": 1, "lot_decimals": 8, "status": "online"}
            for base in BASES
        }
        return {"error": [], "result": pairs if path.endswith("AssetPairs") else {}}

    async def hear(self, socket, request):
        channel = {"trade": "trades", "ticker": "quotes", "book": "book"}[request["params"]["channel"]]
        for base in (symbol[:3] for symbol in request["params"]["symbol"]):
            snapshot = [self.book_message(base, *self.levels(), "snapshot")] if channel == "book" else []
            await self.subscribe(socket, channel, base, {"method": "subscribe", "success": True}, *snapshot)

    def trade_messages(self, base, trades):
        rows = [
            {
                "symbol": self.symbol(base),
                "side": t.side,
                "price": t.price,
                "qty": t.size,
                "ord_type": "market",
            }
            | {"trade_id": t.id, "timestamp": _iso(t.ms)}
            for t in trades
        ]
        parts = [rows[first : first + 2500] for first in range(0, len(rows), 2500)]
        return [{"channel": "trade", "type": "update", "data": part} for part in parts]

    def quote_message(self, base, bid, ask):
        row = {"symbol": self.symbol(base), "bid": bid, "bid_qty": 1.5, "ask": ask, "ask_qty": 2.5}
        return {"channel": "ticker", "type": "update", "data": [row]}

    def book_message(self, base, bids, asks, kind="update"):
        numbers = [number for side in reversed(self.levels()) for level in side[:10] for number in level]
        digits = "".join(str(number).replace(".", "").lstrip("0") for number in numbers)
        bids, asks = ([{"price": price, "qty": size} for price, size in side] for side in (bids, asks))
        row = {"symbol": self.symbol(base), "bids": bids, "asks": asks, "timestamp": _iso(self.now())}
        return {"channel": "book", "type": kind, "data": [row | {"checksum": zlib.crc32(digits.encode())}]}


class Coinbase(Venue):
    """Its book needs a key, and its trades name the maker's side. Tests send it recorded messages."""

    name, quote = "coinbaseexchange", "USD"

    def settings(self):
        return {
            "urls": {"api": {"public": f"http://{self.address}", "ws": f"ws://{self.address}"}},
            "rateLimit": 1,
        }

    def answer(self, path, query):
        return [{"id": "SKL-USD", "status": "online"}] if path == "/products" else []

    async def hear(self, socket, request):
        channel = {"matches": "trades", "ticker": "quotes"}[request["channels"][0]]
        await self.subscribe(socket, channel, request["product_ids"][0][:3])

    def trade_messages(self, base, trades):
        return trades


def _iso(ms):
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
