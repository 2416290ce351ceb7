import logging

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_connectors.files.reader import TickReader

pytestmark = pytest.mark.usefixtures("small_blocks")


def utc(*texts):
    return [pd.Timestamp(text, tz="UTC") for text in texts]


@pytest.mark.parametrize(
    ("last", "first"),
    [("13/02/2024", "2024-02-01"), ("02/13/2024", "2024-01-02"), ("02.13.2024", "2024-01-02")],
)
def test_the_last_row_settles_which_part_is_the_day(read, last, first):
    start = last[2].join(["01", "02", "2024"])
    assert read("date,price\n" + f"{start},5\n" * 15_000 + f"{last},6\n").ts[0] == utc(first)[0]


def test_the_last_row_settles_what_commas_mark(read):
    start = "ts;price\n" + "1700000000;1,234\n" * 9000
    assert read(start + "1700000000;1,2\n").price[0] == 1.234
    assert read(start + "1700000000;1,234.5\n").price[0] == 1234


def test_the_last_row_settles_short_times_of_day(read):
    start = "date,time,price\n" + "20240102,100,5\n" * 9000
    assert read(start + "20240102,2359,5\n").ts[0] == utc("2024-01-02 01:00")[0]
    assert read(start + "20240102,10000,5\n").ts[0] == utc("2024-01-02 00:01")[0]


def test_dates_in_order_outweigh_jumbled_ones(read):
    assert read("date,price\n11/01/2024,5\n12/01/2024,5\n01/02/2024,5\n").ts.tolist() == utc(
        "2024-01-11", "2024-01-12", "2024-02-01"
    )


def test_a_date_in_another_style_is_not_guessed(read):
    ticks = read("date,price\n2024-01-01,5\n2024-01-02,6\n03/01/24,7\n")
    assert (ticks.price.tolist(), ticks.attrs["skipped"]) == ([5, 6], 1)


def test_epoch_units_may_change_within_a_file(read):
    assert read("ts,price\n1700000000000,5\n1700000000000000,6\n1700000000.0,7\n").ts.nunique() == 1


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Australia/Lord_Howe"])
@pytest.mark.parametrize("step", ["7min", "30min", "1h"])
@pytest.mark.parametrize("backwards", [False, True])
def test_local_times_cross_daylight_saving(read, zone, step, backwards):
    days = ["2023-03-11", "2023-03-25", "2023-04-01", "2023-09-30", "2023-10-28", "2023-11-04"]
    spans = [pd.date_range(day, end=pd.Timestamp(day) + pd.Timedelta("2D"), freq=step) for day in days]
    instants = spans[0].append(spans[1:]).tz_localize("UTC")
    if step != "7min" and "Howe" in zone:
        instants = instants[instants.month != 4]  # too sparse to show a half hour's repeat
    table = pd.DataFrame({"ts": instants.tz_convert(zone).tz_localize(None), "price": 5})[
        :: -1 if backwards else 1
    ]
    (batch,) = frame_batches(table, tz=zone)
    assert batch.rows["ts"].tolist() == instants.as_unit("ns").asi8.tolist()
    assert not batch.rows["kind"].any()
    assert read(table.to_csv(index=False), tz=zone).ts.tolist() == instants.tolist()
    assert (
        read(table.astype({"ts": str}).to_json(orient="records", lines=True), tz=zone).ts.tolist()
        == instants.tolist()
    )


def test_a_skipped_local_time_is_a_bad_row_and_a_named_zone_wins(read, caplog):
    ticks = read(
        "ts,price\n2024-03-10 02:30,5\n2024-03-10 12:00,6\n2024-03-10 17:00Z,7\n", tz="America/New_York"
    )
    assert ticks.ts.tolist() == utc("2024-03-10 16:00", "2024-03-10 17:00")
    assert "line 2: ts '2024-03-10 02:30' does not exist" in caplog.text
    assert read("Gmt time,bid\n2024-03-10 12:00,5\n", tz="Asia/Tokyo").ts.tolist() == utc("2024-03-10 12:00")


BAD_ROWS = [
    "never,A,5,1,buy", ",A,5,1,buy", "2024-02-30T00:00:00Z,A,5,1,buy", "2200-01-01T00:00:00Z,A,5,1,buy",
    "9999-01-01T00:00:00Z,A,5,1,buy", "{ts},A,,1,buy", "{ts},A,0,1,buy", "{ts},A,-5,1,buy",
    "{ts},A,inf,1,buy",
    "{ts},A,nan,1,buy", "{ts},A,five,1,buy", '{ts},A,"5,5",1,buy', "{ts},A,5,-1,buy", "{ts},A,5,1,up",
    "{ts},A,5", "{ts},A,5,5,1,buy", '{ts},"A,5,1,buy', "{ts},A\0,5,1,buy",
    "{ts}," + "A" * 129 + ",5,1,buy", "what,is,all,this,then", "\x1b[2J",
]  # fmt: skip


