"""`report --state`, on the folder of an engine that is still running."""

import shutil

import pytest

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import Publication
from stream_engine import Config
from tests.report.markets import quotes
from tests.report.pages import Replayed, stored, words_of
from tests.service.conftest import start, state  # noqa: F401
from tests.service.driving import deliveries, learn
from tests.service.store.folders import command
from tests.service.store.test_released import KEPT_FOLDERS

# ruff: noqa: F811 (the service's fixtures are used here)


def messages(ticks, first_id=1):
    parts = (ticks[start : start + 100].to_json(orient="records") for start in range(0, len(ticks), 100))
    return deliveries([Publication("ticks/any", text.encode()) for text in parts], first_id)


def report(state):
    command("report", "--state", state, "--out", state.parent / "live.html")
    return (state.parent / "live.html").read_text(encoding="utf-8")


def test_the_live_report_is_that_of_a_replay(start, state):
    ticks, core = quotes(3000, ["A", "B"]), start(Config(horizon=("500ms", "1s")))
    learn(core, messages(ticks[:2000]))
    core.begin_checkpoint()()
    learn(core, messages(ticks[2000:], 100))
    live, replayed = report(state), Replayed(ticks, horizon=["500ms", "1s"]).page("Live record in state")
    assert words_of(live) == words_of(replayed)
    assert stored(live, "timelines") == stored(replayed, "timelines")
    assert stored(live, "timelines")[0]["horizons"][0]["trades"]["total"] > 10


def test_symbols_and_horizons_that_move_keep_their_own_past(start, state):
    ticks = quotes(300, ["A", "B", "C"])
    a, b, c = (ticks[ticks["symbol"] == name] for name in "ABC")
    core = start(Config(horizon=(1, 5), max_symbols=2))
    learn(core, messages(a[:10]) + messages(b[:200], 10))
    core = start(Config(horizon=(5, 7), max_symbols=2))
    learn(core, messages(c, 20))
    learn(core, messages(b[200:], 30))
    html = report(state)
    assert "put away are left out: 1" in words_of(html)
    prices = sorted(each["price"]["value"] for each in stored(html, "timelines"))
    mids = sorted(((own["bid"] + own["ask"]) / 2).round(5).tolist() for own in (b, c))
    assert [set(each) for each in prices] == [set(each) for each in mids]


def test_an_engine_that_has_had_no_tick_has_a_page_that_says_so(start, state):
    start()
    assert "No tick has made a step" in words_of(report(state))


def test_a_folder_of_the_first_release_has_a_report(state):
    shutil.unpack_archive(KEPT_FOLDERS[0], state.parent)
    html = report(state)
    assert "An earlier version made this record" in words_of(html)
    assert len(stored(html, "timelines")[0]["price"]["ms"]) > 10


def test_a_wrong_name_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match="holds no record"):
        report(tmp_path / "typo")
    with pytest.raises(InputError, match=r"in \.html"):
        command("report", "--state", tmp_path, "--out", tmp_path / "journal.sqlite")
    assert not list(tmp_path.iterdir())
