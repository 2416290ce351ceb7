"""Puts an engine's scorecards and its history into one HTML file that needs no network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from stream_engine.engine.core import Engine
from stream_engine.evaluation import wording
from stream_engine.evaluation.card import VERDICTS, Card
from stream_engine.report import charts, words
from stream_engine.report.history import History
from stream_engine.report.packing import pack
from stream_engine.report.ranking import Lane, merit, ranked_lanes
from stream_engine.report.timelines import Timelines, period

# Of the bytes that Plotly leaves, the table and the details may take these shares. Timelines get the rest.
MOST_BYTES, TABLE_SHARE, DETAILS_SHARE = 9_900_000, 0.15, 0.6
MOST_RECEPTORS, MOST_LEADS, LONGEST_NAME, LONGEST_LINE = 8, 30, 80, 500


def render_report(
    engine: Engine,
    history: History,
    cards: Mapping[str, Card],
    title: str,
    counts: Mapping[str, int],
    cautions: Sequence[str],
) -> bytes:
    """Symbols are listed best first, and drawn for as long as there is room."""
    templates = _templates()
    macros: Any = templates.get_template("parts.html").module
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    room = MOST_BYTES - len(plotly.encode())
    symbols = ranked_lanes(engine, history, cards)
    lanes = sorted((lane for own in symbols for lane in own), key=lambda lane: merit(lane.card))
    members = {member for basket in engine.config.baskets for member in basket}
    prices = history.pools["prices"].by_series()

    def detail(lane: Lane) -> dict[str, Any]:
        own = symbols[lane.rank]
        times = period(prices[history.symbols[lane.symbol]])
        strongest = engine.models["receptors"].explain(lane.slot, lane.horizon)["strongest"]
        parts = {
            "card": macros.card(lane, own, len(lanes) > 1, [*lane.card["notes"], words.extent(lane, times)]),
            "drivers": macros.drivers(charts.pushes(engine, lane), lane.symbol in members),
            "receptors": macros.receptors(strongest[:MOST_RECEPTORS]),
        }
        samples = history.samples.of(engine, lane.slot, lane.horizon, times[1]) if times else []
        return {"parts": {name: str.__str__(html) for name, html in parts.items()}} | charts.of(
            engine, history, lane, samples, len(lanes)
        )

    details = pack((list(map(detail, own)) for own in symbols), DETAILS_SHARE * room, level=6)
    rows = (macros.row(lane, lane.rank < details.lines) for lane in _drawn_first(lanes, details.lines))
    values = {
        "title": _shortened(title, LONGEST_LINE),
        "settings": words.settings(engine.config),
        "counts": words.counted(counts),
        "cautions": [_shortened(line, LONGEST_LINE) for line in cautions],
        "horizons": engine.horizons,
        "symbols": len(symbols),
        "lanes": len(lanes),
        "drawn": details.lines,
        "verdicts": {name: sum(lane.card["verdict"] == name for lane in lanes) for name in VERDICTS},
        "estimated": any(words.is_estimated(lane.card) for lane in lanes),
        "has_baskets": bool(members),
        "leads": [lead for lead in engine.leads() if lead["sure"]],
        "most_leads": MOST_LEADS,
        "unproven": any(words.is_unproven(lane.card, lane.card["net_bps"]) for lane in lanes),
        "best": lanes[0] if lanes else None,
        "parts": {name: Markup(html) for name, html in detail(lanes[0])["parts"].items()} if lanes else {},
        "rows": list(_as_many_as_fit(rows, TABLE_SHARE * room)),
    }
    render = templates.get_template("page.html").render
    room -= len(render(values, details="", timelines="", plotly="").encode()) + len(details.text)
    timelines = _timelines(history, symbols[: details.lines], room)
    return render(values, details=details.text, timelines=timelines, plotly=Markup(plotly)).encode()


def _drawn_first(lanes: list[Lane], drawn: int) -> list[Lane]:
    return sorted(lanes, key=lambda lane: lane.rank >= drawn)


def _timelines(history: History, symbols: list[list[Lane]], room: int) -> Markup:
    """Thins the history until it fits."""
    wanted = [(history.symbols[own[0].symbol], [lane.number for lane in own]) for own in symbols]
    history.keep_only(wanted)
    while True:
        timelines = Timelines(history)
        text = pack(timelines.of(*numbers) for numbers in wanted).text
        if len(text) <= room or not history.shrink(0.95 * room / len(text)):
            return text


def _as_many_as_fit(rows: Iterable[Markup], room: float) -> Iterator[Markup]:
    for row in rows:
        room -= len(row.encode())
        if room < 0:
            return
        yield row


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stream_engine.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"VERDICTS": VERDICTS, "words": words, "charts": charts}
    templates.filters["name"] = lambda text: _shortened(text, LONGEST_NAME)
    return templates


def _shortened(text: str, longest: int) -> str:
    """Names often differ only at their ends, so it is the middle that goes."""
    text = wording.printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"
