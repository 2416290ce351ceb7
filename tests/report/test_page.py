import re

import numpy as np
import pandas as pd
import pytest

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.report import charts, history, page, words
from tests.replay.test_replay import replay, saved
from tests.report.markets import START, quotes
from tests.report.pages import Replayed, stored, words_of

SETTINGS = {"horizon": ["500ms", "2s"], "cost_bps": 0.25}


@pytest.fixture(scope="module")
def replayed():
    return Replayed(quotes(20_000), **SETTINGS)


@pytest.fixture(scope="module")
def html(replayed):
    return replayed.page()


@pytest.mark.parametrize("place", [0, 1])
def test_the_charts_of_each_horizon_agree_with_its_card(replayed, html, place):
    card = replayed.engine.card("A", SETTINGS["horizon"][place])
    detail, lines = stored(html, "details")[0][place], stored(html, "timelines")[0]["horizons"][place]
    assert len(lines["trades"]["net"]) == card["round_trips"] > 50
    assert lines["equity"]["value"][-1] == pytest.approx(card["total_bps"], rel=1e-4)
    assert -min(lines["drawdown"]["value"]) == pytest.approx(card["max_drawdown_bps"], rel=1e-4)
    assert sum(lines["calls"]["ups"]) + sum(lines["calls"]["downs"]) == card["calls"]
    assert detail["skill"]["lines"]["engine"][-1] == pytest.approx(card["recent"]["skill"], abs=1e-4)
    assert detail["cost"]["gross"] - detail["cost"]["stated"] == pytest.approx(card["net_bps"])
    assert detail["models"]["shares"]["network"][-1] == pytest.approx(card["shares"]["network"], abs=0.01)
    assert np.diff(np.cumsum(detail["models"]["ms"])).max() < 1_000_000 / 10
    forecast = np.abs(replayed.signals["expected_bps"][place::2]).mean()
    assert f"The forecast move averages {words.bps(forecast)} bps" in detail["parts"]["card"]


def test_net_at_another_latency_is_that_of_a_replay_at_it(html):
    bars = stored(html, "details")[0][0]["latency"]
    nets = dict(zip(bars["label"], bars["net"], strict=True))
    for latency in "50ms", "5s":
        engine = Engine(latency=latency, **SETTINGS)
        engine.replay(quotes(20_000))
        assert nets[latency] == pytest.approx(engine.card("A")["net_bps"], abs=1e-4)
    assert nets["50ms"] > 0 > nets["5s"]


def test_reliability_and_accuracy_agree_with_the_forecasts():
    random = np.random.default_rng(0)
    p_up = random.uniform(size=20_000)
    rose = random.uniform(size=20_000) < p_up
    bins = np.column_stack([np.bincount((p_up * 200).astype(int), each) for each in (None, p_up, rose)])
    points = charts.reliability_points(bins, 30)
    assert points["rose"][3] == pytest.approx(rose[(p_up >= 0.15) & (p_up < 0.2)].mean(), abs=1e-4)
    curve = charts.accuracy_against_coverage(bins, 30, 20)
    assert 10 < len(curve["coverage"]) <= 20
    for coverage, accuracy, confidence in zip(*curve.values(), strict=True):
        kept = np.maximum(p_up, 1 - p_up) >= confidence
        assert (coverage, accuracy) == pytest.approx(
            (kept.mean(), (rose == (p_up > 0.5))[kept].mean()), abs=1e-4
        )


def test_a_rising_shape_is_drawn_rising():
    assert charts.outline([[2.0, 1.0], [0.0, 3.0]]) == "0,56 30,0 120,0"


def test_the_page_names_who_leads_and_what_pushed():
    html = Replayed(quotes(6000, ["<A>", "B"]), horizon=2, basket=["<A>", "B"]).page()
    assert re.findall(r"(\S+) leads (\S+) [\d.]+", words_of(html))[0] == ("&lt;A&gt;", "B")
    (follower,) = (
        own[0]["parts"] for own in stored(html, "details") if ">B</bdi> at" in own[0]["parts"]["card"]
    )
    inputs, symbols = (
        re.findall(r"<bdi>(.*?)</bdi>.*?<b>(.*?)%", it) for it in follower["drivers"].split("</figure>")[:2]
    )
    assert sum(float(share) for _, share in inputs) == pytest.approx(100, abs=0.5)
    assert symbols == [("&lt;A&gt;", dict(inputs)["single other symbols"])]


