"""What the page says of a scorecard, in words for someone who has not read the docs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from stream_engine.config.engine import Config
from stream_engine.evaluation.card import COSTS_UNKNOWN, EDGE, NO_EDGE, PREDICTABLE, Card, Interval, Verdict
from stream_engine.evaluation.wording import bps, percent
from stream_engine.records.iso_times import iso_time
from stream_engine.report.ranking import Lane

COLUMNS = ("skill", "hit rate", "called", "trades", "forecast", "spread", "net a trade", "net of late")


class Tile(NamedTuple):
    label: str
    value: str
    doubt: str
    remark: str


def tone(verdict: Verdict) -> str:
    return {EDGE: "good", NO_EDGE: "none"}.get(verdict, "fair")


def span(horizon: int | str) -> str:
    return horizon if isinstance(horizon, str) else f"{horizon:,} {'step' if horizon == 1 else 'steps'}"


def ahead(horizon: int | str) -> str:
    return f"at {span(horizon)}"


def settings(config: Config) -> str:
    step = "one tick" if config.bar == "tick" else f"a bar of {config.bar}"
    return (
        f"Forecasts of the price {', '.join(map(span, config.horizons))} ahead, where a step is {step}. "
        f"Trades have a latency of {config.latency} and a cost of {config.cost_bps:g} bps a round trip."
    )


def counted(counts: Mapping[str, int]) -> str:
    said = "; ".join(f"{what}: {count:,}" for what, count in counts.items() if count)
    return said and f"{said.capitalize()}."


def heading(card: Card) -> str:
    """The verdict, worded so that a figure above zero does not seem to contradict it."""
    verdict = card["verdict"]
    if verdict == NO_EDGE and max(card["skill"] or 0, card["net_bps"] or 0) > 0:
        return "no edge has been shown"
    if verdict == PREDICTABLE and (card["net_bps"] or 0) > 0:
        return "predictable, but a gain after costs is not proven"
    return verdict


def is_estimated(card: Card) -> bool:
    return card["spread_source"] in ("sides", "prices")


def is_unproven(card: Card, net_bps: float | None) -> bool:
    return card["verdict"] != EDGE and (net_bps or 0) > 0


def move_and_costs(lane: Lane) -> str:
    card, spread, cost = lane.card, lane.card["usual_spread_bps"], lane.card["cost_bps"]
    if spread is None:
        costs = f"A round trip costs {cost:g} bps and a spread that is not known."
    else:
        kind = "an estimated" if is_estimated(card) else f"a {card['spread_source']}"
        parts = f"{kind} spread of {_size(spread)} and fees of {cost:g}"
        costs = f"A round trip costs {_size(spread + cost)} bps: {parts}."
    if lane.forecast_bps is None:
        return costs
    share = lane.forecast_bps / (spread + cost) if spread is not None and spread + cost else None
    if share is None:
        beside = ""
    elif share < 1:
        beside = f" So the average forecast covers {f'{share:.0%}' if share >= 0.01 else 'under 1%'} of that."
    else:
        beside = f" So the average forecast is {share:,.1f} times that."
    return f"The forecast move averages {_size(lane.forecast_bps)} bps. {costs}{beside}"


def _size(value: float) -> str:
    return bps(value) if value >= 0.001 else "under 0.001" if value else "0"


def extent(lane: Lane, period: tuple[int, int] | None) -> str:
    """What the charts cover, which with a stored state is less than the figures do."""
    if period is None:
        return "The figures are those of the stored record." if lane.card["steps"] else "No step was made."
    first, last = (iso_time(ms * 10**6)[:19].replace("T", " ") for ms in period)
    steps = f"{lane.steps:,} {'step' if lane.steps == 1 else 'steps'}, from {first} to {last} UTC"
    if lane.steps >= lane.card["steps"]:
        return f"The record has {steps}."
    return (
        f"The figures cover the whole record of {lane.card['steps']:,} steps. "
        f"The forecast move and the charts of price, latency and models cover the last {steps}. "
        "Earnings are drawn from sums over runs of trades, which may hide the deepest drawdown."
    )


def columns(lane: Lane) -> list[str]:
    """The figures that `COLUMNS` names."""
    card = lane.card
    return [
        *(percent(card[name]) for name in ("skill", "hit_rate", "coverage")),
        f"{card['round_trips']:,}",
        bps(lane.forecast_bps),
        "≈" * is_estimated(card) + bps(card["usual_spread_bps"]),
        *(bps(net) + "?" * is_unproven(card, net) for net in (card["net_bps"], card["recent"]["net_bps"])),
    ]


def tiles(card: Card) -> list[Tile]:
    recent, rules = card["recent"], card["baselines"].values()
    best_rule = max((rule["skill"] for rule in rules if rule["skill"] is not None), default=None)
    unproven = card["verdict"] == NO_EDGE and (card["skill"] or 0) > 0
    found = [
        Tile(
            "Skill: error saved beside a coin",
            percent(card["skill"]),
            _doubt(card["skill_interval"], percent, "not proven" * unproven),
            f"Not a hit rate: a coin has 0%. Of late {percent(recent['skill'])}; "
            f"the best simple rule has {percent(best_rule)}."
            if card["scored"]
            else "No outcome is known yet.",
        ),
        Tile(
            "Hit rate: calls that were right",
            percent(card["hit_rate"]),
            _doubt(card["hit_rate_interval"], percent),
            "No call has been scored."
            if card["hit_rate"] is None
            else "Before costs, where the price moved. "
            f"A coin has 50%. Of late {percent(recent['hit_rate'])}.",
        ),
        Tile(
            "Steps that were called",
            percent(card["coverage"]),
            _doubt(card["coverage_interval"], percent),
            f"{card['calls']:,} calls in {card['steps']:,} steps.",
        ),
    ]
    if card["timing_bps"] is not None and card["verdict"] != NO_EDGE:
        remark = (
            "For one who must trade anyway, and waits out the horizon when the price is forecast to improve."
        )
        found.append(Tile("Saved on an order by timing", f"{bps(card['timing_bps'])} bps", "", remark))
    return found + (_earnings(card) if card["round_trips"] else [])


def _earnings(card: Card) -> list[Tile]:
    recent, break_even = card["recent"], card["break_even_cost_bps"]
    why = "the true spread is not known" if card["verdict"] == COSTS_UNKNOWN else "not proven"
    doubt, recent_doubt = (why * is_unproven(card, net) for net in (card["net_bps"], recent["net_bps"]))
    return [
        Tile(
            "Net of a trade",
            f"{bps(card['net_bps'])} bps",
            _doubt(card["net_bps_interval"], bps, doubt),
            f"A move of {bps(card['move_bps'])}, less a spread of {bps(card['spread_bps'])} "
            f"and fees of {card['cost_bps']:g}.",
        ),
        Tile(
            "Net of a recent trade",
            f"{bps(recent['net_bps'])} bps" if recent["round_trips"] else bps(None),
            _doubt(recent["net_bps_interval"], bps, recent_doubt),
            f"Trades in the last fifth of the record: {recent['round_trips']:,}.",
        ),
        Tile(
            "Total of all trades",
            f"{bps(card['total_bps'])} bps",
            doubt,
            f"Trades: {card['round_trips']:,}. The deepest drawdown was {bps(card['max_drawdown_bps'])} bps.",
        ),
        Tile(
            "Fees that would break even",
            f"{bps(break_even)} bps" if break_even else "none",
            "",
            "For a round trip." if break_even else "The trades lose even with no fees.",
        ),
    ]


def _doubt(interval: Interval, show: Callable[[float], str], warning: str = "") -> str:
    parts = [warning, f"95%: {show(interval[0])} to {show(interval[1])}" if interval else ""]
    return "; ".join(filter(None, parts))
