"""Exchanges' own messages, written after their documentation, and what a decoder learns from them."""

# ruff: noqa: E501

import json
import random

import pytest

from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.ticks import LOSS, MARKET, STALE
from tests.connectors.messages.test_payloads import ISO, MS, NOW, TS, decode

SALE = {"ts": TS, "symbol": "X", "price": 5, "size": 2, "side": -1}
QUOTE = {"ts": TS, "symbol": "X", "bid": 4, "bid_size": 1, "ask": 6, "ask_size": 3}
CANDLE = {"ts": TS, "symbol": "X", "price": 5, "size": 2}
BOOK = '"bids":[["4","1"],["3","1"]],"asks":[["6","3"]]'
KLINE = (
    '{"e":"kline","E":$MS,"s":"X","k":{"t":1,"T":$MS,"s":"X","o":"4","h":"6","l":"3","c":"5","v":"2","x":%s}}'
)

MESSAGES = [
    (CANDLE, KLINE % "true"),
    (None, KLINE % "false"),
    (None, '{"e":"forceOrder","E":$MS,"o":{"s":"X","p":"5"}}'),
    (None, '{"e":"trade","E":$MS,"T":$MS,"s":"X","t":7,"p":"5","q":"2","X":"ADL","m":true}'),
    (QUOTE, '{"stream":"x@depth5","data":{"e":"depthUpdate","E":$MS,"T":$MS,"s":"X","b":[["4","1"]],"a":[["6","3"]]}}'),
    (None, '{"stream":"x@depth@100ms","data":{"e":"depthUpdate","E":$MS,"s":"X","b":[["4","1"]],"a":[]}}'),
    (QUOTE | {"ts": NOW / 1e9}, '{"stream":"x@depth10","data":{"lastUpdateId":1,$BOOK}}'),
    (QUOTE, '{"symbol":"X","timestamp":$MS,"datetime":"$ISO","nonce":1,$BOOK}'),
    (QUOTE, '{"arg":{"channel":"books5","instId":"X"},"data":[{"ts":"$MS",$BOOK}]}'),
    (None, '{"arg":{"channel":"books","instId":"X"},"action":"update","data":[{"ts":"$MS",$BOOK}]}'),
    (CANDLE, '{"arg":{"channel":"candle1m","instId":"X"},"data":[["$MS","4","6","3","5","2","9","9","1"]]}'),
    (SALE, '{"action":"update","arg":{"instType":"SPOT","channel":"trade","instId":"X"},"data":[{"ts":"$MS","price":"5","size":"2","side":"sell"}]}'),
    (SALE, '{"topic":"publicTrade.X","type":"snapshot","ts":1,"data":[{"T":$MS,"s":"X","S":"Sell","v":"2","p":"5","BT":false}]}'),
    (QUOTE, '{"topic":"orderbook.1.X","type":"snapshot","ts":$MS,"data":{"s":"X","b":[["4","1"]],"a":[["6","3"]]}}'),
    (None, '{"topic":"orderbook.50.X","type":"delta","ts":$MS,"data":{"s":"X","b":[["4","1"]],"a":[]}}'),
    (CANDLE, '{"topic":"kline.5.X","type":"snapshot","ts":1,"data":[{"end":$MS,"open":"4","high":"6","low":"3","close":"5","volume":"2","confirm":true}]}'),
    (SALE, '{"channel":"trade","type":"update","data":[{"symbol":"X","side":"sell","price":5,"qty":2,"timestamp":"$ISO"}]}'),
    (SALE, '[337,[["5","2","$TS.000000","s","l",""]],"trade","X"]'),
    (QUOTE, '[337,["4","6","$TS.000000","1","3"],"spread","X"]'),
    (None, '{"feed":"book","product_id":"X","side":"buy","price":5,"qty":2,"timestamp":$MS}'),
    (SALE, '{"jsonrpc":"2.0","params":{"channel":"trades.X.raw","data":[{"timestamp":$MS,"price":5,"amount":2,"direction":"sell","instrument_name":"X"}]}}'),
    (SALE, '{"table":"trade","action":"insert","data":[{"timestamp":"$ISO","symbol":"X","side":"Sell","size":2,"price":5}]}'),
    (None, '{"table":"orderBookL2","action":"insert","data":[{"symbol":"X","side":"Sell","size":2,"price":5}]}'),
    (SALE, '{"type":"message","topic":"/market/match:X","subject":"trade.l3match","data":{"symbol":"X","price":"5","size":"2","side":"sell","time":"$MS000000"}}'),
    (SALE, '{"time":1,"channel":"spot.trades","event":"update","result":{"create_time_ms":"$MS.0","side":"sell","currency_pair":"X","amount":"2","price":"5"}}'),
    (SALE, '{"time":1,"channel":"futures.trades","event":"update","result":[{"size":-2,"create_time_ms":$MS,"price":"5","contract":"X"}]}'),
    (SALE, '{"ch":"market.x.trade.detail","ts":1,"tick":{"data":[{"ts":$MS,"amount":2,"price":5,"direction":"sell"}]}}'),
    (SALE, '{"event":"trade","channel":"live_trades_x","data":{"amount":2,"price":5,"type":1,"microtimestamp":"$MS000"}}'),
    (None, '{"event":"data","channel":"diff_order_book_x","data":{"microtimestamp":"$MS000",$BOOK}}'),
    (SALE, '{"channel":"trades","data":[{"coin":"X","side":"A","px":"5","sz":"2","time":$MS}]}'),
    (QUOTE, '{"channel":"l2Book","data":{"coin":"X","time":$MS,"levels":[[{"px":"4","sz":"1"}],[{"px":"6","sz":"3"}]]}}'),
    (SALE, '{"type":"trade","code":"X","timestamp":$MS,"trade_price":5,"trade_volume":2,"ask_bid":"ASK","prev_closing_price":9}'),
    (SALE, '[{"T":"t","S":"X","p":5,"s":2,"t":"$ISO","tks":"S"}]'),
    (QUOTE, '[{"ev":"Q","sym":"X","bp":4,"bs":1,"ap":6,"as":3,"t":$MS}]'),
    (CANDLE, '[{"ev":"AM","sym":"X","o":4,"h":6,"l":3,"c":5,"v":2,"s":1,"e":$MS}]'),
    (QUOTE, '{"type":"PRICE","time":"$ISO","instrument":"X","bids":[{"price":"4","liquidity":1}],"asks":[{"price":"6","liquidity":3}]}'),
    (QUOTE, '{"hd":{"ts_event":"$ISO"},"action":"A","price":"3","symbol":"X","levels":[{"bid_px":"4","ask_px":"6","bid_sz":1,"ask_sz":3}]}'),
    (SALE, '[17,"te",[null,$MS,-2,5]]'),
    (SALE, '{"c":"spot@public.deals.v3.api@X","s":"X","d":{"deals":[{"S":2,"p":"5","t":$MS,"v":"2"}]}}'),
    (SALE, '{"type":"update","eventId":1,"timestampms":$MS,"events":[{"type":"trade","price":"5","amount":"2","makerSide":"bid"},{"type":"change","price":"9"}]}'),
    (None, '{"type":"update","symbol":"X","ts":$MS,$BOOK}'),
    (SALE, '{"id":"X","price":5,"time":$MS,"qty":2,"type":"sell","bid":-1}'),
    (SALE, '{"trade_id":null,"side":"buy","size":"2","price":"5","time":"$ISO"}'),
    (SALE, '{"action":"update","arg":{"instType":"spot","topic":"publicTrade","symbol":"X"},"data":[{"T":"$MS","p":"5","v":"2","S":"sell"}]}'),
    (QUOTE, '{"type":"message","topic":"/market/ticker:X","subject":"trade.ticker","data":{"bestBid":"4","bestBidSize":"1","bestAsk":"6","bestAskSize":"3","price":"5","time":$MS}}'),
    (QUOTE, '{"topic":"/contractMarket/ticker:X","subject":"ticker","data":{"symbol":"X","price":"5","bestBidPrice":"4","bestBidSize":1,"bestAskPrice":"6","bestAskSize":3,"ts":$MS000000}}'),
    (None, '{"time":1,"channel":"futures.trades","event":"update","result":[{"size":-2,"create_time_ms":$MS,"price":"5","contract":"X","is_internal":true}]}'),
    (SALE, '{"type":"channel_data","channel":"v4_trades","id":"X","contents":{"trades":[{"side":"SELL","size":"2","price":"5","type":"LIMIT","createdAt":"$ISO"}]}}'),
    (SALE, '{"method":"subscribe","result":{"channel":"trade","data":[{"s":"SELL","p":5,"q":2,"t":$MS,"i":"X"}]}}'),
    (SALE, '{"symbol":"X","channel":"push.deal","data":[{"p":5,"v":2,"T":2,"O":3,"M":2,"t":$MS}]}'),
    (SALE, '{"channel":"trades","data":[{"symbol":"X","amount":"10","quantity":"2","takerSide":"sell","createTime":$MS,"price":"5"}]}'),
    (SALE, '{"code":0,"dataType":"X@trade","data":{"e":"trade","T":$MS,"m":true,"p":"5","q":"2","s":"X"}}'),
    (SALE, '{"code":0,"dataType":"X@trade","data":[{"T":$MS,"m":true,"p":"5","q":"2","s":"X"}]}'),
    (SALE, '{"symbol":"X","type":"incremental","trades_p":[[$MS000000,"Sell","5","2"]]}'),
    (SALE, '{"type":"trade","symbol":"X","event_id":1,"timestamp":$MS,"price":"5","quantity":"2","side":"sell"}'),
    (None, '{"event":"book","market":"X","nonce":1,$BOOK}'),
]  # fmt: skip


