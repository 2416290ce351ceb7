"""A scorecard's figures as text, for the terminal and the report alike."""

from collections.abc import Callable, Mapping
from typing import Any

from stream_engine.evaluation.card import NO_EDGE, VERDICTS, Card

ABSENT = "–"
OVERVIEW = ("skill", "hit rate", "coverage", "trades", "net bps", "of late")


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal or pose as ours."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:z.2%}"


def bps(value: float | None) -> str:
    return ABSENT if value is None else f"{value:z,.{3 if abs(value) < 1 else 2}f}"


def ranked(cards: Mapping[str, Card]) -> list[str]:
    """The symbols by verdict, best first, then by skill."""
    return sorted(
        cards, key=lambda name: (VERDICTS.index(cards[name]["verdict"]), -(cards[name]["skill"] or 0))
    )


def overview(card: Card) -> list[str]:
    """The figures that `OVERVIEW` names."""
    shares = map(percent, (card["skill"], card["hit_rate"], card["coverage"]))
    return [*shares, f"{card['round_trips']:,}", bps(card["net_bps"]), bps(card["recent"]["net_bps"])]


def figures(card: Card) -> list[tuple[str, str, str, str]]:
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


def model_shares(card: Card) -> str:
    return ", ".join(f"{name} {share or 0:.0%}" for name, share in card["shares"].items())