@pytest.mark.parametrize("bad", BAD_ROWS, ids=lambda row: ascii(row[:30]))
def test_a_bad_row_is_reported_with_its_line_and_disturbs_no_other(read, caplog, bad):
    ts = "2024-01-02T03:04:05Z"
    lines = ["A title", "ts,symbol,price,size,side", *(f"{ts},A,{price}.25,1,buy" for price in range(400))]
    clean = read("\n".join(lines))
    lines.insert(200, "")
    for line in (3, 300, len(lines) + 3):
        lines.insert(line - 1, bad.format(ts=ts))
    ticks = read("\n".join(lines))
    assert ticks.equals(clean)
    assert ticks.attrs["skipped"] == 3
    assert [message.split(", ")[1].split(":")[0] for message in caplog.messages[:3]] == [
        "line 3",
        "line 300",
        f"line {len(lines)}",
    ]
    assert "\x1b" not in "".join(caplog.messages)


def test_a_damaged_byte_far_down_spoils_only_its_row(read):
    ticks = read(b"ts,symbol,price\n" + b"1700000000,A,5\n" * 5000 + b"1700000000,\xff,6\n1700000000,A,7\n")
    assert (ticks.price[4999:].tolist(), ticks.attrs["skipped"]) == ([5, 7], 1)


def test_a_trailing_separator_hides_no_extra_cell(read):
    ticks = read("ts,price\n1,5,\n2,6,5\n3,7,\n4,8,\n")
    assert (ticks.price.tolist(), ticks.attrs["skipped"]) == ([5, 7, 8], 1)


def test_volume_traded_at_the_bid_is_not_a_quote(read):
    assert read("time,last,BidVolume\n1,5,3\n").bid_size.isna().all()


def test_reports_are_limited_but_the_count_is_not(read, caplog):
    assert read("ts,price\n" + "1700000000,5\n1700000000,x\n" * 1000).attrs["skipped"] == 1000
    assert len(caplog.messages) == 11
    assert "1,000 bad rows" in caplog.messages[-1]


def test_cells_of_several_lines_survive_the_cuts_between_blocks(read):
    ticks = read(
        "ts,note,price\n" + "".join(f'1700000000,"one\ntwo\nthree",{price}\n' for price in range(1, 999))
    )
    assert (ticks.price.tolist(), ticks.attrs["skipped"]) == (list(range(1, 999)), 0)


def test_symbols_stay_text(read):
    symbols = ["007", "NA", "1e5", "null", "True", "A/B"]
    assert (
        read("ts,symbol,price\n" + "".join(f"1700000000,{s},5\n" for s in symbols)).symbol.tolist() == symbols
    )


@pytest.mark.parametrize(
    ("symbol", "encoding"),
    [("Meë Mütü-Foçmödö", "utf-8"), ("📈", "utf-8"), ("Сбербанк", "cp1251"), ("Société", "cp1252")],
)
def test_symbols_keep_their_letters(read, symbol, encoding):
    content = "ts,symbol,price\n" + f"1700000000,{symbol},5\n1700000000,AAPL,5\n" * 5
    assert read(content.encode(encoding)).symbol[0] == symbol


def test_the_symbol_comes_from_the_file_name_unless_given(read):
    assert read("ts,price\n1700000000,5\n", "BRK.B.csv").symbol[0] == "BRK.B"
    assert read("ts,symbol,price\n1700000000,A,5\n", symbol="B").symbol[0] == "B"


def test_symbols_that_look_like_slips_are_pointed_out(read, caplog):
    caplog.set_level(logging.INFO)
    assert read("ts,symbol,price\n1,AAPL,5\n2,aapl.,5\n3,,5\n").symbol.tolist() == ["AAPL", "aapl.", "ticks"]
    assert "'AAPL' and 'aapl.'" in caplog.text
    assert "name no symbol" in caplog.text


def test_quotes_may_have_one_side_and_a_header_in_two_rows(read):
    ticks = read(",Bid,,Ask,\nTime,Price,Size,Price,Size\n1,5,1,0,0\n2,,,6,2\n3,7,1,6,2\n")
    assert ticks[["bid", "bid_size", "ask"]].fillna(-1).to_numpy().tolist() == [
        [5, 1, -1],
        [-1, -1, 6],
        [7, 1, 6],
    ]


