"""Whether a backtest's earnings are more than luck."""

import math
from typing import NamedTuple

from stream_engine.compiled.kernel import Array, Record
from stream_engine.evaluation.intervals import Average, average

# A fair game of small gains and rare crashes looks like an edge until it crashes. So the earnings must
# outweigh a crash that has not been seen: one that takes back the gains of this many trades.
CRASH_TRADES = 100
FEWEST_LOSSES = 30  # fewer say too little of how the calls lose, so the crash is then the largest
LARGEST_CRASH_BPS = 5000.0


class Earnings(NamedTuple):
    """Means of a trade, in basis points."""

    gross: Average
    net: Average
    recent: Average  # net
    evidence: Average  # net; see accounts.BLOCK
    losses: int
    worst_loss: float

    def beat_luck(self, risk: float) -> bool:
        """Bernstein's form of the test: a skewed record needs a margin in units of its largest loss too."""
        evidence = self.evidence
        if not (evidence.value > 0 and self.net.value > 0):
            return False
        margin = math.log(1 / risk) * self.worst_loss / evidence.size
        return evidence.less(margin).is_surely_positive(1.0, risk)

    def outweigh_a_crash(self, risk: float) -> bool:
        """A fair game earns k times its crash before the first one with a chance of e^-k."""
        mean, crash = self.evidence.value, LARGEST_CRASH_BPS
        if self.losses >= FEWEST_LOSSES:
            crash = min(CRASH_TRADES * mean, crash)
        return mean * self.evidence.size > math.log(1 / risk) * crash

    def have_turned(self) -> bool:
        """Whether the recent trades have lost by more than chance."""
        interval = self.recent.interval()
        return interval is not None and interval[1] < 0


def earnings_of(account: Record, blocks: Array, cost: float, recent_from: int) -> Earnings:
    trades, sums = blocks["trades"], blocks["gross"]
    gross, old = average(sums, trades), int(blocks["ts"].searchsorted(recent_from))
    return Earnings(
        gross,
        gross.less(cost),
        average(sums[old:], trades[old:]).less(cost),
        average(blocks["evidence_gross"], blocks["evidence_trades"]).less(cost),
        int(account["losses"]),
        cost - float(account["worst_gross"]),
    )
