"""Kinds of misreading, each in a layout of our own making. Files and messages must agree on all."""

import json
import time

import numpy as np
import pandas as pd
import pytest

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_connectors.messages.payloads import PayloadDecoder

RANDOM = np.random.default_rng(0)
TIMES = 1_700_000_000_000 + 3000 * np.arange(12)
PRICES = (1000 + RANDOM.choice([-2, -1, 1, 2], 12).cumsum()) / 10
TOTALS = 5000 + RANDOM.integers(1, 90, 12).cumsum()


@pytest.fixture(params=["csv", "jsonl"])
def reading(request, read):
    def through_a_file(**columns):
        table = pd.DataFrame(columns)
        return read(
            table.to_csv(index=False)
            if request.param == "csv"
            else table.to_json(orient="records", lines=True)
        )

    return through_a_file


def live(**columns):
    decoder = PayloadDecoder()
    rows = json.loads(pd.DataFrame(columns).to_json(orient="records"))
    faults = [
        fault for row in rows for fault in decoder.add("ticks/A", json.dumps(row).encode(), time.time_ns())
    ]
    return decoder.take(), faults


@pytest.mark.parametrize("last", ["ltp", "last", "LastPrice", "最新价"])
def test_a_ticker_gives_its_last_price_and_none_of_the_days_figures(reading, last):
    ticker = {"time": TIMES, "close": 90, last: PRICES, "open": 95, "high": 120, "low": 80, "volume": TOTALS}
    ticks, (batch, _) = reading(**ticker), live(**ticker)
    assert ticks.price.tolist() == batch.rows["price"].tolist() == PRICES.tolist()
    assert "open" not in ticks and batch.candles is None
    assert ticks["size"].isna().all() and np.isnan(batch.rows["size"]).all()


def test_values_show_a_ticker_under_our_own_names_and_candles_under_a_tickers(reading):
    assert "open" not in reading(ts=TIMES, price=PRICES, open=95, high=120, low=80)
    assert "open" in reading(
        time=TIMES, last=PRICES, open=np.roll(PRICES, 1), high=PRICES + 9, low=PRICES - 9
    )
    assert "open" not in reading(time=TIMES, last=PRICES, open=PRICES - 5, high=120, low=80)


def test_a_running_total_is_no_size(reading):
    assert reading(time=TIMES, price=PRICES, volume=TOTALS)["size"].isna().all()
    assert reading(time=TIMES, price=PRICES, volume=TOTALS % 7 + 1)["size"].notna().all()


@pytest.mark.parametrize("none", [1.7976931348623157e308, 3.4028235e38, 2**63 - 1, 2**32 - 1, -1])
def test_a_placeholder_is_absent(read, none):
    ticks = read(f"time,BidPrice1,AskPrice1,AskVolume1\n1700000000,5,{none},{none}\n")
    decoder = PayloadDecoder()
    assert not decoder.add("ticks/A", json.dumps({"BidPrice1": 5, "AskPrice1": none}).encode(), 0)
    assert (
        ticks.bid[0] == 5 and np.isnan([ticks.ask[0], ticks.ask_size[0], decoder.take().rows["ask"][0]]).all()
    )


def test_an_empty_column_gives_way(reading):
    assert reading(time=TIMES, price=PRICES, vol=0, tickvol=7)["size"].tolist() == [7] * 12


@pytest.mark.parametrize(
    "marks", [{"is_snapshot": False}, {"update_type": "set"}, {"level": 3}, {"time_in_force": "IOC"}]
)
def test_orders_and_changes_to_the_book_are_refused(reading, marks):
    columns = {"time": TIMES, "side": "buy", "price": PRICES, "amount": 1} | marks
    with pytest.raises(InputError, match="not trades or quotes"):
        reading(**columns)
    batch, faults = live(**columns)
    assert not len(batch.rows) and "not trades or quotes" in faults[0]


