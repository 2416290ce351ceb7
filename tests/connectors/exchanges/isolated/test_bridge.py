import asyncio
import contextlib
import json
import time

import msgspec
import pytest

from stream_connectors.errors import InputError
from stream_connectors.exchanges.bridge import Bridge
from stream_connectors.exchanges.publisher import Publisher
from stream_connectors.mqtt.broker import Broker
from stream_connectors.mqtt.embedded import embedded_broker
from tests.brokers import wait_for
from tests.connectors.exchanges.mocks.binance import Binance, BinanceFutures
from tests.connectors.exchanges.mocks.others import Coinbase, Kraken, Okx
from tests.connectors.exchanges.mocks.venue import Trade, now_ms, tables
from tests.connectors.exchanges.subscriber import in_background, ticks_at

VENUES = [Binance, BinanceFutures, Okx, Kraken]


@pytest.fixture(scope="module")
def url():
    with embedded_broker() as url:
        yield url


@contextlib.contextmanager
def bridged(url, *venues, base="BTC", **options):
    markets = {venue.name: [venue.symbol(base)] for venue in venues}
    bridge = Bridge(markets, Publisher(Broker(url), "ticks/all"), tables(*venues), **options)
    with ticks_at(url) as ticks, in_background(bridge.run()):
        yield ticks


def trades(first, last, ms):
    return [Trade(id, ms, 100.0 + id % 7, side="buy" if id % 3 else "sell") for id in range(first, last + 1)]


@pytest.mark.parametrize("kind", VENUES)
def test_a_burst_arrives_whole_and_in_order_across_a_dropped_connection_and_a_gap_in_the_book(kind, url):
    with kind() as venue, bridged(url, venue, depth=2) as ticks:
        burst = trades(1, 20_000, venue.now())
        venue.wait_for_subscription("trades")
        ticks.wait_for("bids", 1)
        venue.send_trades(burst[:8000])
        venue.resend = burst[7900:8100]
        venue.drop()
        venue.wait_for_subscription("trades", count=2)
        ticks.wait_for("bids", 2)
        venue.send_trades(burst[8100:14_000])
        venue.change_book(bids=[(100.0, 7.5)], lost=True)
        venue.change_book(asks=[(101.0, 8.5)])
        venue.send_trades(burst[14_000:])
        got, books = ticks.wait_for("price", 20_000), ticks.wait_for("bids", 3)
    assert [(t["id"], t["price"], t["size"], t["side"]) for t in got] == [(t.id, *t[2:]) for t in burst]
    assert {tick["symbol"] for tick in ticks} == {f"{venue.name}:{venue.symbol()}"}
    assert [tick["ts"] for tick in ticks] == sorted(tick["ts"] for tick in ticks)
    before = {"bids": [[100, 1.5], [99, 1.5]], "asks": [[101, 2.5], [102, 2.5]]}
    after = {"bids": [[100, 7.5], [99, 1.5]], "asks": [[101, 8.5], [102, 2.5]]}
    assert [{side: book[side] for side in before} for book in books] == [before, before, after]
    order = "".join("L" if "loss" in tick else "B" for tick in ticks if "price" not in tick)
    assert order.replace("LL", "L") == "BLBLB"


@pytest.mark.parametrize("kind", VENUES)
def test_every_quote_of_a_burst_arrives(kind, url):
    with kind() as venue, bridged(url, venue) as ticks:
        venue.wait_for_subscription("quotes")
        venue.send("quotes", [venue.quote_message("BTC", 100.0 + i, 101.0 + i) for i in range(300)])
        got = [(t["bid"], t["ask"], t["bid_size"], t["ask_size"]) for t in ticks.wait_for("bid", 300)]
    assert got == [(100 + i, 101 + i, 1.5, 2.5) for i in range(300)]


def test_trades_that_were_missed_and_a_message_that_cannot_be_read_are_gaps(url, caplog):
    with Okx() as venue, bridged(url, venue, depth=0) as ticks:
        venue.wait_for_subscription("trades")
        venue.send_trades(trades(1, 2, venue.now()))
        venue.drop()
        venue.wait_for_subscription("trades", count=2)
        venue.send_trades(trades(3, 4, venue.now()))
        venue.send("trades", [msgspec.Raw(b'{"arg": }')])
        venue.wait_for_subscription("trades", count=3)
        venue.send_trades(trades(9, 9, venue.now()))
        ticks.wait_for("price", 5)
    assert [tick.get("id", "loss") for tick in ticks] == [1, 2, 3, 4, "loss", 9]
    assert "a message could not be read" in caplog.text
    assert caplog.text.count("okx:BTC/USDT: there is a gap in the trades") == 1


