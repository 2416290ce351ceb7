import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_connectors.errors import InputError
from stream_connectors.messages.payloads import MAX_FAULTS, MAX_NESTING, MAX_PAYLOAD_BYTES, PayloadDecoder
from stream_connectors.ticks import FIELDS, NO_ID, NUMBERS

NOW = 1_800_000_000 * 10**9
TS = 1_700_000_000


def decode(*messages, topic="ticks/A", **options):
    """The ticks as dicts without their absent fields, the faults, and the count of ignored messages."""
    decoder = PayloadDecoder(**options)
    payloads = [
        message if isinstance(message, bytes) else json.dumps(message).encode() for message in messages
    ]
    faults = [fault for payload in payloads for fault in decoder.add(topic, payload, NOW)]
    symbols, rows, *_ = decoder.take()
    assert sorted(set(rows["symbol"].tolist())) == list(range(len(symbols)))
    assert not rows["kind"].any()
    ticks = [{field: row[field].item() for field in FIELDS} for row in rows]
    for tick in ticks:
        tick.update(ts=tick["ts"] / 1e9, symbol=symbols[tick["symbol"]], side=tick["side"] or math.nan)
    return (
        [{k: v for k, v in tick.items() if v == v and v != NO_ID} for tick in ticks],
        faults,
        decoder.ignored,
    )


@pytest.mark.parametrize(
    "payload",
    [
        b"5",
        b" 5.0\n",
        b'"5"',
        b'{"price":"5"}',
        b'[{"price":5,"size":NaN}]',
        b'\xef\xbb\xbf{"price":5,"venue":"X"}',
    ],
)
def test_the_topic_and_the_arrival_time_fill_in(payload):
    assert decode(payload, topic="ticks/EUR%2FUSD") == (
        [{"ts": NOW / 1e9, "symbol": "EUR/USD", "price": 5}],
        [],
        0,
    )


BROKEN = [
    b"", b"hello", b'{"price":', b"\xff\xfe\x00", b"null", b"true", b"[[5]]", b"[5]", b"{}", b"-5",
    b"0", b"NaN",
    b"1e999",
    b"9" * 5000, b'{"price":Infinity}', b'{"price":5}{"price":6}', b'{"price":5,"symbol":"\\ud800"}',
    {"price": None}, {"price": True}, {"price": [5]}, {"price": "five"}, {"price": "1_0"}, {"price": 10**400},
    {"size": 5}, {"bid": 0, "ask": 0}, {"bid": 5, "ask": -1}, {"price": 5, "size": -1},
    {"price": 5, "side": "up"},
    {"price": 5, "ts": "noon"}, {"price": 5, "ts": -1}, {"price": 5, "ts": True}, {"price": 5, "ts": 10**30},
    {"price": 5, "ts": "9999-12-31T00:00:00Z"}, {"price": 5, "ts": NOW + 86_401 * 10**9},
    {"price": 5, "id": {}},
    {"price": 5, "symbol": ["A"]}, {"price": 5, "symbol": "B" * 129}, b"[" * 100_000,
    b'{"price":5,"x":' + b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"}",
]  # fmt: skip


@pytest.mark.parametrize("broken", BROKEN, ids=lambda message: ascii(message)[:40])
def test_a_broken_message_is_one_fault_and_changes_nothing(broken):
    good = {"ts": TS, "symbol": "G", "price": 5}
    ticks, faults, _ = decode(good, broken, good)
    assert (ticks, len(faults)) == ([good, good], 1)
    assert len(faults[0]) < 200


@pytest.mark.parametrize("length", [1, 50])
@pytest.mark.parametrize(
    "broken",
    [message for message in BROKEN if isinstance(message, dict)] + [5, None, [], {}],
    ids=lambda m: ascii(m)[:40],
)
def test_a_bad_element_spoils_no_other(broken, length):
    good = [{"ts": TS, "symbol": "G", "price": 5}] * length
    ticks, faults, _ = decode([*good, broken, *good])
    assert (ticks, len(faults)) == (good * 2, 1)