def test_liquidations_among_trades_or_in_a_file_of_their_own(reading, read):
    columns = {"time": TIMES, "type": ["trade", "liquidation"] * 6, "price": PRICES}
    assert (
        reading(**columns).price.tolist() == live(**columns)[0].rows["price"].tolist() == PRICES[::2].tolist()
    )
    with pytest.raises(InputError, match="liquidations"):
        read("timestamp,price\n1700000000,5\n", "deribit_liquidations_2024-01-02.csv")


@pytest.mark.parametrize(
    ("column", "values", "second"),
    [("SERIES", ["EQ", "N1"], "n1:A"), ("strike", [100, 105], "105:A"), ("kind", ["spot", "perp"], "perp:A")],
)
def test_instruments_under_one_symbol_are_told_apart(reading, column, values, second):
    columns = {"time": TIMES, "symbol": "A", column: values * 6, "price": PRICES}
    assert reading(**columns).symbol.tolist() == live(**columns)[0].symbols * 6 == ["A", second] * 6


def test_one_tape_of_many_exchanges_is_one_instrument_but_two_price_levels_are_not(reading):
    assert set(reading(time=TIMES, symbol="A", exchange=["N", "Q"] * 6, price=PRICES).symbol) == {"A"}
    with pytest.raises(InputError, match="ts,symbol,market,price"):
        reading(time=TIMES, symbol="A", which=["x", "y"] * 6, price=PRICES * ([1, 2] * 6))


def test_a_symbol_keeps_its_market_from_file_to_file(save):
    days = [
        f"ts,symbol,venue,price\n{n},A,{one},5\n{n},A,{other},5\n"
        for n, one, other in ((1, "up", "on"), (2, "on", "up"))
    ]
    ticks = read_ticks([save(day, f"{n}.csv") for n, day in enumerate(days)])
    assert ticks.symbol.tolist() == ["A", "on:A", "on:A", "A"]


@pytest.mark.parametrize(
    "time",
    [
        {"date": "20240102", "time": "09:30:00"},
        {"date": 20240102, "time": 93000},
        {"ts": 20240102093000},
        {"ts": "2024.01.02 09:30"},
        {"ts": "2 Jan 2024 10:30 +01:00"},
    ],
)
def test_messages_write_times_as_files_do(reading, time):
    expected = pd.Timestamp("2024-01-02 09:30Z")
    assert (reading(price=[5], **time).ts[0], live(price=[5], **time)[0].rows["ts"][0]) == (
        expected,
        expected.value,
    )


@pytest.mark.parametrize(
    ("name", "hour"), [("Time (CET)", 10), ("Date UTC+8", 4), ("time (America/Chicago)", 17)]
)
def test_a_zone_in_the_header_counts(read, name, hour):
    assert read(f"{name},price\n2024-07-01 12:00,5\n").ts[0].hour == hour
    with pytest.raises(InputError, match="--tz"):
        read("Time (IST),price\n2024-07-01 12:00,5\n")


def test_a_night_session_needs_its_calendar_day(read):
    header = "TradingDay,UpdateTime,UpdateMillisec,LastPrice,ActionDay\n"
    assert read(header + "20240115,21:00:01,500,5,20240112\n").ts[0] == pd.Timestamp("2024-01-12 21:00:01.5Z")
    with pytest.raises(InputError, match="night session"):
        read(header + "20240115,21:00:01,500,5,20240115\n")


@pytest.mark.parametrize("count", ["34200500", "34200.5"])
def test_a_count_from_midnight_takes_the_date_in_the_files_name(read, count):
    ticks = read(f"{count},5\n", "A_2012-06-21_message.csv", columns="ts,price", tz="America/New_York")
    assert ticks.ts[0] == pd.Timestamp("2012-06-21 13:30:00.5Z")


