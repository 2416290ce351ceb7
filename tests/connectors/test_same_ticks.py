"""A tick is the same 72 bytes by every route."""

import csv
import io
import json
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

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
from stream_connectors.ticks import FIELDS, TICK, TickBatch
from stream_connectors.validation import pack_tick

NANOSECONDS = st.integers(10**18, 17 * 10**17)
TIME_FORMS = [
    lambda ns: ns, lambda ns: ns // 10**6, lambda ns: ns // 10**9, lambda ns: ns / 1e9, lambda ns: ns / 1e6,
    lambda ns: str(ns // 1000), lambda ns: str(ns / 1e9), lambda ns: f"{np.datetime64(ns, 'ns')}Z",
    lambda ns: f"{np.datetime64(ns // 1000, 'us')}Z", lambda ns: f"{np.datetime64(ns // 10**6, 'ms')}-05:30",
    lambda ns: str(np.datetime64(ns, "ns")).replace("T", " "),
]  # fmt: skip
POSITIVE = st.floats(1e-12, 1e12) | st.integers(1, 10**6)
CLEAN = {
    **dict.fromkeys(("size", "ask", "bid_size"), POSITIVE),
    "side": st.sampled_from(["buy", "sell"]),
    "id": st.integers(0, 2**63 - 1),
}
ODD = {
    **dict.fromkeys(
        ("size", "bid", "ask_size"), POSITIVE.map(str) | st.sampled_from([0, -0.0, None, "", "NaN"])
    ),
    "side": st.sampled_from(["BUY", "s", 1, -1, None, "unknown"]),
    "id": st.sampled_from([-3, "007", "12.0", 13.0, "a-b", 2**70, None]),
}
SYMBOLS = st.sampled_from(["A", "007", "NA", "1e5", "=1+1", 'say "a,b"', "é", "e\u0301", " A "])


@st.composite
def tick_lists(draw):
    form, optional = draw(st.sampled_from(TIME_FORMS)), draw(st.sampled_from([CLEAN, ODD]))
    ticks = draw(
        st.lists(
            st.fixed_dictionaries({"symbol": SYMBOLS, "price": POSITIVE}, optional=optional),
            min_size=1,
            max_size=8,
        )
    )
    times = sorted(draw(NANOSECONDS) for _ in ticks)
    return [{"ts": form(ns), **tick} for ns, tick in zip(times, ticks, strict=True)]


def records(batches):
    found = []
    for symbols, rows, *_ in batches:
        names, rows["symbol"] = [symbols[index] for index in rows["symbol"]], 0
        found += zip(names, (row.tobytes() for row in rows), strict=True)
    return found


def decoded(payloads):
    decoder = PayloadDecoder()
    assert not [
        fault for payload in payloads for fault in decoder.add("ticks/x", payload.encode(), time.time_ns())
    ]
    return [decoder.take()]


@settings(max_examples=40)
@given(tick_lists())
def test_every_route_gives_the_same_bytes(save, tmp_path, ticks):
    expected = records(decoded(map(json.dumps, ticks)))
    assert [row for _, row in expected] == [
        pack_tick(0, tick["ts"], *map(tick.get, FIELDS[2:])) for tick in ticks
    ]
    assert records(decoded([json.dumps(ticks).ljust(1000)])) == expected
    assert records(TickReader(save("".join(json.dumps(tick) + "\n" for tick in ticks)))) == expected
    objects = pd.DataFrame(ticks, dtype=object)
    assert records(frame_batches(objects)) == expected
    text = io.StringIO()
    writer = csv.DictWriter(text, FIELDS)
    writer.writeheader()
    writer.writerows(ticks)
    path = save(text.getvalue())
    assert records(TickReader(path)) == expected
    assert records(frame_batches(read_ticks(path))) == expected
    for suffix in ("csv", "jsonl", "parquet"):
        write_ticks(TickReader(path), tmp_path / f"again.{suffix}")
        assert records(TickReader(tmp_path / f"again.{suffix}")) == expected


def test_typed_columns_agree_with_single_values():
    table = pd.DataFrame(
        {
            "ts": [1723161256.3, 1723161256.000001],
            "price": [Decimal("61800.30"), Decimal("0.1")],
            "size": np.array([0.1, -np.nan], np.float32),
            "side": [1, -1],
            "bid": pd.array([5, None], "Int64"),
            "id": [12.0, np.nan],
        }
    )
    expected = b"".join(
        pack_tick(0, *(row.get(field) for field in ("ts", *FIELDS[2:]))) for row in table.to_dict("records")
    )
    assert next(frame_batches(table)).rows.tobytes() == expected
    assert np.frombuffer(expected, TICK)["ts"].tolist() == [1723161256_300000000, 1723161256_000001000]


def packed_time(ts, zone=UTC):
    return int(np.frombuffer(pack_tick(0, ts, 5.0, *[None] * 7, zone), TICK)["ts"][0])


def test_every_kind_of_time_for_one_tick():
    day = 1704153600 * 10**9
    for ts in (
        date(2024, 1, 2),
        datetime(2024, 1, 2),
        np.datetime64("2024-01-02"),
        np.int64(day),
        np.float64(day / 1e9),
        " 2024-01-02t00:00z ",
    ):
        assert packed_time(ts) == day
    assert (
        packed_time(pd.Timestamp(day + 1, tz="Asia/Tokyo"))
        == packed_time(np.datetime64(day + 1, "ns"))
        == day + 1
    )
    assert packed_time("2024-01-02 09:00", ZoneInfo("Asia/Tokyo")) == day
    for ts in (None, pd.NaT, np.datetime64("NaT"), float("nan"), float("inf"), datetime(1, 1, 1), b"1"):
        with pytest.raises(InputError, match="ts "):
            packed_time(ts)


def test_timer_rows_are_not_written(tmp_path):
    rows = np.frombuffer(bytearray(pack_tick(0, 1, 5.0, *[None] * 7) * 2), TICK)
    rows["kind"][1] = 1
    write_ticks([TickBatch(["A"], rows)], tmp_path / "out.csv")
    assert len(read_ticks(tmp_path / "out.csv")) == 1