def test_limits():
    assert decode(b"5".ljust(MAX_PAYLOAD_BYTES))[1] == []
    assert "16 MiB" in decode(b"5".ljust(MAX_PAYLOAD_BYTES + 1))[1][0]
    assert (
        decode(b'{"price":5,"y":[],"x":' + b"[" * (MAX_NESTING - 1) + b"]" * (MAX_NESTING - 1) + b"}")[1]
        == []
    )
    assert decode({"price": 5, "ts": NOW + 86_399 * 10**9})[1] == []
    for element in ({}, 5, {"x": 1}):
        assert len(decode([element] * 3 * MAX_FAULTS)[1]) == MAX_FAULTS + 1


@pytest.mark.parametrize("fields", [None, {"price": "price"}])
def test_signals_that_come_back_are_never_ticks(fields):
    signal = {
        "symbol": "A",
        "seq": 1,
        "ts": "2024-01-02T00:00:00Z",
        "price": 5.0,
        "p_up": 0.5,
        "direction": 0,
    }
    assert decode(signal, [signal] * 20, fields=fields) == ([], [], 21)


TRADE = {"ts": TS, "symbol": "X", "price": 5, "size": 2, "side": -1, "id": 7}
QUOTE = {"ts": TS, "symbol": "X", "bid": 4, "ask": 6, "bid_size": 1, "ask_size": 3}
MS, ISO = TS * 1000, "2023-11-14T22:13:20Z"
BINANCE = {"E": MS + 9, "s": "X", "p": "5", "q": "2", "T": MS, "m": True}
COINBASE = {"product_id": "X", "trade_id": 7, "price": "5", "size": "2", "side": "buy", "time": ISO}
METRIC = {
    "name": "t",
    "timestamp": TS,
    "tags": {"symbol": "X", "side": "sell"},
    "fields": {"price": 5, "size": 2, "id": 7},
}


def advanced(channel, kind, **event):
    return {"channel": channel, "timestamp": ISO, "sequence_num": 1, "events": [{"type": kind, **event}]}


@pytest.mark.parametrize(
    ("message", "ticks"),
    [
        ({"e": "trade", "t": 7, "a": 88, "b": 99, **BINANCE}, [TRADE]),  # a and b: order ids, not a quote
        (
            {"stream": "x@aggTrade", "data": {"e": "aggTrade", "a": 7, **BINANCE, "m": False}},
            [TRADE | {"side": 1}],
        ),
        (
            {"e": "bookTicker", "u": 1, "E": 1, "T": MS, "s": "X", "b": "4", "B": "1", "a": "6", "A": "3"},
            [QUOTE],
        ),
        ({"e": "24hrTicker", "u": 1, "b": "4", "B": "1", "a": "6", "A": "3", **BINANCE}, []),
        ({"e": "depthUpdate", "E": 1, "s": "X", "u": 1, "b": [["4", "1"]], "a": []}, []),
        ({"result": None, "id": 1}, []),
        ({"type": "match", **COINBASE}, [TRADE]),
        ({"type": "last_match", **COINBASE}, []),
        ({"type": "received", **COINBASE}, []),
        (advanced("market_trades", "update", trades=[COINBASE | {"side": "BUY", "trade_id": "7"}]), [TRADE]),
        (advanced("market_trades", "snapshot", trades=[COINBASE]), []),
        (
            advanced(
                "ticker",
                "update",
                tickers=[
                    {
                        "product_id": "X",
                        "price": "5",
                        "best_bid": "4",
                        "best_ask": "6",
                        "best_bid_quantity": "1",
                        "best_ask_quantity": "3",
                    }
                ],
            ),
            [QUOTE],
        ),
        (
            {
                "arg": {"channel": "trades"},
                "data": [{"instId": "X", "tradeId": "7", "px": "5", "sz": "2", "side": "sell", "ts": str(MS)}]
                * 2,
            },
            [TRADE] * 2,
        ),
        (
            {
                "arg": {"channel": "bbo-tbt", "instId": "X"},
                "data": [{"bids": [["4", "1"]], "asks": [["6", "3"]], "ts": str(MS)}],
            },
            [QUOTE],
        ),
        (b"pong", []),
        ({"type": "heartbeat"}, []),
        (METRIC, [TRADE]),
        ({"metrics": [METRIC, METRIC | {"fields": {"load": 0.5}}, METRIC]}, [TRADE] * 2),
        ({"Timestamp": MS, "ticker": "X", "last": 5, "qty": 2, "isBuyerMaker": True, "tradeId": 7}, [TRADE]),
    ],
)
def test_known_shapes(message, ticks):
    assert decode(message) == (ticks, [], 0 if ticks else 1)


