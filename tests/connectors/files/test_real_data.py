import csv
import gzip
import json
import runpy
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_connectors.files.frames import frame_batches
from stream_connectors.files.reader import TickReader
from stream_connectors.messages.payloads import PayloadDecoder
from stream_engine import Engine
from stream_engine.cli import app


def listed_files(data):
    with (data / "formats" / "expected.tsv").open() as listing:
        return list(csv.DictReader(listing, delimiter="\t"))


def test_every_vendor_file_gives_its_known_ticks(data):
    listed = listed_files(data)
    assert len(listed) == 21
    for known in listed:
        columns = known["options"].removeprefix("--columns ") or None
        ticks = read_ticks(data / "formats" / known["file"], columns=columns)
        mean = ticks.price.fillna((ticks.bid + ticks.ask) / 2).mean()
        assert (len(ticks), ticks.attrs["skipped"]) == (int(known["ticks"]), 0), known["file"]
        assert ticks.ts.min() == pd.Timestamp(known["earliest"]), known["file"]
        assert ticks.ts.max() == pd.Timestamp(known["latest"]), known["file"]
        assert mean == pytest.approx(float(known["mean_price"]), rel=1e-8), known["file"]


def test_files_without_a_header_are_refused_with_the_option_that_reads_them(data):
    for known in listed_files(data):
        if known["options"] and not known["file"].startswith("binance"):
            with pytest.raises(InputError, match=r"(?s)no header.*First row: \d.*--columns"):
                read_ticks(data / "formats" / known["file"])


def test_a_vendor_file_loaded_by_pandas_gives_the_same_ticks(data):
    for known in listed_files(data):
        path = data / "formats" / known["file"]
        if known["options"] or path.suffix not in (".csv", ".txt"):
            continue
        options = {"sep": ";" if "semicolon" in path.name else "\t" if "_tab" in path.name else ","}
        if "multirow" in path.name:
            options |= {"header": [0, 1], "index_col": 0}
        (loaded,) = frame_batches(pd.read_csv(path, **options))
        (direct,) = frame_batches(read_ticks(path))
        assert loaded.rows.tobytes() == direct.rows.tobytes(), path.name


# OKX's capture also holds 6 and 9 acknowledgements of subscriptions to its trade and ticker channels.
@pytest.mark.parametrize(
    ("feed", "trades", "quotes"),
    [("binance_futures", 91, 613), ("binance_spot", 397, 1530), ("coinbase", 15, 25), ("okx", 74, 28)],
)
def test_a_capture_gives_the_same_ticks_live_and_from_its_file(data, feed, trades, quotes):
    path = data / "feeds" / f"{feed}.jsonl"
    recorded = read_ticks(path)
    assert (recorded.price.count(), recorded.bid.count(), len(recorded)) == (trades, quotes, trades + quotes)

    decoder, now, lines = PayloadDecoder(), time.time_ns(), path.read_bytes().splitlines()
    assert not [fault for line in lines for fault in decoder.add("ticks/bridge", line, now)]
    assert decoder.ignored == recorded.attrs["ignored"] == len(lines) - len(recorded)
    live, (batch,) = decoder.take(), frame_batches(recorded)
    live.rows["ts"] = np.where(live.rows["ts"] == now, batch.rows["ts"], live.rows["ts"])
    assert (live.symbols, live.rows.tobytes()) == (batch.symbols, batch.rows.tobytes())


def test_coinbase_tickers_confirm_the_taker_side_of_its_matches(data):
    path = data / "feeds" / "coinbase.jsonl"
    messages = map(json.loads, path.read_text().splitlines())
    takers = {message["trade_id"]: message["side"] for message in messages if message["type"] == "ticker"}
    trades = read_ticks(path).dropna(subset="price")
    assert trades.side.tolist() == [takers[id] for id in trades.id]


def test_binance_buyers_lift_the_price(data):
    trades = read_ticks(data / "feeds" / "binance_spot.jsonl").dropna(subset="price")
    moves = trades.price.diff()
    assert (trades.side[moves > 0] == "buy").mean() > 0.8 > 0.2 > (trades.side[moves < 0] == "buy").mean()


def test_every_misread_is_read_right_or_refused_for_its_cause(data, monkeypatch):
    def run(arguments, **_):
        done = CliRunner().invoke(app, arguments)
        refused = isinstance(done.exception, InputError)
        return SimpleNamespace(
            returncode=2 if refused else done.exit_code, stdout=done.stdout, stderr=str(done.exception)
        )

    monkeypatch.setattr("subprocess.run", run)
    assert runpy.run_path(data / "misreads" / "check.py")["main"](data / "misreads", []) == 0


def test_ids_that_start_again_each_day_all_count(data):
    engine = Engine()
    engine.replay(read_ticks(sorted((data / "misreads" / "restarting_ids").iterdir()), symbol="K"))
    assert engine.scorecard()["K"]["steps"] == 24


def test_no_row_of_the_series_or_the_markets_is_dropped(data):
    paths = [*data.glob("series/*.csv.gz"), *data.glob("markets/*.parquet")]
    assert len(paths) == 19
    for path in paths:
        reader = TickReader(path, interleave=True)
        rows = (
            pq.read_metadata(path).num_rows
            if path.suffix == ".parquet"
            else gzip.decompress(path.read_bytes()).count(b"\n") - 1
        )
        assert sum(len(batch.rows) for batch in reader) == rows, path.name