@pytest.mark.parametrize(
    ("verdict", "net", "heading"),
    [
        ("no edge", None, "no edge has been shown"),
        ("predictable but not after costs", 0.3, "predictable, but a gain after costs is not proven"),
        ("predictable but not after costs", -0.3, "predictable but not after costs"),
    ],
)
def test_a_heading_does_not_contradict_a_figure_above_zero(verdict, net, heading):
    assert words.heading({"verdict": verdict, "skill": 0.02, "net_bps": net}) == heading


def test_the_cautions_of_the_terminal_reach_the_page(tmp_path):
    ticks = pd.DataFrame({"ts": START + np.arange(100), "price": 100.0 + np.arange(100)})
    bad = pd.DataFrame({"ts": ["<i>"], "price": [1]})
    file = saved(pd.concat([ticks[:50], bad, ticks[40:41], ticks[50:]]), tmp_path / "ticks.csv")
    replay(file, "--report", tmp_path / "r.html", "--basket", "ticks,ABSENT")
    said = words_of((tmp_path / "r.html").read_text())
    assert "Bad rows skipped: 1; ticks dropped as repeats: 1." in said
    assert "line 52: ts &#39;&lt;i&gt;&#39;" in said
    assert "No tick is of &#39;ABSENT&#39;" in said


def test_after_a_stored_state_the_earnings_cover_the_whole_record():
    ticks, engine = quotes(20_000), Engine(**SETTINGS)
    engine.replay(ticks[:15_000])
    html = Replayed(ticks[15_000:], engine).page()
    assert "the whole record of 20,000 steps" in words_of(html)
    assert "the last 5,000 steps" in words_of(html)
    total = stored(html, "details")[0][0]["equity"]["value"][-1]
    assert total == pytest.approx(engine.card("A")["total_bps"], rel=1e-4)


def test_a_wrong_date_does_not_stretch_the_clock_axis():
    ticks = quotes(500).reset_index(drop=True)
    ticks.loc[200, "ts"] += 10**8
    replayed = Replayed(ticks[:201])
    for batch in frame_batches(ticks[201:], None, "UTC"):
        replayed.history.process(replayed.engine, batch)
    assert np.cumsum(stored(replayed.page(), "timelines")[0]["price"]["ms"]).max() < 1000 * (START + 100)


def test_a_replay_with_no_step_says_so():
    assert "No step was made." in words_of(Replayed(quotes(3), bar="50t").page())


def test_two_hundred_symbols_all_open():
    names = [f"S{number}" for number in range(200)]
    html = Replayed(quotes(300, names), horizon=[1, 5, 10]).page()
    assert html.count('<td><a href="#') == 600
    assert len(stored(html, "details")) == len(stored(html, "timelines")) == 200
    assert "left-out" not in html


def test_what_does_not_fit_is_thinned_or_left_out_and_the_page_says_so(html, monkeypatch):
    plotly = len(html[html.index("<script>") :].encode())
    monkeypatch.setattr(page, "MOST_BYTES", plotly + 70_000)
    monkeypatch.setattr(history, "MOST_TRADES", 100)
    names = [f"S{number}" for number in range(40)]
    replayed = Replayed(pd.concat([quotes(20_000), quotes(100, names)]), **SETTINGS)
    small = replayed.page()
    assert len(small.encode()) <= page.MOST_BYTES
    timelines, rows = stored(small, "timelines"), small.count("<tr><td>")
    assert f"the best {rows} of 82 rows. It has charts for the best {len(timelines)} of 41" in words_of(small)
    trades, own = timelines[0]["horizons"][0]["trades"], replayed.trades[replayed.trades["horizon"] == 0]
    assert (trades["total"], timelines[0]["price"]["every"] > 2) == (len(own), True)
    assert trades["net"] == pytest.approx(own["net_bps"][:: trades["every"]].tolist(), rel=0.01)