@pytest.mark.parametrize("form", ["{t},5,8,4,6,9", "{t},5,6,8,4,9", "{t},4,8,5,6,9", "{t},5,8,4,6,5.5,9,3"])
def test_candles_with_no_header_are_known_by_their_highs_and_lows(read, form):
    rows = [form.format(t=t) for t in TIMES]
    for content in ("\n".join(rows), json.dumps([row.split(",") for row in rows], indent=1)):
        assert (
            read(content)[["open", "high", "low", "price", "size"]].to_numpy().tolist()
            == [[5, 8, 4, 6, 9]] * 12
        )
    with pytest.raises(InputError, match="no header"):
        read("1700000000,1,2,3,4,5\n1700000060,9,2,3,4,5\n")


def test_the_first_accent_may_come_late(read):
    content = "ts,symbol,price\n" + "1700000000,A,5\n" * 5000 + "1700000000,Société Générale,5\n" * 3
    assert read(content.encode("cp1252")).symbol.iloc[-1] == "Société Générale"


def test_a_live_ticker_under_our_own_names_does_not_keep_the_days_open():
    batch, _ = live(ts=TIMES, price=PRICES, open=95, high=120, low=80)
    assert batch.candles["open"][-3:].tolist() == PRICES[-4:-1].tolist()


def test_two_markets_one_below_the_other_are_not_sorted_into_one(reading):
    with pytest.raises(InputError, match="two markets"):
        reading(ts=np.r_[TIMES, TIMES + 1], price=np.r_[PRICES, PRICES + 1])


def test_databentos_ten_levels_are_quotes_and_its_trades_are_trades(read):
    levels = {
        f"{name}_0{n}": it
        for n in range(10)
        for name, it in (("bid_px", 50 - n), ("ask_px", 51 + n), ("bid_ct", 1))
    }
    head = {
        "ts_recv": TIMES[:2] + 1,
        "ts_event": TIMES[:2],
        "action": ["A", "T"],
        "side": "B",
        "depth": 0,
        "price": 51,
    }
    ticks = read(pd.DataFrame(head | levels).to_csv(index=False))
    assert ticks[["price", "bid", "ask_10"]].fillna(0).to_numpy().tolist() == [[0, 50, 60], [51, 50, 60]]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("TR_CORR", ["00", "08"]),
        ("canceled", [False, True]),
        ("status", ["OK", "CANCELLED"]),
        ("ExecType", ["F", "4"]),
        ("type", ["Trade", "Trade Cancel"]),
        ("event", ["trade", "price_change"]),
        ("channel", ["trades", "depth"]),
        ("type", ["NEW", "CANCEL"]),
        ("price_type", ["last", "mark"]),
    ],
)
def test_cancelled_trades_and_other_events_are_no_ticks(reading, column, values):
    columns = {"time": TIMES, "price": PRICES, column: values * 6}
    prices = live(**columns)[0].rows["price"].tolist()
    assert reading(**columns).price.tolist() == prices == PRICES[::2].tolist()


def test_an_old_close_is_not_the_price(reading):
    assert reading(time=TIMES, close=90, bid=PRICES).price.isna().all()
    assert reading(time=TIMES, close=90, mid=PRICES).price.tolist() == PRICES.tolist()
    assert np.isnan(live(time=TIMES, settlement=90, bid=PRICES)[0].rows["price"]).all()
    with pytest.raises(InputError, match="stands still"):
        reading(time=TIMES, close=90, cur=PRICES)


@pytest.mark.parametrize("none", [199999.99, 214748.3647, 999999999, 2**63 / 1e9])
def test_a_stub_quote_is_absent(reading, none):
    columns = {"time": TIMES[:2], "bid": 5, "ask": [6, none]}
    assert reading(**columns).ask.isna().tolist() == [False, True]
    assert np.isnan(live(**columns)[0].rows["ask"]).tolist() == [False, True]


def test_levels_that_empty_show_changes_to_the_book(reading):
    with pytest.raises(InputError, match="changes to the book"):
        reading(time=TIMES, side=["buy", "sell"] * 6, price=PRICES, qty=[1, 2, 0] * 4)


