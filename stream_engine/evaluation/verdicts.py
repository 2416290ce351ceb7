"""A card's verdict, its reason in a sentence, and its cautions."""

import time

from stream_engine.compiled.kernel import Record
from stream_engine.evaluation.card import COSTS_UNKNOWN, EDGE, NO_EDGE, PREDICTABLE, Card, Verdict
from stream_engine.evaluation.earnings import Earnings

FEW_OUTCOMES = 100  # that do not overlap
SPARSE = 2  # latencies between quotes

_OPENING = "The forecasts beat a coin and the base rate"


def why_no_edge(card: Card, overlap: float, beats_coin: bool) -> str:
    if card["scored"] < FEW_OUTCOMES * overlap:
        outcomes = f"{card['scored']:,} outcomes at a horizon of {card['horizon']}"
        return f"Too little data to show any skill: {outcomes}."
    if beats_coin:
        return "The forecasts beat a coin, but are not shown to beat the running share of rises."
    return "The forecasts are not shown to beat a coin by more than luck could."


def judge_earnings(card: Card, earned: Earnings, risk: float) -> tuple[Verdict, str]:
    """For forecasts whose skill has been shown."""
    cost, net = card["cost_bps"], card["net_bps"]
    costs = f"the spread and a cost of {cost:g} bps"
    result = f"{_rounded(abs(net or 0))} bps after a latency of {card['latency']}, {costs}"
    doubt = _doubt(earned, risk)
    if not doubt:
        fees = "" if cost else " Real trades have fees: state yours with --cost-bps."
        return EDGE, f"{_OPENING}, and a trade made {result}.{fees}"
    if card["spread_source"] != "stated" and card["quoted"] < 0.5:
        return COSTS_UNKNOWN, f"{_OPENING}, but the spread is not known. Give quotes, or state --spread-bps."
    if net is None and card["calls"]:
        return PREDICTABLE, f"{_OPENING}, but no trade has been finished under these settings."
    if net is None:
        needs = f"recent skill, confidence, and an expected move larger than {costs}"
        return PREDICTABLE, f"{_OPENING}, but have led to no call. That takes {needs}."
    if net > 0:
        return PREDICTABLE, f"{_OPENING}. A trade made {result}, but {doubt}."
    return PREDICTABLE, f"{_OPENING}, but a trade lost {result}."


def _doubt(earned: Earnings, risk: float) -> str:
    """Why the earnings prove no edge; empty if they do."""
    if earned.have_turned():
        return "the recent ones have lost"
    if not earned.beat_luck(risk):
        if earned.net.value > 0 and (
            earned.evidence.value <= 0 or 2 * earned.evidence.size < earned.net.size
        ):
            return (
                "not with the losses that are left out, or without the gains at an estimated spread "
                "or at quotes that trades had already passed, or that were crossed or may have been stale"
            )
        return "that could be luck"
    if not earned.outweigh_a_crash(risk):
        return "the record is too short to rule out a rare loss that takes it all back"
    return ""


def notes(
    card: Card, account: Record, gate_shut: bool, blended: bool, gap: tuple[int, int] | None
) -> list[str]:
    found, lately = _spread_notes(card), card["recent"]["net_bps"]
    if blended:
        found.append(
            "The price leaps back and forth. If several instruments share this symbol, the skill is false: "
            "`convert` shows how a file is read, and --columns names its symbol column."
        )
    if gap:
        first, last = (time.strftime("%Y-%m-%d", time.gmtime(ts // 10**9)) for ts in gap)
        found.append(
            f"There is a gap with no ticks from {first} to {last}. The figures mix both sides of it; "
            "replay each on its own to tell them apart."
        )
    if lately is not None and lately < 0 < (card["net_bps"] or 0):
        found.append(f"The earnings have faded: a recent trade lost {_rounded(-lately)} bps.")
    if card["verdict"] != NO_EDGE and gate_shut:
        found.append(
            "The verdict covers the whole record. No calls are made now: recent skill is not proven."
        )
    if card["verdict"] == NO_EDGE and card["calls"]:
        found.append("Calls were made while recent skill passed the gate's test; the whole record does not.")
    if card["left_out"]:
        found.append(
            f"Trades left out: {account['bad_prints']:,} over a bad print that the next price undid, and "
            f"{account['splits']:,} that gained over a jump that may be a split. "
            "The verdict counts their losses."
        )
    return found


def snapshot_notes(gap_ns: float, latency_ns: int) -> list[str]:
    """Snapshots look like quotes that stood still, so an order seems to catch a price that has long gone."""
    if gap_ns <= max(SPARSE * latency_ns, 1e6):
        return []
    gap = f"{gap_ns / 1e6:.0f}ms"
    return [
        f"Quotes come about {gap} apart. If they are snapshots, and not every change, orders were filled "
        f"at prices that may have gone: try --latency {gap}."
    ]


def _spread_notes(card: Card) -> list[str]:
    found, spread, source = [], card["usual_spread_bps"] or 0, card["spread_source"]
    if card["quoted"] < 0.5 and card["steps"]:
        where = "most steps have no quotes" if card["quoted"] else "there are no quotes"
        charge = {
            "stated": f"is taken to be {spread:g} bps, as stated",
            "quoted": "is estimated where it is not quoted",
            "sides": f"is estimated from the takers' sides, at {_rounded(spread)} bps",
            "prices": f"is estimated from the prices, at {_rounded(spread)} bps",
            "unknown": "cannot be estimated, so none is charged",
        }
        found.append(f"As {where}, bid-ask bounce may be all of the skill. The spread {charge[source]}.")
    return found


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
