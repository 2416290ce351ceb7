"""Works out a symbol's card: a verdict, and the figures behind it, as plain values that JSON can hold."""

import math
from collections.abc import Mapping

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.evaluation import tallies as t
from stream_engine.evaluation.backtest import Backtest
from stream_engine.evaluation.card import EDGE, NO_EDGE, Card
from stream_engine.evaluation.earnings import earnings_of
from stream_engine.evaluation.intervals import FALSE_VERDICTS, average, compiled_average
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.evaluation.verdicts import judge_earnings, notes, snapshot_notes, why_no_edge
from stream_engine.market.spread import Spread
from stream_engine.records.signals import NO_SKILL

CALIBRATION_BINS = 20
RECENT_SHARE = 0.2

_BIN_STARTS = np.arange(0, t.BINS, t.BINS // CALIBRATION_BINS)


class Scorecard:
    """Reads cards from the stages' state."""

    def __init__(self, config: Config, scorekeeper: Scorekeeper, backtest: Backtest, spread: Spread) -> None:
        self.config, self.scorekeeper, self.backtest, self.spread = config, scorekeeper, backtest, spread
        self._labels = config.horizons
        compiled_average()  # now, so that a live engine does not stop to compile at its first card

    def card(self, slot: int, horizon: int, shares: Mapping[str, float]) -> Card:
        record, _, blocks, starts, bins = self.scorekeeper.tallies(slot, horizon)
        columns, total, cost = blocks.T, blocks.sum(axis=0).tolist(), self.config.cost_bps
        overlap = total[t.SCORED] / total[t.SEPARATE] if total[t.SEPARATE] else 1.0
        skill = average(columns[t.GAIN], columns[t.SCORED])
        hit_rate = average(columns[t.HITS], columns[t.SCORED_CALLS])
        coverage = average(columns[t.CALLS], columns[t.STEPS])

        old = int(len(blocks) * (1 - RECENT_SHARE))
        lately = blocks[old:].sum(axis=0).tolist()
        account, trades = self.backtest.account(slot, horizon)
        earned = earnings_of(account, trades, cost, int(starts[old]))
        gross, net = earned.gross, earned.net
        move = _mean(float(account["move"]), gross.size)
        usual_spread, spread_source = self.spread.usual(slot)

        def mean(column: int, count: int) -> float | None:
            return _mean(total[column], total[count])

        momentum_hits = mean(t.MOMENTUM_HITS, t.SCORED_CALLS)
        card: Card = {
            "verdict": NO_EDGE,
            "summary": "",
            "notes": [],
            "horizon": self._labels[horizon],
            "steps": int(total[t.STEPS]),
            "scored": int(total[t.SCORED]),
            "calls": int(total[t.CALLS]),
            "skill": _finite(skill.value),
            "skill_interval": skill.interval(ceiling=1.0),
            "hit_rate": _finite(hit_rate.value),
            "hit_rate_interval": hit_rate.share_interval(overlap),
            "coverage": _finite(coverage.value),
            "coverage_interval": coverage.share_interval(overlap),
            "calibration_error": _mean(_miscalibration(bins), total[t.SCORED]),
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
            "quoted": int(record["quoted_steps"]) / max(total[t.STEPS] - int(record["steps_set_aside"]), 1),
            "usual_spread_bps": usual_spread,
            "spread_source": spread_source,
            "latency": self.config.latency,
            "round_trips": int(gross.size),
            "left_out": int(account["bad_prints"] + account["splits"]),
            "move_bps": move,
            "spread_bps": None if move is None else _finite(move - gross.value),
            "gross_bps": _finite(gross.value),
            "gross_bps_interval": gross.interval(),
            "cost_bps": cost,
            "net_bps": _finite(net.value),
            "net_bps_interval": net.interval(),
            "break_even_cost_bps": max(gross.value, 0.0) if math.isfinite(gross.value) else None,
            "total_bps": _finite(net.value * net.size) or 0.0,
            "max_drawdown_bps": float(account["max_drawdown"]),
            # Half of all orders are with the forecast, and do not wait.
            "timing_bps": _mean(float(account["timed_gain"]) / 2, int(account["timed"])),
            "recent": {
                "steps": int(lately[t.STEPS]),
                "skill": _mean(lately[t.GAIN], lately[t.SCORED]),
                "hit_rate": _mean(lately[t.HITS], lately[t.SCORED_CALLS]),
                "round_trips": int(earned.recent.size),
                "net_bps": _finite(earned.recent.value),
                "net_bps_interval": earned.recent.interval(),
            },
        }

        # The horizons share the symbol's chance of a false verdict.
        risk = FALSE_VERDICTS / len(self._labels)
        beats_coin = skill.is_surely_positive(overlap, risk)
        lead = average(columns[t.GAIN] - columns[t.BASE_RATE_GAIN], columns[t.SCORED])
        if beats_coin and lead.is_surely_positive(overlap, risk):
            card["verdict"], card["summary"] = judge_earnings(card, earned, risk)
        else:
            card["summary"] = why_no_edge(card, overlap, beats_coin)
        gate_shut, blended = int(record["reason"]) == NO_SKILL, self.spread.seems_blended(slot)
        card["notes"] = notes(card, account, gate_shut, blended, self.spread.longest_gap(slot))
        if card["verdict"] == EDGE and card["quoted"] >= 0.5:
            card["notes"] += snapshot_notes(self.spread.usual_gap_ns(slot), self.config.latency_ns)
        return card


def reliability(bins: Array) -> Array:
    """The narrow bins of p_up, merged into those of a reliability diagram."""
    merged: Array = np.add.reduceat(bins, _BIN_STARTS)
    return merged


def _miscalibration(bins: Array) -> float:
    merged = reliability(bins)
    return float(np.abs(merged[:, t.P_UP_SUM] - merged[:, t.UPS]).sum())


def _mean(total: float, count: float) -> float | None:
    return _finite(total / count) if count else None


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