WIDE = """Price,Close,Close,Volume,Volume
Ticker,AAPL,7203,AAPL,7203
Date,,,,
2024-01-02,185.5,2635,10,20
2024-01-03,184.25,,30,
2024-01-04,181.75,2702,50,60
"""


def test_a_column_for_each_ticker(read, save):
    expected = [
        ["AAPL", 185.5, 10],
        ["7203", 2635, 20],
        ["AAPL", 184.25, 30],
        ["AAPL", 181.75, 50],
        ["7203", 2702, 60],
    ]
    ticks = read(WIDE)
    assert (ticks[["symbol", "price", "size"]].to_numpy().tolist(), ticks.attrs["skipped"]) == (expected, 0)
    table = pd.read_csv(save(WIDE), header=[0, 1], index_col=0, parse_dates=True)
    for form in (table, table.swaplevel(axis=1)):
        ((symbols, rows, *_),) = frame_batches(form)
        assert [
            [symbols[index], *rest] for index, *rest in rows[["symbol", "price", "size"]].tolist()
        ] == expected


@pytest.mark.parametrize("id", ["42", "1.20642E+09"])
def test_ids_that_cannot_tell_trades_apart_are_not_used(read, id):
    assert read("ts,price,id\n" + "".join(f"{ts},5,{id}\n" for ts in range(1, 30))).id.isna().all()


def test_a_table_without_times_is_taken_in_order(read, caplog):
    assert read("price\n3\n2\n1\n").price.tolist() == [3, 2, 1]
    assert "no times" in caplog.text


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-02", periods=3),
        pd.date_range("2024-01-02 09:00", periods=3, tz="Asia/Tokyo", unit="s"),
        pd.period_range("2024-01-02", periods=3, freq="D"),
        pd.Index(["2024-01-02", "2024-01-03", "2024-01-04"]),
        pd.Index([20240102, 20240103, 20240104], name="Date"),
        pd.Index(pd.date_range("2024-01-02", periods=3).date),
        pd.Index([pd.Timestamp("2024-01-02"), 1704240000, "2024-01-04"], name="time"),
        pd.MultiIndex.from_product(
            [["A"], pd.date_range("2024-01-02", periods=3)], names=["ticker", "timestamp"]
        ),
    ],
)
def test_a_frame_may_keep_its_times_in_the_index(index):
    (batch,) = frame_batches(pd.DataFrame({"Close": [1, 2, 3]}, index))
    assert batch.rows["ts"].tolist() == [ts.value for ts in utc("2024-01-02", "2024-01-03", "2024-01-04")]
    assert batch.symbols in (["unnamed"], ["A"])


def test_a_frame_is_left_as_it_was_and_a_bad_one_is_refused():
    table = pd.DataFrame({"ts": [3, 2, 1], "price": [1.0, 0.0, 2.0], "bid": 1.0})
    before = table.copy()
    list(frame_batches(table, "A"))
    assert table.equals(before)
    assert not list(frame_batches(table[:0]))
    for bad in (
        pd.DataFrame([[1, 2]]),
        table.assign(ts=[[1]] * 3),
        table.assign(price=True, bid=None),
        [1, 2],
    ):
        with pytest.raises(InputError):
            list(frame_batches(bad))


CELLS = st.sampled_from(
    ["", " ", '"', "5", "1.5", "1,5", "-1", "1e999", "1700000000", "9" * 25, "20240102", "01/02/03",
    "2024-01-02",
     "jan", "1 jan feb", "jan 1 2", "09:30", "buy", "é", "\0", "\r", "\n", "{", "ts", "date", "time",
     "price", "id", "Ticker"]
)  # fmt: skip
NAMES = st.sampled_from(["ts", "date", "time", "price", "bid", "size", "side", "id", "symbol", "type", ""])


@settings(max_examples=150)
@given(
    st.lists(NAMES, max_size=4),
    st.lists(st.lists(CELLS, max_size=5), max_size=5),
    st.sampled_from([None, "date,time,price"]),
)
def test_no_table_crashes_the_reader(save, caplog, names, rows, columns):
    caplog.set_level(logging.ERROR)
    path = save("\n".join(",".join(row) for row in [["price", *names], *rows]))
    try:
        batches = list(TickReader(path, columns=columns))
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(((b.rows["price"] > 0) | (b.rows["bid"] > 0)).all() for b in batches)
