"""A scorecard's figures as text, for the terminal and the report alike."""

from collections.abc import Callable, Mapping

from stream_engine.evaluation.scorecard import EDGE, NO_EDGE, PREDICTABLE, Card

ABSENT = "–"
VERDICTS = (EDGE, PREDICTABLE, NO_EDGE)  # best first
OVERVIEW = ("skill", "hit rate", "coverage", "net bps")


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
    shares = (percent(card[name]) for name in ("skill", "hit_rate", "coverage"))
    return [*shares, bps(card["net_bps"])]


def figures(card: Card) -> list[tuple[str, str, str, str]]:
    """Rows of a label, a value, its 95% interval and a remark."""

    def row(
        label: str, name: str, show: Callable[[float | None], str], remark: str
    ) -> tuple[str, str, str, str]:
        interval = card.get(f"{name}_interval")
        return label, show(card[name]), " to ".join(map(show, interval)) if interval else "", remark

    def baselines(figure: str) -> str:
        rules = card["baselines"].items()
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
        spread = "spread" if card["quoted"] >= 0.5 else "estimated spread"
        gross = f"a call: move {bps(card['move_bps'])} less {spread} {bps(card['spread_bps'])}"
        break_even = bps(card["break_even_cost_bps"]) if card["break_even_cost_bps"] else "none"
        net = f"at a cost of {card['cost_bps']:g}; break-even cost: {break_even}"
        rows += [row("gross bps", "gross_bps", bps, gross), row("net bps", "net_bps", bps, net)]
    return rows


def model_shares(card: Card) -> str:
    return ", ".join(f"{name} {share or 0:.0%}" for name, share in card["shares"].items())
