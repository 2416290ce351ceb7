"""A symbol's scorecard: a verdict in words, and the figures behind it, as plain values that JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array, Record
from stream_engine.config.engine import Config
from stream_engine.evaluation import tallies as t
from stream_engine.evaluation.intervals import Average, averages
from stream_engine.records.signals import NO_SKILL

Card = dict[str, Any]

NO_EDGE = "no edge"
PREDICTABLE = "predictable but not after costs"
EDGE = "an edge after the stated costs"

CALIBRATION_BINS = 20
FEW_OUTCOMES = 100  # that do not overlap
WIDEST_SPREAD_BPS = 500  # a wider bounce is more likely between instruments than between bid and ask


def make_card(tallies: t.Tallies, shares: Mapping[str, float], config: Config, label: int | str) -> Card:
    record, cost = tallies.record, config.cost_bps
    blocks = np.ascontiguousarray(tallies.blocks.T)
    total = blocks.sum(axis=1).tolist()
    overlap = total[t.SCORED] / total[t.SEPARATE] if total[t.SEPARATE] else 1.0
    guessed_spread = _spread_from_trades(record)
    gross_sums = blocks[t.MOVE_BPS] - blocks[t.SPREAD_BPS] - guessed_spread * blocks[t.UNQUOTED_TRIPS]
    lead_sums = blocks[t.GAIN] - blocks[t.BASE_RATE_GAIN]
    skill, lead, hit_rate, coverage, gross = averages(
        np.array([blocks[t.GAIN], lead_sums, blocks[t.HITS], blocks[t.CALLS], gross_sums]),
        blocks[[t.SCORED, t.SCORED, t.SCORED_CALLS, t.STEPS, t.TRIPS]],
    )
    net = gross._replace(value=gross.value - cost)

    if not (skill.is_surely_positive(overlap) and lead.is_surely_positive(overlap)):
        verdict, summary = NO_EDGE, _why_no_edge(skill, overlap, label)
    else:
        verdict, summary = (
            EDGE if net.is_surely_positive(overlap) else PREDICTABLE,
            _earnings(net, cost, overlap),
        )

    def mean(column: int, count: int) -> float | None:
        return _finite(total[column] / total[count]) if total[count] else None

    momentum_hits = mean(t.MOMENTUM_HITS, t.SCORED_CALLS)
    move = mean(t.MOVE_BPS, t.TRIPS)
    quoted = int(record["quoted_steps"]) / max(total[t.STEPS], 1)
    return {
        "verdict": verdict,
        "summary": summary,
        "notes": _notes(verdict, total, quoted, guessed_spread, record["reason"] == NO_SKILL),
        "horizon": label,
        "steps": int(total[t.STEPS]),
        "scored": int(total[t.SCORED]),
        "calls": int(total[t.CALLS]),
        "skill": _finite(skill.value),
        "skill_interval": skill.interval(ceiling=1.0),
        "hit_rate": _finite(hit_rate.value),
        "hit_rate_interval": hit_rate.share_interval(overlap),
        "coverage": _finite(coverage.value),
        "coverage_interval": coverage.share_interval(overlap),
        "calibration_error": _calibration_error(tallies.bins, total[t.SCORED]),
        "baselines": {
            "base_rate": {
                "skill": mean(t.BASE_RATE_GAIN, t.SCORED),
                "hit_rate": mean(t.BASE_RATE_HITS, t.SCORED_CALLS),
            },
            "momentum": {"skill": mean(t.MOMENTUM_GAIN, t.SCORED), "hit_rate": momentum_hits},
            "reversal": {
                "skill": mean(t.REVERSAL_GAIN, t.SCORED),
                "hit_rate": None if momentum_hits is None else 1 - momentum_hits,
            },
        },
        "shares": {name: _finite(float(share)) for name, share in shares.items()},
        "quoted": quoted,
        "round_trips": int(total[t.TRIPS]),
        "move_bps": move,
        "spread_bps": None if move is None else _finite(move - gross.value),
        "gross_bps": _finite(gross.value),
        "gross_bps_interval": gross.interval(),
        "cost_bps": cost,
        "net_bps": _finite(net.value),
        "net_bps_interval": net.interval(),
        "break_even_cost_bps": max(gross.value, 0.0) if math.isfinite(gross.value) else None,
    }


def reliability(bins: Array) -> Array:
    """The narrow bins of p_up, merged into those of a reliability diagram."""
    merged: Array = np.add.reduceat(bins, np.arange(0, t.BINS, t.BINS // CALIBRATION_BINS))
    return merged


def _calibration_error(bins: Array, scored: float) -> float | None:
    merged = reliability(bins)
    return _finite(float(np.abs(merged[:, t.P_UP_SUM] - merged[:, t.UPS]).sum()) / scored) if scored else None


def _spread_from_trades(record: Record) -> float:
    """Roll's estimate in basis points, from how far successive price changes undo each other.

    It doubles the spread when every change is a bounce, so it is capped at the size-weighted mean change.
    """
    if record["product_sum"] >= 0:
        return 0.0
    roll = 2 * math.sqrt(-record["product_sum"] / record["moves"])
    return 1e4 * min(roll, float(record["square_sum"] / record["size_sum"]))


def _why_no_edge(skill: Average, overlap: float, label: int | str) -> str:
    if skill.size < FEW_OUTCOMES * overlap:
        return f"Too little data to show any skill: {skill.size:,.0f} outcomes at a horizon of {label}."
    if skill.is_surely_positive(overlap):
        return "The forecasts beat a coin, but are not shown to beat the running share of rises."
    return "The forecasts are not shown to beat a coin by more than luck could."


def _earnings(net: Average, cost: float, overlap: float) -> str:
    opening = "The forecasts beat a coin and the base rate"
    if not math.isfinite(net.value):
        hint = " A replay at a cost of 0 shows what calls would earn." if cost else ""
        return f"{opening}, but have led to no finished call at a cost of {cost:g} bps.{hint}"
    after = f"{_rounded(abs(net.value))} bps after the spread and a cost of {cost:g} bps"
    if net.is_surely_positive(overlap):
        fees = "" if cost else " Real trades have fees: state yours with --cost-bps."
        return f"{opening}, and a call made {after}.{fees}"
    if net.value > 0:
        return f"{opening}. A call made {after}, but that could be luck."
    return f"{opening}, but a call lost {after}."


def _notes(verdict: str, total: list[float], quoted: float, spread: float, gate_shut: bool) -> list[str]:
    notes = []
    if quoted < 0.5 and total[t.STEPS]:
        where = "most steps have no quotes" if quoted else "there are no quotes"
        charge = (
            f"is estimated from the prices, at {_rounded(spread)} bps"
            if spread
            else "is unknown: add it to the cost"
        )
        notes.append(f"As {where}, bid-ask bounce may be all of the skill. The spread {charge}.")
    if spread > WIDEST_SPREAD_BPS:
        notes.append(
            "The price leaps back and forth. If several instruments share this symbol, the skill is false: "
            "`convert` shows how a file is read, and --columns names its symbol column."
        )
    if verdict != NO_EDGE and gate_shut:
        notes.append(
            "The verdict covers the whole record. No calls are made now: recent skill is not proven."
        )
    if verdict == NO_EDGE and total[t.CALLS]:
        notes.append("Calls were made while recent skill passed the gate's test; the whole record does not.")
    if total[t.BROKEN_TRIPS]:
        notes.append(
            f"{total[t.BROKEN_TRIPS]:,.0f} round trips across a split or an absurd print are left out."
        )
    return notes


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