def test_a_venue_whose_clock_is_fast_does_not_lead(url):
    with Binance(clock_ahead_ms=5000) as fast, Okx(clock_ahead_ms=-5000) as slow:
        with bridged(url, fast, slow, depth=0) as ticks:
            began = time.time() * 1e6
            for id, venue in enumerate([fast, slow] * 3, 1):
                venue.wait_for_subscription("trades")
                venue.send_trades(trades(id, id, venue.now()))
                ticks.wait_for("price", id)
        times = [began, *(tick["ts"] for tick in ticks), time.time() * 1e6]
    assert times == sorted(times)


@pytest.mark.parametrize("kind", [Binance, Okx])
def test_a_candle_is_sent_once_it_is_final_and_dated_at_its_close(kind, url):
    opened = now_ms() // 60_000 * 60_000 - 180_000
    changes = [(opened, 100.5, False), (opened, 101.5, True), (opened + 60_000, 99.5, False)]
    with kind() as venue, bridged(url, venue, candles="1m") as ticks:
        venue.wait_for_subscription("candles")
        messages = [venue.candle_message("BTC", (ms, 100, 102, 99, close, 7), x) for ms, close, x in changes]
        venue.send("candles", messages[:2])
        ticks.wait_for("open", 1)
        venue.send("candles", messages[1:])
        time.sleep(0.05)
    closed = (opened + 60_000) * 1000
    candle = {"open": 100, "high": 102, "low": 99, "price": 101.5, "size": 7}
    candle |= {"buy_size": 3} if kind is Binance else {}
    assert ticks == [{"symbol": f"{venue.name}:BTC/USDT", "ts": closed, "close_ts": closed, **candle}]


def recorded(data, name):
    return [json.loads(line) for line in (data / "feeds" / f"{name}.jsonl").read_text().splitlines()]


def test_binance_as_it_was_recorded(url, data):
    messages = recorded(data, "binance_spot")
    of = {kind: [one for one in messages if one["stream"].endswith(kind)] for kind in ("trade", "bookTicker")}
    with Binance() as venue, bridged(url, venue) as ticks:
        for channel, kind in ("quotes", "bookTicker"), ("trades", "trade"):
            venue.wait_for_subscription(channel)
            venue.send(channel, of[kind])
        got = ticks.wait_for("price", 397)
        wait_for(lambda: ticks.wait_for("bid", 1)[-1]["ask_size"] == float(of["bookTicker"][-1]["data"]["A"]))
    sent = [one["data"] for one in of["trade"]]
    assert [(t["id"], t["price"], t["side"] == "sell") for t in got] == [
        (t["t"], float(t["p"]), t["m"]) for t in sent
    ]


def test_a_book_that_needs_a_key_gives_way_to_the_ticker(url, data, caplog):
    messages = [one for one in recorded(data, "coinbase") if one.get("product_id") == "SKL-USD"]
    matches, tickers = ([one for one in messages if one["type"] == kind] for kind in ("match", "ticker"))
    with Coinbase() as venue, bridged(url, venue, base="SKL", depth=5) as ticks:
        for channel, sent in ("trades", matches), ("quotes", tickers):
            venue.wait_for_subscription(channel, "SKL")
            venue.send(channel, sent, "SKL")
        got, quotes = ticks.wait_for("price", len(matches)), ticks.wait_for("bid", 1)
    assert [tick["side"] for tick in got] == [{"buy": "sell", "sell": "buy"}[one["side"]] for one in matches]
    assert quotes[0]["bid"] == float(tickers[0]["best_bid"])
    assert "the book is not public" in caplog.text


@pytest.mark.parametrize(
    ("name", "symbol", "options", "words"),
    [
        ("binanse", "BTC/USDT", {}, "did you mean binance?"),
        ("binance", "btcusdt", {}, "did you mean BTC/USDT?"),
        ("binance", "ETH/USTD", {}, "did you mean ETH/USDT?"),
        ("binance", "BTC/USDT", {"candles": "7m"}, "choose from 1s, 1m, "),
        ("binance", "BTC/USDT", {"candles": "1m", "depth": 5}, "leave out --depth"),
        ("binance", "BTC/USDT", {"tables": {"binanse": {}}}, "did you mean binance?"),
        ("binance", "BTC/USDT", {"tables": {"binance": {"apiKey": "k"}}}, "only public data"),
    ],
)
def test_a_mistake_is_named_with_its_mend(name, symbol, options, words, url):
    with Binance() as venue, pytest.raises(InputError) as raised:
        options = {"tables": tables(venue)} | options
        asyncio.run(Bridge({name: [symbol]}, Publisher(Broker(url), "ticks/all"), **options).run())
    assert words in str(raised.value)
