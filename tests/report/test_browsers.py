"""The page as a user meets it, opened from a file. The tests of one size share a tab, to save loading it."""

import contextlib
import functools
import re

import numpy as np
import pandas as pd
import pytest

from stream_engine.config.engine import Horizon
from tests.report.browsers import DESKTOP, PHONE, started
from tests.report.markets import quotes
from tests.report.pages import Replayed

MARKUP = "</script><img src=x onerror=alert(1)>"
SYMBOLS = ["S9", "S10", MARKUP]
CHART = "document.querySelector('#timeline .chart')"


@pytest.fixture(scope="module")
def replayed():
    ticks = pd.concat([quotes(20_000, SYMBOLS[:2]), quotes(1, [MARKUP])]).sort_values("ts", kind="stable")
    replayed = Replayed(ticks, horizon=["500ms", "10s"], basket=SYMBOLS[:2])
    history = replayed.history  # S10 is thinned, as a long series would be
    history.pools["trades"].levels[history.lanes["S10", Horizon.of("500ms")]] = 2
    history.pools["prices"].levels[history.symbols["S10"]] = 4
    return replayed


@pytest.fixture(scope="module")
def url(replayed, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(replayed.page("<b>ticks.csv"), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(started(name, tmp_path_factory.mktemp(name))))


@pytest.fixture(
    scope="module", params=["chromium-desktop", "chromium-phone", "firefox-desktop", "firefox-phone"]
)
def page(request, browsers, url):
    name, size = request.param.split("-")
    browsers(name).open(url, DESKTOP if size == "desktop" else PHONE)
    return browsers(name)


def column(page, number):
    return page.texts(f"#table td:nth-child({number})")


def choose(page, symbol):
    links = "[...document.querySelectorAll('#table a')].map(link => [link.textContent, link.hash])"
    link = min(link for name, link in page.value(links) if name == symbol)
    if page.value("document.querySelector('#table [aria-current] a').hash") != link:
        page.click(f"#table a[href='{link}']")


def ms(times):
    return pd.to_datetime(pd.Series(times), format="ISO8601").to_numpy("datetime64[ms]").astype(np.int64)


def test_every_chart_is_drawn_and_no_figure_is_out_of_sight(page):
    assert len(page.texts(".chart:has(.trace path)")) == len(page.texts(".chart")) == 9
    assert page.value("document.documentElement.scrollWidth <= innerWidth")
    cells = page.value("[...document.querySelectorAll('#table td')].map(it => it.getBoundingClientRect())")
    assert len(cells) == 6 * 11
    assert all(0 <= cell["left"] < cell["right"] <= page.value("innerWidth") for cell in cells[:11])
    assert page.box("#overview")["bottom"] >= cells[-1]["bottom"]
    assert "The forecast move averages" in page.texts("#overview p")[1]
    assert page.box("#overview p + p")["bottom"] + page.value("scrollY") < page.value("innerHeight")


def test_the_table_sorts_both_ways_and_filters(page):
    for rising in False, True:
        page.click("#table th:nth-child(4)")
        *skills, absent, _ = column(page, 4)
        numbers = [float(skill.rstrip("%")) for skill in skills]
        assert (numbers, absent) == (sorted(numbers, reverse=not rising), "–")
    page.click("#table th:nth-child(1)")
    assert column(page, 1)[::2] == [MARKUP, "S9", "S10"]
    page.click("#table th:nth-child(2)")
    assert column(page, 2) == ["500ms"] * 3 + ["10s"] * 3
    page.type("#name", "s1")
    assert (column(page, 1), page.texts("#matches")) == (["S10"] * 2, ["2 of 6 rows match."])
    page.type("#name", "\ue003" * 2)  # backspace
    assert len(column(page, 1)) == 6


def test_a_thinned_chart_says_so(page):
    choose(page, "S10")
    assert re.search(
        r"holds only 1 in 4 of the .* the high and the low of every 16 steps", page.texts(".remark")[0]
    )


def test_a_chosen_symbol_comes_into_view_stays_text_and_explains_its_empty_charts(page):
    choose(page, MARKUP)
    assert page.texts("h2") == [f"{MARKUP} at 500ms: no edge"]
    assert 0 <= page.box("h2")["top"] < page.value("innerHeight") / 2
    assert page.value("[document.title, document.images.length]") == ["<b>ticks.csv", 0]
    assert len(page.texts("[data-chart] .empty")) == 8


def test_zooming_shows_each_trade_at_its_time_and_refits_the_price(page, replayed):
    choose(page, "S9")
    trades, signals = (
        rows[(rows["slot"] == replayed.engine.slots["S9"]) & (rows["horizon"] == 0)]
        for rows in (replayed.trades, replayed.signals)
    )
    assert f"of {len(trades):,} trades in view are drawn" in page.texts(".remark")[0]
    whole = np.ptp(page.value(f"{CHART}.layout.yaxis.range"))
    page.drag("#timeline .nsewdrag", (0.5, 0.5), (0.6, 0.5), (0.7, 0.5))
    page.click("[value=in]")

    start, end = ms(page.value(f"{CHART}.layout.xaxis.range"))
    assert end - start == pytest.approx(1_000_000 * 0.2 / 3, rel=0.1)
    expected = trades[(trades["exit_ts"] // 10**6 >= start) & (trades["entry_ts"] // 10**6 <= end)]
    drawn = {each["name"]: each for each in page.value(f"{CHART}.data.filter(it => it.text || it.width)")}
    for fate, own in ("won", expected["net_bps"] > 0), ("lost", expected["net_bps"] <= 0):
        assert ms(drawn[fate]["x"]).tolist() == (expected["entry_ts"][own] // 10**6).tolist()
        assert drawn[fate]["y"] == pytest.approx(expected["entry_price"][own].tolist())
    assert len(page.texts("#timeline .scatterlayer .point")) == len(expected) > 50

    times, bars = signals["ts"] // 10**6, drawn["up"]
    for begins, share in zip(ms(bars["x"]) + bars["offset"], bars["y"], strict=True):
        assert (
            share == (signals["direction"][(times >= begins) & (times < begins + bars["width"])] > 0).mean()
        )
    low, high = page.value(f"{CHART}.layout.yaxis.range")
    prices = signals["price"][(times >= start) & (times <= end)]
    assert low < prices.min() < prices.max() < high < low + min(1.3 * np.ptp(prices), whole)

    page.click("[value=trades]")
    assert 20 <= len(page.texts("#timeline .scatterlayer .point")) <= 24
    page.click("[value=whole]")
    assert np.ptp(page.value(f"{CHART}.layout.yaxis.range")) == whole


def test_the_theme_follows_the_system_until_it_is_changed(page):
    def brightness(selector, part):
        colour = page.value(f"getComputedStyle(document.querySelector('{selector}')).{part}")
        return np.mean([int(each) for each in colour.removeprefix("rgb(").rstrip(")").split(",")])

    for dark in True, False:
        paper, ink = brightness("body", "backgroundColor"), brightness("#timeline .js-line", "stroke")
        assert (ink - paper if dark else paper - ink) > 150
        assert page.texts("#theme") == ["Light theme" if dark else "Dark theme"]
        if dark:
            page.click("#theme")


# This comes last, since the page goes on rolling after it.
def test_a_swipe_over_a_chart_is_left_to_scroll_the_page(page):
    view = page.value(f"{CHART}.layout.xaxis.range")
    page.value("(window.touches = [], addEventListener('touchstart', event => touches.push(event), true))")
    page.drag("#timeline .nsewdrag", (0.3, 0.9), (0.4, 0.5), (0.5, 0.1), pointer="touch")
    assert page.value("touches.map(event => event.defaultPrevented)") == [False]
    assert page.value(f"{CHART}.layout.xaxis.range") == view