def filled(message):
    for name, value in {"$MS": MS, "$TS": TS, "$ISO": ISO, "$BOOK": BOOK}.items():
        message = message.replace(name, str(value))
    return message.encode()


@pytest.mark.parametrize(("tick", "message"), MESSAGES, ids=lambda it: it[:50] if isinstance(it, str) else "")
def test_an_exchanges_message(tick, message):
    assert decode(filled(message), topic="ticks/X") == ([tick] if tick else [], [], int(not tick))


def test_no_damaged_message_surprises_the_decoder():
    chance = random.Random(0)
    odd = [
        None,
        True,
        -1,
        1e308,
        2**70,
        "",
        "\ud800",
        "1684-10-19 05:00:00",
        "9999-01-01",
        [],
        [[]],
        {},
        {"a": []},
    ]

    def damaged(value):
        if chance.random() < 0.08:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items() if chance.random() < 0.98}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    own = {"ts": "1684-10-19 05:00:00", "price": 1, "open": 1, "high": 1, "low": 1, "close_ts": 1, "x": 1}
    messages = [json.loads(filled(message)) for _, message in MESSAGES] + [
        own,
        {"ts": own["ts"], "price": 1},
    ] * 3
    for zone in ("UTC", "America/New_York", "Asia/Manila"):
        decoder = PayloadDecoder(tz=zone, features=["x"])
        for message in messages * 40:
            faults = decoder.add("ticks/X", json.dumps(damaged(message)).encode(), NOW, chance.random() < 0.5)
            assert not any("cannot be read" in fault for fault in faults)
        assert set(decoder.take().rows["kind"].tolist()) <= {MARKET, STALE}


