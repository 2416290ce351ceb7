import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_engine.records.iso_times import iso_time


@given(st.lists(st.integers(-(2**63) + 1, 2**63 - 1)), st.sampled_from([1, 1000]))
def test_times_are_written_as_numpy_writes_them(times, unit):
    every_day = np.arange(-40_000, 60_000, 97) * 86_400 * 10**9
    times = np.r_[np.array(times, np.int64) // 1000 * unit, every_day]
    expected = [text.removesuffix("000") + "Z" for text in times.view("M8[ns]").astype(str).tolist()]
    assert list(map(iso_time, times)) == expected
