"""Candles, depth and the user's features are the same by every route."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_connectors.files.reader import TickReader
from stream_connectors.files.writing import write_ticks
from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt.feeding import Feeder, Pace
from stream_connectors.ticks import CANDLE, DEPTH_FIELDS, LEVEL_PARTS, TICK, TickBatch, join_batches
from stream_connectors.validation import pack_named

FEATURES = ("flow", "my, rate")
START = 1_700_000_040_000
PRICE, SIZE = st.integers(1000, 10**6).map(lambda cents: cents / 100), st.floats(0.001, 1e10)


@st.composite
def candles(draw):
    low, opened, close, high = sorted(draw(PRICE) for _ in range(4))
    extra = draw(st.fixed_dictionaries({}, optional={"buy_size": SIZE, "close_ts": st.just(0)}))
    return {"open": opened, "high": high, "low": low, "price": close, "size": draw(SIZE), **extra}


@st.composite
def books(draw):
    mid, sides = draw(PRICE), {"bids": -0.5, "asks": 0.5}
    return {
        name: [[mid + step * level, draw(SIZE)] for level in range(1, draw(st.integers(2, 13)))]
        for name, step in sides.items()
    }


@st.composite
def tick_lists(draw):
    own = st.dictionaries(st.sampled_from(FEATURES), st.floats(-1e30, 1e30), min_size=1)
    trades = st.fixed_dictionaries({"price": PRICE, "side": st.sampled_from(["buy", "sell"])})
    kinds = candles() | books() | own | trades | st.builds(dict.__or__, trades, own)
    ticks = [{"price": 5.0} | dict.fromkeys(FEATURES, 1.0), *draw(st.lists(kinds, max_size=5))]
    for place, tick in enumerate(ticks):
        tick |= {"ts": START + 2000 * place, "symbol": draw(st.sampled_from("AB"))}
        if "close_ts" in tick:
            tick["close_ts"] = tick["ts"] + 999
    return ticks


def flattened(tick):
    flat = {key: value for key, value in tick.items() if key not in ("bids", "asks")}
    for side in ("bid", "ask"):
        for level, (price, size) in enumerate(tick.get(f"{side}s", [])[:10], 1):
            suffix = f"_{level}" * (level > 1)
            flat |= {side + suffix: price, f"{side}_size{suffix}": size}
    return flat


def contents(batches):
    """Each tick as plain values, without those that are absent."""
    found = []
    for batch in batches:
        for place, row in enumerate(batch.rows):
            tick = dict(zip(row.dtype.names, row.tolist(), strict=True), symbol=batch.symbols[row["symbol"]])
            if batch.candles is not None and batch.candles[place]["open"] > 0:
                tick |= zip(batch.candles.dtype.names, batch.candles[place].tolist(), strict=True)
            for names, part in ((DEPTH_FIELDS, batch.depth), (FEATURES, batch.features)):
                tick |= zip(names, () if part is None else part[place].ravel().tolist(), strict=False)
            found.append({key: value for key, value in tick.items() if value == value})
    return found


def single_tick(symbol, fields, features):
    row, candle, depth, values = pack_named(fields, features)
    return TickBatch(
        [symbol],
        np.frombuffer(row, TICK),
        candle and np.frombuffer(candle, CANDLE),
        depth and np.reshape(depth, (1, -1, 4)),
        values and np.array([values]),
    )


def decoded(payloads, **options):
    decoder = PayloadDecoder(**options)
    assert not [fault for payload in payloads for fault in decoder.add("ticks/x", payload, time.time_ns())]
    return decoder.take()


@settings(max_examples=12)
@given(tick_lists())
def test_the_same_rows_give_the_same_ticks_by_every_route(tmp_path, ticks):
    expected = contents(single_tick(tick["symbol"], tick, FEATURES) for tick in ticks)
    for tick, flat in zip(expected, map(flattened, ticks), strict=True):
        assert tick["ts"] == flat.get("close_ts", flat["ts"]) * 10**6
        assert all(tick[key] == flat[key] for key in flat.keys() - {"ts", "close_ts", "side"})
    for rows in (ticks, list(map(flattened, ticks))):
        lines, table = [json.dumps(row).encode() for row in rows], pd.DataFrame(rows)
        assert contents([decoded(lines, features=FEATURES)]) == expected
        assert contents(frame_batches(table, features=FEATURES)) == expected
        table.to_csv(tmp_path / "in.csv", index=False)
        table.to_parquet(tmp_path / "in.parquet")
        (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines))
        for suffix in ("csv", "parquet", "jsonl"):
            assert contents(TickReader(tmp_path / f"in.{suffix}", features=FEATURES)) == expected
    for suffix in ("csv", "parquet", "jsonl"):  # one row a batch, so that the fields turn up late
        out = tmp_path / f"out.{suffix}"
        write_ticks((single_tick(tick["symbol"], tick, FEATURES) for tick in ticks), out, FEATURES)
        assert contents(frame_batches(read_ticks(out, features=FEATURES), features=FEATURES)) == expected
    (batch,) = TickReader(out, features=FEATURES)
    fed = Feeder(Pace(), features=FEATURES)._messages(batch)
    assert contents([decoded([message.payload for message in fed], features=FEATURES)]) == expected


def test_joined_batches_are_padded():
    ticks = [{"price": 5}, {"bid": 4, "bid_3": 2}, {"price": 5, "open": 4, "high": 6, "low": 3, "flow": -1}]
    batches = [single_tick("A", {"ts": 1} | tick, FEATURES) for tick in [*ticks, {"bid": 4, "bid_2": 3}]]
    assert contents([join_batches(batches)]) == contents(batches)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"price": 5, "colour": 1}, "'colour' is neither"),
        ({"price": 5, "flow": "much"}, "flow 'much'"),
        ({"flow": None}, "no positive price"),
        ({"bids": [[4, 1], [5, 1]]}, "best first"),
        ({"asks": [[4, 1], [5, 0]]}, "a change to the book"),
        ({"bids": ["45"]}, "price, size"),
        ({"bids": [[4, -1]]}, "zero or more"),
    ],
)
def test_a_bad_single_tick_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        single_tick("A", {"ts": 1} | fields, FEATURES)


@pytest.mark.parametrize(
    ("first", "names"),
    [
        (0, ("bids[{}].price", "bids[{}].amount", "asks[{}].price", "asks[{}].amount")),
        (0, ("bid_px_0{}", "bid_sz_0{}", "ask_px_0{}", "ask_sz_0{}")),
        (1, ("BidPrice{}", "BidVolume{}", "AskPrice{}", "AskVolume{}")),
        (1, ("bid{}", "bid{}_size", "ask{}", "ask{}_size")),
        (1, ("bp{}", "bv{}", "ap{}", "av{}")),
    ],
)
def test_vendors_spellings_of_the_levels(read, first, names):
    book = np.array([[50 - level, 1 + level, 51 + level, 20 + level] for level in range(10)]).ravel().tolist()
    header = [name.format(first + level) for level in range(10) for name in names]
    row = {"timestamp": START} | dict(zip(header, book, strict=True))
    for content in (pd.DataFrame([row]).to_csv(index=False), json.dumps(row)):
        assert read(content)[[*LEVEL_PARTS, *DEPTH_FIELDS]].iloc[0].tolist() == book


CANDLES = "time,open,high,low,close\n" + "".join(
    f"{START + 60_000 * n},{5 + n},20,4,{6 + n}\n" for n in (0, 1, 2, 9)
)


@pytest.mark.parametrize(("candle_time", "shift"), [("open", 60), ("close", 0)])
def test_a_lone_stamp_marks_the_end_that_is_named(read, candle_time, shift):
    stamps, ticks = read(CANDLES), read(CANDLES, candle_time=candle_time)
    assert "close_ts" not in stamps
    assert ticks.ts.tolist() == ticks.close_ts.tolist() == (stamps.ts + pd.Timedelta(seconds=shift)).tolist()


def test_files_merge_by_the_close_of_their_candles(save):
    trades = save(f"ts,price\n{START + 30_000},1\n{START + 90_000},2\n", "T.csv")
    assert read_ticks([save(CANDLES), trades], candle_time="open").price.tolist() == [1, 6, 2, 7, 8, 15]


def test_an_unfinished_candle_is_not_taken(read):
    now, candle = time.time() // 60 * 60, {"open": 5, "high": 7, "low": 4, "close": 6}
    rows = [{"open_time": now - back, "close_time": now - back + 600} | candle for back in (1200, 600, 0)]
    flagged = [{"time": START + n, "complete": n < 2} | candle for n in range(3)]
    for table in (rows, flagged):
        ticks = read(pd.DataFrame(table).to_csv(index=False))
        assert (len(ticks), ticks.attrs) == (2, {"skipped": 0, "ignored": 1})
        assert len(decoded([json.dumps(table).encode()]).rows) == 2
    assert (
        len(read(pd.DataFrame(rows).drop(columns="close_time").to_csv(index=False), candle_time="open")) == 2
    )


def test_a_candle_with_a_gap_in_it_stays_a_candle(read):
    ticks = read("date,open,high,low,close\n2024-01-02,,7,4,6\n2024-01-03,0,0,0,5\n2024-01-04,5,7,4,6\n")
    assert ticks[["open", "high", "low"]].to_numpy().tolist() == [[6, 7, 4], [5, 5, 5], [5, 7, 4]]


def test_features_are_only_the_named_columns_of_any_file(save):
    prices, rates = save("ts,price,x\n1,5,7\n3,6,8\n"), save("ts,symbol,rate\n2,ticks,-0.5\n", "rates.csv")
    ticks = read_ticks([prices, rates], features=["rate"])
    assert ticks[["price", "rate"]].fillna(0).to_numpy().tolist() == [[5, 0], [0, -0.5], [6, 0]]
    assert "x" not in ticks
    for path in (prices, save('{"ts": 1, "price": 5}\n[{"price": 5, "ts": 2}]', "a.jsonl")):
        with pytest.raises(InputError, match="no column is named 'rate'"):
            read_ticks(path, features=["rate"])
    with pytest.raises(InputError, match="no column 'rate'"):
        list(frame_batches(pd.read_csv(prices), features=["rate"]))
