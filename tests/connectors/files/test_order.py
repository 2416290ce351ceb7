import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_connectors.files import merging
from stream_connectors.files.frames import frame_batches
from stream_connectors.files.ordering import OutOfOrder, oldest_first
from stream_connectors.files.reader import TickReader
from stream_connectors.files.tally import Tally
from stream_connectors.ticks import TickBatch, blank_ticks


def listed(batches):
    return [
        (symbols[index], ts, price)
        for symbols, rows, *_ in batches
        for index, ts, price in rows[["symbol", "ts", "price"]].tolist()
    ]


def stream(symbol, times, size):
    rows = blank_ticks(len(times))
    rows["ts"], rows["price"] = times, np.arange(len(times))
    return (TickBatch([symbol], rows[start : start + size].copy()) for start in range(0, len(rows), size))


@given(st.lists(st.lists(st.integers(0, 9), max_size=20), min_size=2, max_size=4), st.integers(1, 7))
def test_merging_is_a_stable_sort_that_keeps_late_ticks_in_place(files, size):
    keyed = [
        (max(times[: row + 1]), (str(file), ts, row))
        for file, times in enumerate(files)
        for row, ts in enumerate(times)
    ]
    streams = [stream(str(file), times, size) for file, times in enumerate(files)]
    assert listed(merging.merged(streams)) == [tick for _, tick in sorted(keyed, key=lambda pair: pair[0])]


def test_files_of_any_kind_merge_by_time_and_progress_runs_to_one(save, small_blocks, monkeypatch):
    monkeypatch.setattr(merging, "BATCH_ROWS", 1000)
    one = save("ts,price\n" + "".join(f"{ts},1\n" for ts in range(0, 6000, 2)), "A.csv")
    other = save("".join(f'{{"ts":{ts},"price":2}}\n' for ts in range(5999, 0, -2)), "B.jsonl")
    reader = TickReader([one, other])
    batches, progress = zip(*((batch, reader.progress) for batch in reader), strict=True)
    assert listed(batches) == [("AB"[ts % 2], ts * 10**9, 1 + ts % 2) for ts in range(6000)]
    assert list(progress) == sorted(progress)
    assert progress[0] < 0.5 and reader.progress == 1


def test_a_long_file_is_turned_round_with_its_equal_times(read, small_blocks, monkeypatch):
    monkeypatch.setattr(merging, "BATCH_ROWS", 100)
    ticks = read(
        "ts,symbol,price\n" + "".join(f"{row // 3},S{row % 7},{row}\n" for row in range(3000, 0, -1))
    )
    assert ticks.price.tolist() == list(range(1, 3001))
    assert ticks.symbol.tolist() == [f"S{row % 7}" for row in range(1, 3001)]


def test_newest_first_shows_even_after_a_long_run_of_equal_times(read, small_blocks):
    ticks = read("ts,price\n" + "".join(f"{row // 1000},{row}\n" for row in range(4999, 0, -1)))
    assert ticks.price.tolist() == list(range(1, 5000))


def test_late_ticks_and_independent_clocks_keep_their_order(read):
    assert read("ts,price\n5,1\n4,2\n6,3\n3,4\n7,5\n").price.tolist() == [1, 2, 3, 4, 5]
    assert read("ts,symbol,price\n9,A,1\n8,B,2\n7,C,3\n6,D,4\n").price.tolist() == [1, 2, 3, 4]


def test_blocks_of_symbols_are_interleaved_on_request():
    blocks = pd.DataFrame({"ts": [1, 3, 5, 2, 3, 4], "symbol": list("AAABBB"), "price": range(1, 7)})
    assert [price for *_, price in listed(frame_batches(blocks))] == [1, 2, 3, 4, 5, 6]
    assert [price for *_, price in listed(frame_batches(blocks, interleave=True))] == [1, 4, 2, 5, 6, 3]
    mixed = blocks.assign(symbol=list("AABBBA"))
    assert [price for *_, price in listed(frame_batches(mixed, interleave=True))] == [1, 4, 2, 5, 6, 3]


def test_a_recorded_message_without_a_time_takes_its_neighbours(save):
    ticks = read_ticks(save('4.5\n{"ts":7,"price":5}\n{"price":6}\n{"ts":9,"price":7}\n', "A.jsonl"))
    assert (ticks.ts.astype("int64") // 10**9).tolist() == [7, 7, 7, 9]


@pytest.mark.parametrize("step", [1, -1])
def test_memory_does_not_grow_with_the_file(save, monkeypatch, step):
    monkeypatch.setattr("stream_connectors.files.reader._BLOCK_BYTES", 2**17)
    monkeypatch.setattr("stream_connectors.files.threads._THREADS", 2)
    monkeypatch.setattr(merging, "BATCH_ROWS", 8192)
    path = save("ts,price\n" + "".join(f"{1700000000 + step * row},5\n" for row in range(400_000)))
    tracemalloc.start()
    try:
        size = sum(batch.rows.nbytes for batch in TickReader(path))
        assert tracemalloc.get_traced_memory()[1] < size / 3
    finally:
        tracemalloc.stop()


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(13, 30)), min_size=1, max_size=4),
    st.integers(1, 12).map(lambda size: 32 * size),
)
def test_overlapping_stretches_come_out_once_each_with_their_equal_rows(monkeypatch, stretches, size):
    monkeypatch.setattr(merging, "BATCH_ROWS", size)
    spans = [range(100, 130), *(range(2 * start, 2 * (start + length)) for start, length in stretches)]
    table = pd.DataFrame({"ts": [ts for span in spans for ts in span for _ in range(2)], "price": 5})
    assert [ts // 10**9 for _, ts, _ in listed(frame_batches(table))] == sorted([*set().union(*spans)] * 2)


def test_disorder_far_down_stops_a_stream_and_starts_a_job_again(save, small_blocks):
    reader = TickReader(save("ts,price\n" + "".join(f"{ts},5\n" for ts in [*range(50, 3000), *range(50)])))
    with pytest.raises(InputError, match="out of order"):
        list(reader)
    assert [ts // 10**9 for _, ts, _ in reader.in_order(lambda: listed(reader))] == list(range(3000))


def test_trades_and_quotes_of_one_symbol_may_be_in_two_files(save):
    paths = [
        save(f"ts,{it}\n" + "".join(f"{ts},5\n" for ts in range(9)), f"{it}.csv") for it in ("price", "bid")
    ]
    assert len(read_ticks(paths, symbol="A")) == 18


def test_files_without_times_follow_one_another_whole(save):
    paths = [save("price\n5\n6\n", name) for name in ("a.csv", "b.csv")]
    assert read_ticks(paths, symbol="A").price.tolist() == [5, 6, 5, 6]


def test_a_symbol_that_ticked_early_in_a_batch_is_still_known_to_go_back():
    def batch(symbols, seconds):
        rows = blank_ticks(len(symbols))
        rows["symbol"], rows["ts"], rows["price"] = symbols, np.array(seconds) * 10**9, 1
        return TickBatch(["A", "B"], rows)

    batches = [batch([0] * 100 + [1] * 2000, range(2100)), batch([0] * 30, range(30))]
    with pytest.raises(OutOfOrder):
        list(oldest_first(iter(batches), Tally("t"), candle_time=None, interleave=False, look_first=False))
