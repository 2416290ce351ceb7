"""Exchanges' messages, known by their whole shape, since one-letter keys mean different things in each."""

from typing import Any, NamedTuple

from stream_connectors.messages.paths import FieldPaths, Path, follow

_FRESH_NS = 2 * 10**9
_FIRST_MS = 10**12


class Shape(NamedTuple):
    keys: frozenset[str]
    values: tuple[tuple[Path, tuple[str, ...]], ...]
    paths: FieldPaths | None  # None: a message that is in order, but holds no tick


def _shape(keys: str, values: dict[str, str] | None = None, each: str = "", **paths: str) -> Shape:
    """Messages that have all these keys and, at each path in `values`, one of the words given."""
    return Shape(
        frozenset(keys.split()),
        tuple((tuple(path.split(".")), tuple(words.split())) for path, words in (values or {}).items()),
        FieldPaths({field: each + path for field, path in paths.items()}) if paths else None,
    )


_BINANCE_TRADE = {"ts": "T", "symbol": "s", "price": "p", "size": "q", "buyer_maker": "m"}
_BINANCE_QUOTE = {"ts": "T", "symbol": "s", "bid": "b", "bid_size": "B", "ask": "a", "ask_size": "A"}
_COINBASE_TRADE = {
    "ts": "time",
    "symbol": "product_id",
    "price": "price",
    "size": "size",
    "maker_side": "side",
    "id": "trade_id",
}
_COINBASE_QUOTE = {"symbol": "product_id", "bid": "best_bid", "ask": "best_ask"}
_CHATTER = "heartbeat heartbeats keepalive ping pong subscribe subscribed subscriptions unsubscribe welcome"

# The first shape that fits decides. Tickers give only their quote: their last trade is an old one, or
# one that the trade channel brings as well.
_SHAPES = (
    # Binance
    _shape("e s t p q T m", {"e": "trade"}, id="t", **_BINANCE_TRADE),
    _shape("e s a p q T m", {"e": "aggTrade"}, id="a", **_BINANCE_TRADE),
    _shape("e s b B a A", {"e": "bookTicker"}, **_BINANCE_QUOTE),
    _shape("e E"),
    _shape("u s b B a A", {}, **_BINANCE_QUOTE),
    _shape("lastUpdateId bids asks"),
    _shape("result id"),
    # Coinbase Exchange
    _shape("type product_id trade_id price size side", {"type": "match"}, **_COINBASE_TRADE),
    _shape(
        "type product_id best_bid best_ask",
        {"type": "ticker"},
        ts="time",
        bid_size="best_bid_size",
        ask_size="best_ask_size",
        **_COINBASE_QUOTE,
    ),
    _shape(
        "type product_id",
        {"type": "last_match l2update snapshot received open done change activate auction ticker"},
    ),
    _shape("type products", {"type": "status"}),
    # Coinbase Advanced Trade
    _shape(
        "channel sequence_num events",
        {"channel": "market_trades", "events.0.type": "update"},
        "events.*.trades.*.",
        **_COINBASE_TRADE,
    ),
    _shape(
        "channel sequence_num events",
        {"channel": "ticker"},
        ts="timestamp",
        **{
            field: f"events.*.tickers.*.{key}"
            for field, key in (
                _COINBASE_QUOTE | {"bid_size": "best_bid_quantity", "ask_size": "best_ask_quantity"}
            ).items()
        },
    ),
    _shape("channel sequence_num events"),
    # OKX
    _shape(
        "arg data",
        {"arg.channel": "trades trades-all"},
        "data.*.",
        ts="ts", symbol="instId", price="px", size="sz", side="side", id="tradeId",
    ),
    _shape(
        "arg data",
        {"arg.channel": "tickers"},
        "data.*.",
        ts="ts", symbol="instId", bid="bidPx", bid_size="bidSz", ask="askPx", ask_size="askSz",
    ),
    _shape(
        "arg data",
        {"arg.channel": "bbo-tbt"},
        ts="data.*.ts", symbol="arg.instId",
        bid="data.*.bids.0.0", bid_size="data.*.bids.0.1", ask="data.*.asks.0.0", ask_size="data.*.asks.0.1",
    ),
    _shape("arg data"),
    _shape("event arg"),
    _shape("event connId", {"event": "login notice channel-conn-count"}),
    # Anyone's
    *(_shape(key, {key: _CHATTER}) for key in ("type", "event", "channel", "op")),
)  # fmt: skip


class ExchangeFeed:
    """Binance's spot quotes carry no time, so they take that of its last message, if one has just come.

    That keeps a symbol's trades and quotes on one clock, and dates a capture the same live and in a file.
    """

    def __init__(self) -> None:
        self._time: object = None
        self._stale_from = 0

    def ticks(self, message: dict[str, Any], arrival_ns: int) -> list[dict[str, Any]] | None:
        """The ticks in an exchange's message, which may be none; None if it has no shape that we know."""
        if "stream" in message and type(message.get("data")) is dict:  # Binance's combined streams
            message = message["data"]
        ticks = _vendor_ticks(message)
        if ticks is not None and type(sent := message.get("E")) is int:
            if _FIRST_MS < sent < (arrival_ns + _FRESH_NS) // 10**6:  # a wrong time must spoil no other tick
                self._time, self._stale_from = sent, arrival_ns + _FRESH_NS
        elif ticks and "u" in message and arrival_ns < self._stale_from:
            ticks[0]["ts"] = ticks[0].get("ts") or self._time
        return ticks


def _vendor_ticks(message: dict[str, Any]) -> list[dict[str, Any]] | None:
    keys = message.keys()
    for shape in _SHAPES:
        if keys >= shape.keys:
            for path, words in shape.values:
                if follow(message, path) not in words:
                    break
            else:
                return shape.paths.ticks(message) if shape.paths else []
    return None


def telegraf_metrics(message: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Telegraf's metric, or batch of them, with tags and fields side by side; None for other messages."""
    metrics = message.get("metrics", [message])
    if type(metrics) is not list or not all(map(_is_metric, metrics)):
        return None
    return [{"ts": metric["timestamp"]} | metric["tags"] | metric["fields"] for metric in metrics]


def _is_metric(metric: Any) -> bool:
    return (
        type(metric) is dict
        and metric.keys() >= {"name", "timestamp", "tags", "fields"}
        and type(metric["tags"]) is type(metric["fields"]) is dict
    )
