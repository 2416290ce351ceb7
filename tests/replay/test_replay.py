"""The `replay` command, in this process wherever that will do, which saves starting Python."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from stream_connectors.errors import InputError
from stream_engine import Engine
from stream_engine.cli import app
from stream_engine.replay.pipeline import stream
from tests.evaluation.steps import persistent, prices
from tests.support import run_command


def replay(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False).stdout


def trending_ticks(count, symbols=("A", "B", "C")):
    random = np.random.default_rng(0)
    price = np.column_stack([prices(persistent(random, count, 0.8)) for _ in symbols]).ravel().round(6)
    names = np.tile(symbols, count)
    return pd.DataFrame({"ts": 1_700_000_000 + np.arange(len(names)), "symbol": names, "price": price})


def saved(ticks, path):
    ticks.to_csv(path, index=False)
    return path


@pytest.fixture
def file(tmp_path):
    return saved(trending_ticks(300), tmp_path / "ticks.csv")


def test_the_command_gives_the_signals_and_scorecard_of_python(tmp_path):
    ticks, out = trending_ticks(50_000), tmp_path / "signals.parquet"
    done = run_command(
        "replay",
        saved(ticks, tmp_path / "ticks.csv"),
        "--out",
        out,
        "--json",
        "--horizon",
        5,
        "--spread-bps",
        0,
    )
    engine = Engine(horizon=5, spread_bps=0)
    pd.testing.assert_frame_equal(pd.read_parquet(out), engine.replay(ticks), check_exact=True)
    assert json.loads(done.stdout) == engine.scorecard()
    assert engine.scorecard()["A"]["verdict"] == "an edge after the stated costs"
    assert "Replayed 150,000 ticks" in done.stderr


def test_a_report_changes_no_signal(tmp_path):
    file = saved(trending_ticks(2_000), tmp_path / "ticks.csv")
    plain = replay(file, "--out", tmp_path / "a.csv")
    assert replay(file, "--out", tmp_path / "b.csv", "--report", tmp_path / "r.html") == plain
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


@pytest.mark.parametrize("others", [0, 30])
def test_symbols_stay_text_in_the_terminal(tmp_path, others):
    names = ["<script>", "=1+1", "[red]x[/blue]", ":smile:", "a\x1b[2Jb", *(f"S{n}" for n in range(others))]
    shown = replay(saved(trending_ticks(20, names), tmp_path / "ticks.csv"))
    assert all(name in shown for name in [*names[:4], r"a\x1b[2Jb"])
    assert "\x1b" not in shown
    assert shown.count("no edge") == len(names)
    assert "bid-ask bounce" in shown


def test_a_state_carries_on_where_the_last_replay_stopped(tmp_path, caplog):
    ticks, state, out = trending_ticks(1_000), tmp_path / "state", tmp_path / "signals.parquet"
    replay(saved(ticks[:2_000], tmp_path / "early.csv"), "--state", state)
    late = saved(ticks[2_000:], tmp_path / "late.csv")
    with pytest.raises(InputError, match="horizon"):
        replay(late, "--state", state, "--horizon", 3)
    replay(late, "--state", state, "--out", out, "--report", tmp_path / "r.html")
    unbroken = Engine().replay(ticks)[2_000:].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(out), unbroken, check_exact=True)
    caplog.set_level("INFO")
    replay(late, "--state", state, "--out", out)
    assert pd.read_parquet(out).empty
    assert f"dropped as repeats: {len(unbroken):,}" in caplog.text


def test_a_replay_that_fails_midway_changes_no_file_and_no_state(tmp_path, file):
    out, report, settings = tmp_path / "out.jsonl", tmp_path / "r.html", tmp_path / "few.toml"
    settings.write_text("max_symbols = 2")
    out.write_text("old")
    report.write_text("old")
    with pytest.raises(InputError, match="raise max_symbols"):
        replay(file, "--config", settings, "--out", out, "--report", report, "--state", tmp_path / "state")
    assert out.read_text() == report.read_text() == "old"
    assert not list(tmp_path.glob(".*"))
    assert json.loads(replay(file, "--state", tmp_path / "state", "--json"))["A"]["steps"] == 300


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_an_input_is_never_overwritten(tmp_path, file, link):
    before, out = file.read_bytes(), tmp_path / "other.csv" if link else file
    if link:
        getattr(out, link)(file)
    with pytest.raises(InputError, match="also an input"):
        replay(file, "--out", out)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--report", "notes.txt"], "html"), (["--out", "a.txt"], "parquet"), (["--horizon", "0"], "horizon")],
)
def test_a_bad_option_leaves_nothing_behind(tmp_path, file, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        replay(file, "--state", "state", *options)
    assert list(tmp_path.iterdir()) == [file]


def test_a_missing_file_gets_one_line_and_status_2(tmp_path):
    done = run_command("replay", tmp_path / "absent.csv")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "absent.csv" in done.stderr


def test_reading_waits_for_a_slow_writer():
    read, written, leads = [], [], []

    def batches():
        for number in range(30):
            read.append(number)
            yield number

    def write(result):
        threading.Event().wait(0.002)
        leads.append(len(read) - len(written))
        written.append(result)

    stream(batches(), lambda number: -number, write)
    assert written == [-number for number in read]
    assert max(leads) <= 4


def test_an_error_in_writing_stops_the_reading():
    batches = iter(range(1_000))
    with pytest.raises(ZeroDivisionError):
        stream(batches, abs, lambda number: 1 / (number - 5))
    assert next(batches) < 12


def test_a_file_given_twice_is_refused(file):
    link = file.with_name("link.csv")
    link.symlink_to(file)
    with pytest.raises(InputError, match=r"link\.csv is given twice"):
        replay(file, link)


def test_a_basket_member_with_no_tick_is_pointed_out(file, caplog):
    replay(file, "--basket", "A,B")
    assert "--basket" not in caplog.text
    replay(file, "--basket", "A,b")
    assert "No tick is of 'b'" in caplog.text


def test_a_basket_is_suggested_for_symbols_that_share_their_hours(file, tmp_path, caplog):
    apart = trending_ticks(100).sort_values("symbol", kind="stable").assign(ts=1_700_000_000 + np.arange(300))
    replay(saved(apart, tmp_path / "apart.csv"))
    replay(file, "--basket", "all")
    assert "--basket all" not in caplog.text
    replay(file)
    assert "With --basket all" in caplog.text


def test_daily_files_that_become_separate_symbols_are_pointed_out(tmp_path, caplog):
    def files(*names):
        return [saved(trending_ticks(5, ["A"])[["ts", "price"]], tmp_path / f"{name}.csv") for name in names]

    days = files("BTC-2024-01-01", "BTC-2024-01-02")
    replay(*days, "--symbol", "BTC")
    replay(*files("BTC-2024-01-01", "ETH-2024-01-01", "600000", "600001"))
    assert "--symbol" not in caplog.text
    replay(*days)
    assert "join them with --symbol" in caplog.text


def test_instruments_blended_under_one_symbol_get_a_note(tmp_path):
    ticks = trending_ticks(2_000, ["A", "B"])
    ticks.loc[ticks["symbol"] == "B", "price"] *= 3
    assert "several instruments" not in replay(saved(ticks, tmp_path / "apart.csv"))
    shown = replay(saved(ticks.drop(columns="symbol"), tmp_path / "blend.csv"), "--horizon", 1)
    assert "several instruments" in shown
    assert "e+0" not in shown
