import time

import pytest

from stream_connectors.exchanges.clock import VenueClock
from stream_connectors.exchanges.feeds import Candles, Market, Quotes, Trades

NOW = 1_800_000_000


@pytest.fixture
def seconds(monkeypatch):
    """A list whose one item is the time on both of the machine's clocks."""
    now = [NOW]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "time_ns", lambda: now[0] * 10**9)
    return now


@pytest.fixture
def sent():
    return []


@pytest.fixture
def market(sent, seconds):
    return Market("A/B", "venue:A/B", VenueClock(), sent.append)


def trade(id, at=NOW, price=1.0):
    return {"symbol": "A/B", "id": id, "timestamp": at * 1000, "price": price, "amount": 1.0, "side": "buy"}


def test_trades_are_put_in_order_and_those_without_a_price_are_left_out(market, sent):
    Trades(market).take([trade("10"), trade("11", price=0.0), trade("9"), trade("8") | {"symbol": "C/D"}])
    assert [tick["id"] for tick in sent] == [9, 10]


def test_equal_trades_without_ids_all_count_unless_they_come_again_after_a_break(market, sent):
    feed = Trades(market)
    feed.take([trade(None), trade(None)])
    feed.interrupt()
    feed.take([trade(None), trade(None), trade(None, NOW + 1, 2.0)])
    assert [tick.get("price") for tick in sent] == [1, 1, 2]


def test_a_trade_that_was_held_up_is_not_dated_as_new(market, sent, seconds):
    feed, ahead = Trades(market), 300
    feed.take([trade("1", NOW + ahead - 60), trade("2", NOW + ahead)])
    seconds[0] += 20
    feed.take([trade("3", NOW + ahead + 10)])
    assert [tick["ts"] / 1e6 - NOW for tick in sent] == pytest.approx([-59, 0, 11.2])


def test_one_wrong_time_does_not_make_later_trades_look_old(market, sent, seconds):
    feed = Trades(market)
    for id, error in enumerate([0, 86_400, 0, 0]):
        seconds[0] += 5
        feed.take([trade(str(id), seconds[0] + error)])
    assert [tick["ts"] / 1e6 - NOW for tick in sent] == [5, 10, 15, 20]


def test_a_gap_in_the_book_is_marked_where_it_begins_and_where_it_ends(market, sent):
    quotes, quote = Quotes(market, 1), {"symbol": "A/B", "bid": 1.0, "ask": 2.0}
    quotes.take(quote)
    quotes.take({"A/B": quote})
    quotes.interrupt()
    quotes.interrupt()
    Trades(market).take([trade("1")])
    quotes.take(quote)
    assert [list(tick)[2] for tick in sent] == ["bid", "loss", "price", "loss", "bid"]


def test_a_candle_ends_when_the_next_begins_and_one_cut_off_by_a_break_is_a_gap(market, sent):
    feed = Candles(market, 1000)

    def hear(second, close, message=None):
        feed.take([[second * 1000, 1, 9, 1, close, 5]], message)

    for second, close in (1, 2), (1, 3), (2, 4), (1, 8):
        hear(second, close)
    feed.interrupt()
    hear(3, 5)
    hear(3, 6, {"topic": "kline.1.AB", "data": [{"start": 3000, "confirm": True}]})
    hear(4, 7)
    assert [(tick["ts"] // 10**6, tick.get("price")) for tick in sent] == [(2, 3), (2, None), (4, 6)]