@pytest.mark.parametrize("codes", [[0, 1], [1, 2]])
def test_sides_in_a_vendors_own_codes_are_not_guessed(reading, codes):
    ticks = reading(time=TIMES, price=PRICES, side=codes * 6)
    assert len(ticks) == 12 and ticks.side.isna().all()


@pytest.mark.parametrize(
    ("name", "unit"), [("time", 1), ("time", 10**3), ("time", 10**9), ("ms_of_day", 10**3)]
)
def test_a_count_from_midnight_beside_a_date(reading, name, unit):
    seconds = 34_200 + 17 * np.arange(12)
    ticks = reading(date=20240102, price=PRICES, **{name: seconds * unit})
    assert ticks.ts.tolist() == pd.to_datetime(seconds, unit="s", origin="2024-01-02", utc=True).tolist()


def test_a_trading_day_that_spans_midnight_is_not_sorted(read):
    with pytest.raises(InputError, match="night session"):
        read("TradeDate,Time,Price\n2024-01-15,23:59:58,5\n2024-01-15,00:00:01,6\n")


def test_a_zone_may_be_a_city_or_have_a_column(read):
    assert read("Time (New York),price\n2024-07-01 12:00,5\n").ts[0].hour == 16
    assert read("time,timezone,price\n2024-07-01 12:00,Asia/Tokyo,5\n").ts[0].hour == 3


def test_contracts_under_one_root_are_told_apart(reading):
    columns = {"time": TIMES, "symbol": "ES", "price": PRICES}
    assert reading(instrument_id=[1, 2] * 6, **columns).symbol.tolist() == ["ES", "2:ES"] * 6
    assert live(contract=["H4", "M4"] * 6, **columns)[0].symbols == ["ES", "m4:ES"]


def test_closes_of_two_lengths_in_one_table_need_their_end_named():
    minutes = np.r_[np.arange(150), 5 * np.arange(30)]
    table = pd.DataFrame(
        {"time": 1_700_000_100 + 60 * minutes, "symbol": ["A"] * 150 + ["B"] * 30, "close": 5}
    )
    with pytest.raises(InputError, match="--candle-time"):
        list(frame_batches(table, interleave=True))
    (batch,) = frame_batches(table, interleave=True, candle_time="open")
    assert batch.rows["ts"][batch.rows["symbol"] == 1][0] == (1_700_000_100 + 300) * 10**9


@pytest.mark.parametrize("flags", [{"x": [False, True] * 6}, {"is_partial": [True, False] * 6}])
def test_an_unfinished_candle_is_no_tick(reading, flags):
    columns = {"t": TIMES, "o": PRICES, "h": PRICES + 1, "l": PRICES - 1, "c": PRICES} | flags
    prices = live(**columns)[0].rows["price"].tolist()
    assert reading(**columns).price.tolist() == prices == PRICES[1::2].tolist()


@pytest.mark.parametrize("name", ["avg_price", "prior_settle_price", "ref_price"])
def test_an_average_or_an_old_price_is_not_the_price(read, name):
    with pytest.raises(InputError, match="no column is named as a price"):
        read(f"time,{name}\n1700000000,5\n")


def test_names_in_two_languages(read):
    assert read("created_time/成交时间,price/价格\n1700000000000,5\n").price[0] == 5


def test_a_count_or_a_feature_marks_no_row(reading, read):
    assert len(reading(time=TIMES, price=PRICES, cancelled=[0, 1, 2] * 4)) == 12
    ticks = read("ts,price,maturity,cancel\n1,5,30,0\n2,5,29,1\n", features="maturity,cancel")
    assert ticks.symbol.tolist() == ["ticks"] * 2 and ticks.cancel.tolist() == [0, 1]


def test_a_live_running_total_is_soon_no_size_even_on_the_next_day():
    sizes = RANDOM.integers(1, 90, 60)
    totals = np.r_[sizes[:30].cumsum(), sizes[30:].cumsum()]
    assert np.isnan(live(price=5, volume=totals)[0].rows["size"]).tolist() == [False] * 12 + [True] * 48
    assert live(price=5, volume=sizes)[0].rows["size"].tolist() == sizes.tolist()


