"""Puts the scorecards and charts of a replay into one HTML file that needs no network."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from stream_engine.evaluation import wording
from stream_engine.evaluation.card import Card
from stream_engine.records.iso_times import iso_time
from stream_engine.report import charts
from stream_engine.report.history import History

# Plotly takes 5 MB of the 10 that a report may have.
SECTION_BYTES, OVERVIEW_BYTES = 3_600_000, 900_000
MOST_RECEPTORS, MOST_SOURCES, LONGEST_NAME = 8, 5, 80


def render_report(history: History, cards: Mapping[str, Card], sources: Sequence[str]) -> str:
    """Symbols are listed best first, and drawn for as long as there is room."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("stream_engine.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals |= {"wording": wording, "charts": charts}
    templates.filters |= {"name": _name, "time": lambda ns: iso_time(int(ns))[:19].replace("T", " ")}

    engine = history.engine
    slots = {symbol: slot for slot, symbol in enumerate(engine.symbols)}
    ranked = wording.ranked(cards)
    drawable = [symbol for symbol in ranked if len(history.trace.spans(slots[symbol]))]

    def section(symbol: str) -> str:
        slot = slots[symbol]
        return templates.get_template("symbol.html").render(
            symbol=symbol,
            slot=slot,
            card=cards[symbol],
            period=history.trace.period(slot),
            data=charts.chart_data(history, slot),
            receptors=engine.models["receptors"].explain(slot, 0)["strongest"][:MOST_RECEPTORS],
        )

    sections = list(_as_many_as_fit(map(section, drawable), SECTION_BYTES))
    drawn = set(drawable[: len(sections)])
    row = templates.get_template("row.html").render
    rows = (row(symbol=name, slot=slots[name], card=cards[name], drawn=name in drawn) for name in ranked)
    return templates.get_template("page.html").render(
        config=engine.config,
        cards=cards,
        sources=sources[:MOST_SOURCES],
        more_sources=len(sources[MOST_SOURCES:]),
        sections=sections,
        rows=list(_as_many_as_fit(rows, OVERVIEW_BYTES)),
        plotly=Markup(get_plotlyjs()),
    )


def _as_many_as_fit(parts: Iterable[str], room: int) -> Iterator[Markup]:
    for part in parts:
        room -= len(part.encode())
        if room < 0:
            return
        yield Markup(part)  # rendered, and so escaped, already


def _name(text: str) -> str:
    return wording.printable(text[:LONGEST_NAME]) + ("…" if len(text) > LONGEST_NAME else "")
