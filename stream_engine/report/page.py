"""Puts an engine's scorecards and its history into one HTML file that needs no network."""

import itertools
from collections import Counter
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
from stream_engine.report.ranking import Lane, ranked_lanes
from stream_engine.report.timelines import Timelines, period

# Of the bytes that Plotly leaves, the table and the details may take these shares. Timelines get the rest.
MOST_BYTES, TABLE_SHARE, DETAILS_SHARE = 9_900_000, 0.15, 0.6
MOST_RECEPTORS, MOST_LEADS = 8, 30
LONGEST_NAME, LONGEST_LINE = 80, 500


class Details:
    """All that the page shows of a lane but its timelines."""

    def __init__(self, engine: Engine, history: History, lanes: list[Lane], macros: Any) -> None:
        self._engine, self._history, self._lanes, self._macros = engine, history, len(lanes), macros
        self._members = {member for basket in engine.config.baskets for member in basket}
        self._periods = list(map(period, history.pools["prices"].by_series()))
        in_order = sorted(lanes, key=lambda lane: (lane.rank, lane.horizon))
        self.by_symbol = [list(own) for _, own in itertools.groupby(in_order, lambda lane: lane.rank)]

    def parts(self, lane: Lane) -> dict[str, Markup]:
        """By the id of the element that each one fills."""
        engine, macros = self._engine, self._macros
        notes = [*lane.card["notes"], words.extent(lane, self._period(lane))]
        strongest = engine.models["receptors"].explain(lane.slot, lane.horizon)["strongest"]
        return {
            "card": macros.card(lane, self.by_symbol[lane.rank], self._lanes > 1, notes),
            "drivers": macros.drivers(charts.pushes(engine, lane), lane.symbol in self._members),
            "receptors": macros.receptors(strongest[:MOST_RECEPTORS]),
        }

    def of(self, lane: Lane) -> dict[str, Any]:
        engine, history, times = self._engine, self._history, self._period(lane)
        samples = history.samples.of(engine, lane.slot, lane.horizon, times[1]) if times else []
        return {"parts": self.parts(lane), **charts.of(engine, history, lane, samples, self._lanes)}

    def _period(self, lane: Lane) -> tuple[int, int] | None:
        return self._periods[self._history.symbols[lane.symbol]]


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
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_bytes()
    room, lanes = MOST_BYTES - len(plotly), ranked_lanes(engine, history, cards)
    details = Details(engine, history, lanes, macros)
    rows = list(_as_many_as_fit((macros.row(lane, True) for lane in lanes), TABLE_SHARE * room))
    listed = details.by_symbol[: len({lane.rank for lane in lanes[: len(rows)]})]
    packed = pack((list(map(details.of, own)) for own in listed), DETAILS_SHARE * room, level=6)
    page = templates.get_template("page.html").render(
        title=_shortened(title, LONGEST_LINE),
        config=engine.config,
        counts=words.counted(counts),
        cautions=[_shortened(line, LONGEST_LINE) for line in cautions],
        lanes=lanes,
        verdicts=Counter(lane.card["verdict"] for lane in lanes),
        symbols=len(cards),
        drawn=packed.lines,
        rows=[
            row if lane.rank < packed.lines else macros.row(lane, False)
            for row, lane in zip(rows, lanes, strict=False)
        ],
        parts=details.parts(lanes[0]) if lanes else {},
        leads=[lead for lead in engine.leads() if lead["sure"]],
        details=packed.text,
    )
    scripts = templates.get_template("scripts.html").render
    room -= len(page.encode()) + len(scripts(timelines="", plotly="").encode())
    timelines = _timelines(history, listed[: packed.lines], room)
    return page.encode() + scripts(timelines=timelines, plotly=Markup(plotly.decode())).encode()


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
    templates.globals |= {"VERDICTS": VERDICTS, "MOST_LEADS": MOST_LEADS, "words": words, "charts": charts}
    templates.filters |= {"name": lambda text: _shortened(text, LONGEST_NAME), "commas": "{:,}".format}
    return templates


def _shortened(text: str, longest: int) -> str:
    """Names often differ only at their ends, so it is the middle that goes."""
    text = wording.printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"
