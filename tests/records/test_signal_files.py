import csv
import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from stream_connectors.errors import InputError
from stream_engine.records.signal_files import signal_file
from stream_engine.records.signals import SIGNAL, Signal, SignalBatch

SUFFIXES = [".csv", ".jsonl", ".parquet"]
SYMBOLS = ["=1+1", "<script>", 'a,"b"\nc', "Газпром", "@SUM(A1)", "-2"]
FIELDS = list(Signal.__struct_fields__)


def made_up(count):
    random = np.random.default_rng(0)
    rows = np.zeros(count, SIGNAL)
    rows["slot"], rows["seq"] = np.arange(count) % len(SYMBOLS), np.arange(count) + 1
    rows["ts"] = random.integers(-(10**17), 18 * 10**17, count) // 1000 * 1000 + random.integers(
        2, size=count
    )
    rows["expires"] = rows["ts"] + 10**9
    rows["price"] = 10 ** random.uniform(-300, 300, count)
    for name in "p_up", "p_move", "expected_bps", "p_receptors", "p_network", "p_neighbours":
        rows[name] = random.random(count)
    rows["p_receptors"][::3] = np.nan
    rows["direction"], rows["reason"] = random.integers(-1, 2, count), random.integers(5, size=count)
    return SignalBatch(SYMBOLS, [7], rows)


def write_in_pieces(path, signals, pieces):
    with signal_file(path, [7]) as write:
        for rows in np.array_split(signals.rows, pieces):
            write(signals._replace(rows=rows))
    return path


def test_json_lines_hold_what_is_published(tmp_path):
    signals = made_up(500)
    lines = write_in_pieces(tmp_path / "a.jsonl", signals, [0, 1, 90]).read_bytes().splitlines()
    assert list(map(json.loads, lines)) == msgspec.to_builtins(signals.signals())


def test_csv_reads_back_exactly_and_starts_no_formula(tmp_path):
    signals = made_up(500)
    with write_in_pieces(tmp_path / "a.CSV", signals, [0, 1, 90]).open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == FIELDS
    assert [row[0] for row in rows[:6]] == ["'=1+1", *SYMBOLS[1:4], "'@SUM(A1)", "'-2"]
    for row, signal in zip(rows, signals.signals(), strict=True):
        wanted = msgspec.structs.astuple(signal)[1:]
        assert (
            tuple(type(value)(text) if text else None for text, value in zip(row[1:], wanted, strict=True))
            == wanted
        )


def test_parquet_gathers_small_batches_into_large_row_groups(tmp_path):
    signals = made_up(70_000)
    path = write_in_pieces(tmp_path / "a.parquet", signals, 70)
    pd.testing.assert_frame_equal(pd.read_parquet(path), signals.table().to_pandas(), check_exact=True)
    assert parquet.read_table(path)["p_receptors"].null_count == len(signals.rows[::3])
    assert parquet.read_metadata(path).num_row_groups == 2


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_no_signals_still_give_the_columns(tmp_path, suffix, read):
    assert list(read(write_in_pieces(tmp_path / f"a{suffix}", made_up(0), 1))) == FIELDS


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_interrupted_writer_leaves_the_old_file_and_no_draft(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), signal_file(path, [7]) as write:
        write(made_up(10))
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_in_pieces(link, made_up(3), 1)
    assert link.is_symlink()
    assert (len(pd.read_csv(real)), real.stat().st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xlsx", ".parquet"), ("missing/a.csv", "no folder"), ("folder.csv", "Is a directory")],
)
def test_a_bad_name_is_refused_before_anything_is_written(tmp_path, name, cause):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=cause):
        signal_file(tmp_path / name, [7]).__enter__()
