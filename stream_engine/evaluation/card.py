"""The fields of a card. To users and to JSON it is a plain dict."""

from typing import Literal, NotRequired, TypedDict, get_args

from stream_engine.market.spread import Source

Verdict = Literal[
    "an edge after the stated costs",
    "predictable, costs unknown",
    "predictable but not after costs",
    "no edge",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # best first
EDGE, COSTS_UNKNOWN, PREDICTABLE, NO_EDGE = VERDICTS

Interval = list[float] | None  # 95%: the low end and the high


class Baseline(TypedDict):
    skill: float | None
    hit_rate: float | None


class Recent(TypedDict):
    """The last fifth of the record."""

    steps: int
    skill: float | None
    hit_rate: float | None
    round_trips: int
    net_bps: float | None
    net_bps_interval: Interval


class HorizonCard(TypedDict):
    """A verdict and its figures at one horizon. A figure that cannot be worked out yet is null."""

    verdict: Verdict
    summary: str
    notes: list[str]
    horizon: int | str
    steps: int
    scored: int
    calls: int
    skill: float | None
    skill_interval: Interval
    hit_rate: float | None
    hit_rate_interval: Interval
    coverage: float | None
    coverage_interval: Interval
    calibration_error: float | None
    baselines: dict[str, Baseline]
    shares: dict[str, float | None]
    quoted: float
    usual_spread_bps: float | None
    spread_source: Source
    latency: str
    round_trips: int
    left_out: int
    move_bps: float | None
    spread_bps: float | None
    gross_bps: float | None
    gross_bps_interval: Interval
    cost_bps: float
    net_bps: float | None
    net_bps_interval: Interval
    break_even_cost_bps: float | None
    total_bps: float
    max_drawdown_bps: float
    timing_bps: float | None
    recent: Recent


class Card(HorizonCard):
    by_horizon: NotRequired[dict[str, "Card"]]  # only on the first of several horizons