def test_a_venue_and_its_futures_are_two_markets(reading):
    columns = {"time": TIMES, "symbol": "A", "exchange": ["okex", "okex-swap"] * 6, "price": PRICES}
    assert reading(**columns).symbol.tolist() == live(**columns)[0].symbols * 6 == ["A", "okex-swap:A"] * 6


@pytest.mark.parametrize("ends", [{}, {"open": np.arange(60) + 2, "high": 99, "low": 1}])
def test_candles_of_two_lengths_under_one_symbol_are_refused(reading, ends):
    minutes = np.sort(np.r_[np.arange(50), 5 * np.arange(10)])
    with pytest.raises(InputError, match="two lengths"):
        reading(time=1_700_000_100 + 60 * minutes, close=np.arange(60) + 3, **ends)


@pytest.mark.parametrize("candle_time", [None, "open"])
def test_prices_on_whole_minutes_among_ticks_may_be_closes(candle_time):
    seconds = np.r_[7 * np.arange(300), 60 * np.arange(30)]
    table = pd.DataFrame({"ts": 1_700_000_100 + seconds, "symbol": ["A"] * 300 + ["B"] * 30, "price": 5})
    with pytest.raises(InputError, match="foretell"):
        list(frame_batches(table, interleave=True, candle_time=candle_time))
    assert sum(len(it.rows) for it in frame_batches(table, interleave=True, candle_time="close")) == 330


def candles_of(opens, closes):
    ends = {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    return pd.DataFrame(
        {"time": TIMES[0] + 60_000 * np.arange(len(opens)), "open": opens, "close": closes} | ends
    )


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_candles_that_a_chart_has_drawn_are_refused(reading, order):
    random = np.random.default_rng(0)
    walk = 100 + random.normal(0, 0.1, 201).cumsum()
    assert len(reading(**candles_of(walk[:-1], walk[1:]).round(2)[::order])) == 200
    ramp = 100 + np.arange(200) / 100
    assert len(reading(**candles_of(ramp, ramp + 0.02)[::order])) == 200

    closes = (walk[:-1] + walk[1:]) / 2
    opens = pd.Series(np.r_[walk[0], closes[:-1]]).ewm(alpha=0.5, adjust=False).mean().to_numpy()
    with pytest.raises(InputError, match="Heikin-Ashi"):
        reading(**candles_of(opens, closes).round(2)[::order])

    ways = random.choice([-1, 1], 200)
    middles = 100 + 0.1 * ways.cumsum()
    with pytest.raises(InputError, match="Renko"):
        reading(**candles_of(middles - ways / 20, middles + ways / 20).round(2)[::order])


def test_joined_files_may_repeat_their_header_but_not_reorder_it(read):
    first = "ts,price,size\n1700000000,1.5,100\n1700000001,1.6,200\n"
    assert read(first + "ts,price,size\n1700000002,1.7,300\n").price.tolist() == [1.5, 1.6, 1.7]
    with pytest.raises(InputError, match="second header"):
        read(first + "ts,size,price\n1700000002,300,1.7\n")


@pytest.mark.parametrize("end", ["},", ",}", ", },\r"])
def test_a_comma_at_the_end_of_a_json_line_loses_nothing(read, end):
    lines = [f'{{"ts": {1_700_000_000 + n}, "price": {n}{end}\n' for n in (1, 2, 3)]
    assert read("".join(lines), "ticks.jsonl").price.tolist() == [1, 2, 3]


def test_prices_in_32nds_are_not_read_as_thousands(read):
    def file(*prices):
        return "ts,price\n" + "".join(f"{1_700_000_000 + n},{price}\n" for n, price in enumerate(prices))

    with pytest.raises(InputError, match="32nds"):
        read(file("110'165", "110'170", "110'315", "111'000"))
    assert read(file("110'165", "110'170", "110'415", "111'000")).price.max() == 111_000
