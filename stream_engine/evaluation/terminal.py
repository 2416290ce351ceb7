"""The scorecard in a terminal."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from stream_engine.evaluation.card import COSTS_UNKNOWN, EDGE, NO_EDGE, PREDICTABLE, Card
from stream_engine.evaluation.scores import at_horizons, ranked
from stream_engine.evaluation.wording import bps, percent, printable

COLOURS: dict[str, str] = {EDGE: "green", COSTS_UNKNOWN: "cyan", PREDICTABLE: "yellow", NO_EDGE: "default"}
MOST_IN_FULL = 20  # cards; more get a line each
WIDEST_CELL = 32  # one long name should not push every line apart
ROOM_FOR_ALL = 110  # columns; a narrower terminal gets fewer figures
OVERVIEW = ("skill", "hit rate", "coverage", "trades", "net bps", "of late")
_INDENT = (0, 0, 0, 2)


def print_scorecard(cards: Mapping[str, Card]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 200  # whoever reads a pipe wants whole lines
    console.print(_render(cards, console.width))


def _render(cards: Mapping[str, Card], width: int) -> RenderableType:
    pairs = [(symbol, each) for symbol, card in cards.items() for each in at_horizons(card)]
    if len(pairs) > MOST_IN_FULL:
        return Group(
            *_in_brief(cards, width), Text("The full cards are in --json, --scores and --report.", "dim")
        )
    several = len(pairs) > len(cards)
    parts = [part for symbol, card in pairs for part in (Text(), *_in_full(symbol, card, several))]
    return Group(*parts[1:], *([Text(), *_in_brief(cards, width)] if several else []))


def _in_full(symbol: str, card: Card, several: bool) -> Iterator[RenderableType]:
    name = printable(symbol) + (f" at {card['horizon']}" if several else "")
    verdict = card["verdict"]
    yield Text.assemble((f"{name}: ", "bold"), (verdict, f"bold {COLOURS[verdict]}"))
    yield Padding(Text(card["summary"]), _INDENT, expand=False)
    table = Table(
        Column(no_wrap=True),
        Column(f"horizon {card['horizon']}", justify="right", style="bold", no_wrap=True),
        Column("95% interval", no_wrap=True),
        Column(),
        box=None,
        header_style="dim",
        pad_edge=False,
    )
    for row in _figures(card):
        table.add_row(*map(Text, row))
    yield Padding(table, _INDENT, expand=False)
    yield Padding(Text(f"Shares of the forecast: {_model_shares(card)}."), _INDENT, expand=False)
    for note in card["notes"]:
        yield Padding(Text(note, "dim"), _INDENT, expand=False)


def _in_brief(cards: Mapping[str, Card], width: int) -> Iterator[RenderableType]:
    """Lines are laid out here, because a Rich table of thousands of rows takes seconds."""
    rows = [["symbol", "verdict", "horizon", *OVERVIEW]]
    for symbol, card in ranked(cards):
        name = printable(symbol) + (" *" if card["quoted"] < 0.5 else "")
        rows.append([name, card["verdict"], str(card["horizon"]), *_overview(card)])
    if width < ROOM_FOR_ALL:
        kept = [place for place, name in enumerate(rows[0]) if name not in ("hit rate", "coverage", "trades")]
        rows = [[row[place] for place in kept] for row in rows]
    widths = [min(max(map(cell_len, column)), WIDEST_CELL) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (room - cell_len(cell)) for cell, room in zip(row, widths, strict=True)]
        figures = (f"  {gap}{cell}" for gap, cell in zip(gaps[2:], row[2:], strict=True))
        yield Text.assemble(row[0], gaps[0], "  ", (row[1], COLOURS.get(row[1], "")), gaps[1], *figures)
    if any(card["quoted"] < 0.5 for card in cards.values()):
        yield Text("* No quotes: bid-ask bounce may be all of the skill.", "dim")


def _overview(card: Card) -> list[str]:
    """The figures that `OVERVIEW` names."""
    shares = map(percent, (card["skill"], card["hit_rate"], card["coverage"]))
    return [*shares, f"{card['round_trips']:,}", bps(card["net_bps"]), bps(card["recent"]["net_bps"])]


def _figures(card: Card) -> list[tuple[str, str, str, str]]:
    """Rows of a label, a value, its 95% interval and a remark."""

    fields: Mapping[str, Any] = card
    recent = card["recent"]

    def row(
        label: str, name: str, show: Callable[[float | None], str], remark: str
    ) -> tuple[str, str, str, str]:
        interval = fields.get(f"{name}_interval")
        return label, show(fields[name]), " to ".join(map(show, interval)) if interval else "", remark

    def baselines(figure: str) -> str:
        rules = fields["baselines"].items()
        return ", ".join(f"{name.replace('_', ' ')} {percent(rule[figure])}" for name, rule in rules)

    rows = [
        row("skill", "skill", percent, baselines("skill")),
        row(
            "hit rate",
            "hit_rate",
            percent,
            "no call to score" if card["hit_rate"] is None else baselines("hit_rate"),
        ),
        row("coverage", "coverage", percent, f"{card['calls']:,} calls in {card['steps']:,} steps"),
    ]
    if card["round_trips"]:
        spread = "spread" if card["spread_source"] in ("quoted", "stated") else "estimated spread"
        gross = f"a trade: move {bps(card['move_bps'])} less {spread} {bps(card['spread_bps'])}"
        break_even = bps(card["break_even_cost_bps"]) if card["break_even_cost_bps"] else "none"
        net = f"at a cost of {card['cost_bps']:g}; break-even cost: {break_even}"
        total = f"{card['round_trips']:,} trades; deepest drawdown {bps(card['max_drawdown_bps'])}"
        rows += [row("gross bps", "gross_bps", bps, gross), row("net bps", "net_bps", bps, net)]
        rows.append(row("total bps", "total_bps", bps, total))
    if card["timing_bps"] is not None and card["verdict"] != NO_EDGE:
        rows.append(row("timing bps", "timing_bps", bps, "saved on an order by waiting when that pays"))
    lately = (
        f"hit rate {percent(recent['hit_rate'])}, net {bps(recent['net_bps'])} bps" if card["calls"] else ""
    )
    rows.append(("recent skill", percent(recent["skill"]), "", lately))
    return rows


def _model_shares(card: Card) -> str:
    return ", ".join(f"{name} {share or 0:.0%}" for name, share in card["shares"].items())