def test_one_letter_keys_alone_are_not_guessed_at():
    ticks, (fault,), _ = decode({"s": "X", "p": "5", "q": "2"})
    assert not ticks and "unknown kind of message" in fault


@pytest.mark.parametrize(
    ("fields", "message", "ticks"),
    [
        (
            {"price": "d.p", "ts": "at", "symbol": "d.s", "id": "d.n", "maker_side": "m"},
            {"at": TS, "m": "buy", "d": {"p": 5, "s": "X", "size": 2, "n": 7}},
            [TRADE],
        ),
        (
            {"price": "data.*.p", "ts": "data[*].T", "symbol": "pair"},
            {"pair": "X", "data": [{"p": 5, "T": MS}, {"p": 6, "T": MS}]},
            [{"ts": TS, "symbol": "X", "price": p} for p in (5, 6)],
        ),
        (
            {"price": "1.*.0", "ts": "1.*.1", "symbol": "2"},
            [9, [["5", TS]], "X"],
            [{"ts": TS, "symbol": "X", "price": 5}],
        ),
        ({"ts": "when"}, {"when": TS, "price": 5}, [{"ts": TS, "symbol": "A", "price": 5}]),
    ],
)
def test_field_paths(fields, message, ticks):
    assert decode(message, fields=fields) == (ticks, [], 0)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"prize": "p"}, "did you mean price"),
        ({"price": 5}, "path in quotes"),
        ({"price": "a..b"}, "path in quotes"),
        ({"price": "a.*.p", "size": "b.*.q"}, "must go through"),
        ({"side": "s", "buyer_maker": "m"}, "only one"),
    ],
)
def test_bad_field_paths_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        PayloadDecoder(fields)


def test_a_live_feed_in_local_time_crosses_the_repeated_hour():
    decoder, times = PayloadDecoder(tz="Europe/Berlin"), []
    for clock in ("01:50", "02:20", "02:50", "02:20", "02:50", "03:20"):
        decoder.add("ticks/A", json.dumps({"ts": f"2023-10-29 {clock}", "price": 5}).encode(), NOW)
        times += decoder.take().rows["ts"].tolist()
    assert [(ts - times[0]) / 60e9 for ts in times] == [0, 30, 60, 90, 120, 150]


KEYS = st.sampled_from(
    [
        *FIELDS,
        "date",
        "time",
        "buyer_maker",
        "e",
        "E",
        "type",
        "arg",
        "data",
        "channel",
        "stream",
        "metrics",
        "fields",
        "tags",
        "name",
        "timestamp",
        "d",
    ]
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from([5, TS, ISO, "buy", "trades", "0001-01-01", "9999-12-31 23:59", "1e99", "²"])
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=10,
)
NEAR_TICKS = st.builds(
    dict.__or__,
    st.sampled_from([{"price": 5}, {"e": "trade", "t": 7, **BINANCE}, METRIC]),
    st.dictionaries(KEYS, VALUES, max_size=2),
)


@settings(max_examples=200)
@given(
    st.binary(max_size=20) | VALUES | NEAR_TICKS | NEAR_TICKS.map(lambda tick: [tick] * 40),
    st.sampled_from([{}, {"tz": "Asia/Tokyo"}, {"fields": {"price": "data.*.0"}}, {"topic": "ticks/"}]),
)
def test_no_payload_crashes_the_decoder_or_gets_a_bad_tick_through(message, options):
    for tick in decode(message, **options)[0]:
        assert tick["symbol"] and tick["ts"] <= NOW / 1e9 + 86_400
        assert any(tick.get(field, 0) > 0 for field in ("price", "bid", "ask"))
        assert all(0 <= tick.get(field, 0) < math.inf for field in NUMBERS)