def added(decoder, *messages, topic="ticks/X", **options):
    assert not [it for message in messages for it in decoder.add(topic, filled(message), NOW, **options)]
    batch = decoder.take()
    return [(batch.symbols[index], *rest) for index, *rest in batch.rows[["symbol", "ts", "kind"]].tolist()]


SPOT = '{"e":"trade","E":$MS,"T":$MS,"s":"X","t":7,"p":"5","q":"2","m":true,"M":true}'
FUTURES = SPOT.replace('"M":true', '"X":"MARKET"')
SPOT_QUOTE = '{"u":1,"s":"X","b":"4","B":"1","a":"6","A":"3"}'


def test_a_restart_changes_nothing():
    local = [
        '{"ts":"2023-10-29 02:50","price":5,"symbol":"L"}',
        '{"ts":"2023-10-29 02:20","price":5,"symbol":"L"}',
    ]
    messages = [SPOT, local[0], FUTURES, SPOT_QUOTE, local[1], KLINE % "true", SPOT]
    whole, found, state = added(PayloadDecoder(tz="Europe/Berlin"), *messages), [], {}
    for message in messages:
        decoder = PayloadDecoder(tz="Europe/Berlin")
        decoder.restore(json.loads(json.dumps(state)))
        found += added(decoder, message)
        state = decoder.state()
    assert found == whole
    assert [name for name, *_ in whole] == ["X", "L", "binance-futures:X", "X", "L", "X"]


def test_ticks_that_waited_are_stale_unless_they_have_a_time():
    untimed = json.dumps([{"price": 5.0}] * 50)
    assert added(PayloadDecoder(), "5", untimed, waited=True) == [("X", NOW, STALE)] * 51
    on_the_clock = [("X", TS * 10**9, kind) for kind in (STALE, MARKET, STALE)]
    assert added(PayloadDecoder(), SPOT_QUOTE, SPOT, SPOT_QUOTE, waited=True) == on_the_clock


def test_a_loss_is_a_row_in_its_place():
    kinds = added(PayloadDecoder(), '[{"price":5,"ts":1},{"loss":true,"ts":2},{"price":5,"ts":3}]')
    assert [kind for *_, kind in kinds] == [MARKET, LOSS, MARKET]


@pytest.mark.parametrize(
    ("subscription", "topic", "symbol"),
    [
        ("ticks/#", "ticks/BTC/USD", "BTC/USD"),
        ("md/+/+/last", "md/BTC/USD/last", "BTC/USD"),
        ("md/+/{symbol}/last", "md/spot/BTC%2FUSD/last", "BTC/USD"),
        ("prices/gold", "prices/gold", "gold"),
    ],
)
def test_the_symbol_is_all_that_the_wildcards_match(subscription, topic, symbol):
    assert added(PayloadDecoder(subscription=subscription), "5", topic=topic)[0][0] == symbol


def test_a_feed_that_gives_no_tick_is_pointed_out(caplog):
    assert not added(PayloadDecoder(), *['{"arg":{"channel":"new"},"data":[]}'] * 100)
    assert "[fields]" in caplog.text
