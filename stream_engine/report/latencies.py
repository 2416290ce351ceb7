"""The same calls, traded at other latencies beside the stated one."""

import math
from typing import Any

from stream_engine.engine.core import Engine
from stream_engine.evaluation.intervals import average

LADDER = {"0": 0, "10ms": 10**7, "100ms": 10**8, "1s": 10**9, "5s": 5 * 10**9, "30s": 30 * 10**9}


class Latencies:
    def __init__(self) -> None:
        self._engine: Engine | None = None

    def follow(self, engine: Engine) -> None:
        """A change of settings makes another engine, and then these backtests start afresh."""
        if engine is not self._engine:
            self._engine, config = engine, engine.config
            labels = {ns: label for label, ns in LADDER.items()} | {config.latency_ns: config.latency}
            self._labels = dict(sorted(labels.items()))
            self._backtest = engine.backtest_also(list(self._labels))

    def chart(self, slot: int, horizon: int) -> dict[str, Any]:
        """A trade's mean net at each latency at which there was one, and the margin of its 95% interval."""
        bars: dict[str, Any] = {"label": [], "net": [], "margin": [], "trades": []}
        if not self._engine:
            return bars
        for place, label in enumerate(self._labels.values()):
            _, blocks = self._backtest.account(slot, horizon, place)
            net = average(blocks["gross"], blocks["trades"]).less(self._engine.config.cost_bps)
            if math.isfinite(net.value):
                interval = net.interval()
                bars["label"].append(label)
                bars["net"].append(round(net.value, 4))
                bars["margin"].append(interval and round(interval[1] - net.value, 4))
                bars["trades"].append(int(net.size))
        return bars | {"stated": self._engine.config.latency}
