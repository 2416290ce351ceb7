"""How the models stood from time to time, which the engine itself does not keep."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Horizon
from stream_engine.engine.core import Engine

# Each symbol and horizon aims at a number of samples within these bounds, and may hold twice that.
MOST_SAMPLES, FEWEST_SAMPLES = 32, 4
ALL_SAMPLES = 2000  # shared among the symbols and horizons
SMALLEST_PIECE = 32  # ticks for each symbol


class Sample(NamedTuple):
    steps: int  # since the first that was seen
    ms: int
    shares: dict[str, float]
    nodes: int


class Samples:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, Horizon], list[Sample]] = {}
        self._ticks: Counter[str] = Counter()
        self._steps: Counter[str] = Counter()
        self._due: Counter[str] = Counter()

    def pieces(self, engine: Engine, ticks: TickBatch) -> Iterator[TickBatch]:
        """Pieces grow with the ticks that their symbols have had, so a short file is sampled finely too."""
        counts = np.bincount(ticks.rows["symbol"])
        present = {ticks.symbols[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()}
        seen, start = sum(self._ticks[symbol] for symbol in present), 0
        self._ticks.update({symbol: count for symbol, count in present.items() if engine.admits(symbol)})
        while start < len(ticks.rows):
            wanted = _wanted(max(len(engine.symbols), len(present)) * len(engine.horizons))
            smallest = SMALLEST_PIECE * len(present) * MOST_SAMPLES // wanted
            end = start + max(smallest, (seen + start) // wanted)
            yield ticks.take(slice(start, end))
            start = end

    def look(self, engine: Engine, steps: Array) -> None:
        """`steps` are the signals of one horizon that the engine has just made."""
        slots, wanted = steps["slot"], _wanted(len(engine.symbols) * len(engine.horizons))
        counts, latest = np.bincount(slots), np.zeros(len(engine.symbols), np.int64)
        latest[slots] = steps["ts"]
        for slot in np.flatnonzero(counts).tolist():
            symbol = engine.symbols[slot]
            self._steps[symbol] = made = self._steps[symbol] + int(counts[slot])
            if made >= self._due[symbol]:
                spacing = made // wanted + 1
                self._due[symbol] = made + spacing
                for index, label in enumerate(engine.horizons):
                    own = self._samples.setdefault((symbol, Horizon.of(label)), [])
                    own.append(_sample(engine, slot, index, made, int(latest[slot]) // 10**6))
                    if len(own) > 2 * wanted:
                        own[:] = {each.steps // spacing: each for each in own}.values()

    def of(self, engine: Engine, slot: int, horizon: int, last_ms: int) -> list[Sample]:
        """Ending with how the models stand now."""
        symbol = engine.symbols[slot]
        earlier = self._samples.get((symbol, Horizon.of(engine.horizons[horizon])), [])
        now = _sample(engine, slot, horizon, self._steps[symbol], last_ms)
        return [*(each for each in earlier if each.ms < last_ms), now]


def _wanted(lanes: int) -> int:
    return min(max(ALL_SAMPLES // max(lanes, 1), FEWEST_SAMPLES), MOST_SAMPLES)


def _sample(engine: Engine, slot: int, horizon: int, steps: int, ms: int) -> Sample:
    nodes = engine.models["network"].size(slot, horizon)  # type: ignore[attr-defined]
    return Sample(steps, ms, engine.mixer.shares(slot, horizon), nodes)
