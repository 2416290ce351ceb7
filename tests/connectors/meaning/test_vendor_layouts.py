import io
import re

import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches


def cells(ticks, *fields):
    return ticks[list(fields)].fillna(0).to_numpy().tolist()


def options(read, content):
    with pytest.raises(InputError, match="First row") as refusal:
        read(content)
    return re.findall(r"--columns (\S+)", str(refusal.value))


def panel(codes, length, levels=(20, 21), step="1D", name="which"):
    times = pd.date_range("2010-01-04", periods=length, freq=step)
    wiggle = 1 + 0.001 * np.sin(np.arange(length))
    parts = [
        pd.DataFrame({"time": times, name: code, "close": level * wiggle})
        for code, level in zip(codes, levels, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("name", ["Name", "coin_name", "PERMNO", "ISIN"])
def test_rarer_names_of_the_symbol(read, name):
    assert read(panel("XY", 2, name=name).to_csv(index=False)).symbol.tolist() == list("XXYY")


@pytest.mark.parametrize(
    "table",
    [
        panel("XY", 3),
        panel("XY", 3000),
        panel([7001, 7002], 30),
        panel("XY", 30, (20, 20)).sort_values("time", kind="stable"),
        panel([7001, 7002], 30, step="1s").sort_values("time", kind="stable"),
        panel("XY", 30)[::-1],
    ],
    ids=["blocks", "long blocks", "numbered", "bars side by side", "ticks side by side", "newest first"],
)
def test_instruments_under_an_unknown_name_are_not_blended(read, table):
    content = table.to_csv(index=False)
    assert options(read, content) == ["ts,symbol,price", "ts,_,price"]
    assert read(content, columns="ts,symbol,price").symbol.nunique() == 2
    with pytest.raises(InputError, match="column of instruments"):
        list(frame_batches(table))


@pytest.mark.parametrize("notes", [["N", "Q", "P"] * 1000, ["early"] * 2500 + ["late"] * 500, range(3000)])
def test_other_unknown_columns_raise_no_doubt(read, notes):
    table = panel("X", 3000, [20], "1s").assign(which=notes)
    assert len(read(table.to_csv(index=False))) == 3000


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("time,type,price,size", ("BID", "ASK", "TRADE")),
        ("times,type,value,size", ("BEST_BID", "BEST_ASK", "TRADE")),
        ("time,TickType,price,size", "BAT"),
        ("time,what,price,size", ("Bid", "Offer", "Trade")),
    ],
)
def test_a_column_says_which_rows_are_quotes(read, header, words):
    ticks = read(header + "\n1,{},7,1\n2,{},9,2\n3,{},8,3\n".format(*words))
    assert cells(ticks, "bid", "bid_size", "ask", "ask_size", "price", "size") == [
        [7, 1, 0, 0, 0, 0],
        [0, 0, 9, 2, 0, 0],
        [0, 0, 0, 0, 8, 3],
    ]


def test_bids_and_asks_with_no_trade_may_be_sides(read):
    content = "time,type,price\n1,bid,7\n2,ask,9\n"
    assert options(read, content) == ["ts,event,price", "ts,_,price"]
    assert cells(read(content, columns="ts,event,price"), "bid", "ask") == [[7, 0], [0, 9]]


def test_an_unknown_event_is_a_bad_row(read):
    ticks = read("time,type,price\n1,TRADE,7\n2,SETTLE,9\n")
    assert (ticks.price.tolist(), ticks.attrs["skipped"]) == ([7], 1)


def test_orders_in_the_book_are_not_trades(read):
    content = "ts_event,action,side,price,size,bid_px_00\n1,A,B,3,1,7\n2,T,B,8,2,7\n3,F,A,8,2,\n4,R,N,,0,\n"
    ticks = read(content)
    assert cells(ticks, "price", "size", "bid") == [[0, 0, 7], [8, 2, 7]]
    assert ticks.side.isna().tolist() == [True, False]
    assert ticks.attrs == {"skipped": 0, "ignored": 2}
    (batch,) = frame_batches(pd.read_csv(io.StringIO(content)))
    assert np.nan_to_num(batch.rows["price"]).tolist() == [0, 8]


def test_the_largest_whole_number_marks_an_empty_side_of_the_book(read):
    ticks = read(f"ts,action,price,bid,ask\n1,A,7,7,{2**63 - 1}\n")
    assert cells(ticks, "price", "bid", "ask") == [[0, 7, 0]]


def test_ids_of_several_exchanges_are_not_used(read):
    header = "ts,ticker,exchange,id,price\n"
    assert read(header + "1,X,4,1,5\n2,X,8,1,6\n").id.isna().all()
    assert read(header + "1,X,4,1,5\n2,Y,8,1,6\n3,Y,8,2,6\n").id.tolist() == [1, 1, 2]


def test_milliseconds_from_midnight_are_not_taken_for_the_seventies(read):
    content = "time,close\n36000000,5\n36060000,6\n"
    assert options(read, content) == ["ts:epoch,price"]
    assert read(content, columns="ts:epoch,price").ts[0].year == 1971


def test_two_rows_may_be_newest_first(read):
    assert read("date,close\n2023-05-09,6\n2023-05-08,5\n").price.tolist() == [5, 6]


@pytest.mark.parametrize(
    "time",
    [
        "20230714 10:00:00 US/Eastern",
        "07/14/2023 09:00 America/Chicago",
        "2023-07-14T16:00:00+02:00[Europe/Paris]",
    ],
)
def test_a_zone_name_may_follow_the_time(read, time):
    ticks = read(f"date,close\n{time},5\n20230714 23:30:00 Asia/Tokyo,6\n{time},5\n", tz="Asia/Dubai")
    assert ticks.ts.tolist() == [pd.Timestamp("2023-07-14 14:00Z")] * 2
    assert ticks.attrs["skipped"] == 1


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        ("time,bid_o,bid_c,ask_c", ("bid", "ask")),
        ("time,RET,PRC,VOL", ("price", "size")),
        ("t,x,p,s", ("price", "size")),
        ("t,bx,bp,ap", ("bid", "ask")),
    ],
)
def test_short_names_of_prices(read, header, fields):
    assert cells(read(f"{header}\n1700000000,1,2,3\n"), *fields) == [[2, 3]]


def test_the_hint_for_unknown_columns_cannot_be_pasted_into_a_misread(read):
    content = "20230714 100000;8;7;9;1\n"
    assert options(read, content) == ["?,?,?,?,?"]
    with pytest.raises(InputError, match="unknown field"):
        read(content, columns="?,?,?,?,?")
