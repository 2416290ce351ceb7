import re
import shutil
import subprocess

import numpy as np
import pytest

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.evaluation import tallies
from stream_engine.report import charts, page
from stream_engine.report.history import CLOSE_UP, SAMPLES, SPANS, History
from tests.evaluation.steps import advance, keeper, make_steps, prices
from tests.replay.test_replay import trending_ticks
from tests.support import require

MARKUP = "</script><script>document.title='hacked'</script><img src=x>"


def history_of(ticks, **settings):
    history = History(Engine(spread_bps=0, **settings))
    rows = np.concatenate([history.process(batch).rows for batch in frame_batches(ticks, None, "UTC")])
    return history, rows


def report_of(history):
    return page.render_report(history, history.engine.scorecard(), ["<b>ticks.csv"])


def opened(html, folder, link=""):
    """The page as Chromium holds it once its scripts have run, with no host within reach."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(browser, "Chromium is not installed")
    path = folder / "report.html"
    path.write_text(html, encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *flags, *offline, f"--user-data-dir={folder / 'profile'}", path.as_uri() + link]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=100, check=True)
    assert "CONSOLE" not in done.stderr  # a script's error, or a request that the page's policy refused
    return re.sub(r"<script\b.*?</script>", "", done.stdout, flags=re.DOTALL)


@pytest.fixture(scope="module")
def trending():
    return history_of(trending_ticks(12_000, ["=1+1", MARKUP]))


def test_a_browser_draws_every_chart_and_symbols_stay_text(trending, tmp_path):
    dom = opened(report_of(trending[0]), tmp_path, "#symbol-1")
    (shown,) = re.findall(r'<section data-link="#symbol-\d+">.*?</section>', dom, re.DOTALL)
    assert "#symbol-1" in shown
    assert (
        MARKUP.replace("<", "&lt;").replace(">", "&gt;") + "</bdi>: an edge after the stated costs" in shown
    )
    figures = re.findall(r"<figure.*?</figure>", shown, re.DOTALL)
    assert [bool(re.search(r'class="js-(line|fill)" d="M', figure)) for figure in figures] == [True] * 7 + [
        False
    ]
    assert figures[-1].count("<polyline") == page.MOST_RECEPTORS
    assert ">=1+1</a>" in dom
    assert "<title>Replay of &lt;b&gt;ticks.csv</title>" in dom
    assert "<img" not in dom


def test_a_browser_copes_with_one_step_and_with_none(tmp_path):
    history, _ = history_of(trending_ticks(2, ["A", "B"])[:3], bar="2t")
    dom = opened(report_of(history), tmp_path)
    assert "A</bdi>: no edge" in dom
    assert dom.count("Too few outcomes to draw</text>") == 3


def test_spans_hold_every_extreme_and_every_call(trending):
    history, rows = trending
    rows, spans = rows[rows["slot"] == 1], history.trace.spans(1)
    starts = np.append(0, spans["seq"][:-1])
    assert SPANS / 2 <= len(spans) <= SPANS
    assert spans["price"].tolist() == rows["price"][spans["seq"] - 1].tolist()
    assert spans["low"].tolist() == np.minimum.reduceat(rows["price"], starts).tolist()
    assert spans["high"].tolist() == np.maximum.reduceat(rows["price"], starts).tolist()
    assert spans["up_calls"].tolist() == np.add.reduceat(rows["direction"] > 0, starts).tolist()
    assert spans["down_calls"].tolist() == np.add.reduceat(rows["direction"] < 0, starts).tolist()


def test_the_close_up_is_an_unbroken_stretch_with_calls(trending):
    history, rows = trending
    points = history.trace.close_up(0)
    assert np.diff(points["seq"]).tolist() == [1] * (CLOSE_UP - 1)
    assert points["direction"].tolist() == rows["direction"][rows["slot"] == 0][points["seq"] - 1].tolist()
    assert points["direction"].any()


def test_the_models_are_sampled_throughout_a_single_batch(trending):
    history, _ = trending
    samples = history.samples(0)
    assert SAMPLES / 2 <= len(samples) <= 2 * SAMPLES + 1
    assert np.diff([0, *(sample.seq for sample in samples)]).max() < 12_000 / 15
    assert samples[-1] == (12_000, history.engine.mixer.shares(0), history.engine.models["network"].size(0))


def test_chart_points_agree_with_the_forecasts():
    random = np.random.default_rng(0)
    p_up = random.uniform(size=20_000)
    rose = random.uniform(size=20_000) < p_up
    scorekeeper = keeper(horizon=1)
    card = advance(scorekeeper, make_steps(prices(np.append(0, 2 * rose - 1)), np.append(p_up, 0.5)))
    _, _, blocks, _, bins = scorekeeper.stage.tallies(0)

    assert charts.skill_over_time(blocks, 30)["lines"]["engine"][-1] == pytest.approx(card["skill"], abs=1e-5)
    points = charts.reliability_points(bins, 30)
    assert points["rose"][3] == pytest.approx(rose[(p_up >= 0.15) & (p_up < 0.2)].mean(), abs=1e-5)
    curve = charts.accuracy_against_coverage(bins, 30)
    assert len(curve["coverage"]) == tallies.BINS / 2
    for confidence, coverage, accuracy in zip(
        *map(curve.get, ["confidence", "coverage", "accuracy"]), strict=True
    ):
        kept = np.maximum(p_up, 1 - p_up) >= confidence
        assert (coverage, accuracy) == pytest.approx(
            (kept.mean(), (rose == (p_up > 0.5))[kept].mean()), abs=1e-5
        )


def test_a_rising_shape_is_drawn_rising():
    assert charts.outline([[2.0, 1.0], [0.0, 3.0]]) == "0.0,56.0 30.0,0.0 120.0,0.0"


def test_many_symbols_fit_in_ten_megabytes():
    history, _ = history_of(trending_ticks(500, [f"S{number}" for number in range(130)]))
    html = report_of(history)
    drawn = html.count("<section")
    assert 50 < drawn < 130
    assert f"draws {drawn} and lists 130 of the 130" in html
    assert len(html.encode()) + page.OVERVIEW_BYTES < 10_000_000
