"""What a report shows of each symbol's past, gathered during a replay in memory that does not grow."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.engine.core import Engine
from stream_engine.records.signals import SIGNAL, SignalBatch
from stream_engine.records.stage import Slots
from stream_engine.records.trades import NO_TRADES

SPANS = 512
CLOSE_UP = 160  # steps
ENOUGH = 8  # calls, and moves, to make a close-up worth seeing
SAMPLES = 48  # of the models, for each symbol: from this many to twice as many
SMALLEST_PIECE = 32  # ticks

# A run of consecutive steps.
SPAN = np.dtype(
    [
        ("seq", "i8"),  # this and the next two: of its last step
        ("ts", "i8"),
        ("price", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("steps", "i8"),
        ("up_calls", "i8"),
        ("down_calls", "i8"),
    ]
)
EXTENT = np.dtype(
    [
        ("span", "i8"),  # the one being filled
        ("span_steps", "i8"),
        ("steps", "i8"),
        ("first_ts", "i8"),
        ("stretch", "i8"),  # the one being filled; the other is kept
        ("interest", "i8"),  # of the one kept
    ]
)
POINT = np.dtype([("seq", "i8"), ("ts", "i8"), ("price", "f8"), ("direction", "i8")])


class TraceState(NamedTuple):
    extent: Array
    spans: Array  # the whole replay in order
    stretches: Array  # two, of CLOSE_UP steps each


class Sample(NamedTuple):
    seq: int
    shares: dict[str, float]
    nodes: int


class Trace(Slots[TraceState]):
    """Prices and calls."""

    def __init__(self) -> None:
        blank = TraceState(np.zeros((), EXTENT), np.zeros(SPANS, SPAN), np.zeros((2, CLOSE_UP), POINT))
        blank.extent["span_steps"] = 1
        super().__init__(blank)

    def spans(self, slot: int) -> Array:
        spans: Array = self.state.spans[slot]
        return spans[spans["steps"] > 0]

    def period(self, slot: int) -> tuple[int, int]:
        """The times of the first step and the last."""
        return int(self.state.extent["first_ts"][slot]), int(self.spans(slot)["ts"][-1])

    def close_up(self, slot: int) -> Array:
        """The latest stretch of steps among those most worth seeing."""
        extent, stretches = self.state.extent[slot], self.state.stretches[slot]
        points: Array = stretches[1 - extent["stretch"]] if extent["steps"] >= CLOSE_UP else stretches[0]
        return points[: extent["steps"]]


class History:
    """Stands in for `Engine.process`, and looks at the engine between pieces of each batch."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.trace = Trace()
        self._samples: dict[int, list[Sample]] = {}
        self._spacing = np.ones(engine.config.max_symbols, np.int64)  # steps between a symbol's samples
        self._due = np.ones(engine.config.max_symbols, np.int64)
        self._ticks_seen: dict[str, int] = {}

    def process(self, ticks: TickBatch) -> SignalBatch:
        """Pieces grow with the ticks that their symbols have had, so a short file is sampled finely too."""
        counts = np.bincount(ticks.rows["symbol"])
        present = {ticks.symbols[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()}
        seen = sum(self._ticks_seen.get(symbol, 0) for symbol in present)
        for symbol, count in present.items():
            if self.engine.admits(symbol):
                self._ticks_seen[symbol] = self._ticks_seen.get(symbol, 0) + count
        pieces, trades, start = [np.zeros(0, SIGNAL)], [NO_TRADES], 0
        while start < len(ticks.rows):
            end = start + max(SMALLEST_PIECE * len(present), (seen + start) // SAMPLES)
            batch = self.engine.process(ticks.take(slice(start, end)))
            pieces.append(batch.rows)
            trades.append(batch.trades)
            self._look(pieces[-1])
            start = end
        rows = pieces[-1] if len(pieces) <= 2 else np.concatenate(pieces, dtype=pieces[0].dtype)
        return SignalBatch(self.engine.symbols, self.engine.horizons, rows, np.concatenate(trades))

    def samples(self, slot: int) -> list[Sample]:
        """The models over time, ending with how they stand now."""
        now = self._sample(slot)
        return [*(sample for sample in self._samples.get(slot, []) if sample.seq < now.seq), now]

    def _look(self, rows: Array) -> None:
        held, needed = len(self.trace.state.extent), len(self.engine.symbols)
        if needed > held:
            self.trace.reserve(max(needed, held * 3 // 2))
        _advance(rows[:: len(self.engine.horizons)].copy(), self.trace.state)
        steps = self.trace.state.extent["steps"][:needed]
        for slot in np.flatnonzero(steps >= self._due[:needed]).tolist():
            samples = self._samples.setdefault(slot, [])
            samples.append(self._sample(slot))
            if len(samples) > 2 * SAMPLES:
                self._spacing[slot] = spacing = steps[slot] // SAMPLES
                samples[:] = {sample.seq // spacing: sample for sample in samples}.values()
            self._due[slot] = steps[slot] + self._spacing[slot]

    def _sample(self, slot: int) -> Sample:
        state = self.trace.state
        seq = int(state.spans["seq"][slot, state.extent["span"][slot]])
        return Sample(seq, self.engine.mixer.shares(slot), self.engine.stages["network"].size(slot))  # type: ignore[attr-defined]


@kernel
def _advance(signals: Array, state: TraceState) -> None:
    for i in range(len(signals)):
        step = signals[i]
        extent, spans = state.extent[step.slot], state.spans[step.slot]
        if not extent.steps:
            extent.first_ts = step.ts
        extent.steps += 1
        if spans[extent.span].steps >= extent.span_steps:
            extent.span += 1
            if extent.span == SPANS:
                _merge_neighbours(spans)
                extent.span //= 2
                extent.span_steps *= 2
            fresh = spans[extent.span]
            fresh.steps = fresh.up_calls = fresh.down_calls = 0
        _extend(spans[extent.span], step)
        stretch = state.stretches[step.slot, extent.stretch]
        point = stretch[(extent.steps - 1) % CLOSE_UP]
        point.seq, point.ts, point.price, point.direction = step.seq, step.ts, step.price, step.direction
        if extent.steps % CLOSE_UP == 0:
            interest = _interest(stretch)
            if interest >= extent.interest:
                extent.stretch, extent.interest = 1 - extent.stretch, interest


@inline
def _interest(stretch: Array) -> int:
    """Calls count for more than moves, and a few of each are enough."""
    calls = moves = 0
    for i in range(1, CLOSE_UP):
        calls += stretch[i].direction != 0
        moves += stretch[i].price != stretch[i - 1].price
    return min(calls, ENOUGH) * (ENOUGH + 1) + min(moves, ENOUGH)


@inline
def _extend(span: Record, step: Record) -> None:
    span.low = min(span.low, step.price) if span.steps else step.price
    span.high = max(span.high, step.price) if span.steps else step.price
    span.seq, span.ts, span.price = step.seq, step.ts, step.price
    span.steps += 1
    span.up_calls += step.direction > 0
    span.down_calls += step.direction < 0


@inline
def _merge_neighbours(spans: Array) -> None:
    for k in range(SPANS // 2):
        first, second = spans[2 * k], spans[2 * k + 1]
        second.low, second.high = min(first.low, second.low), max(first.high, second.high)
        second.steps += first.steps
        second.up_calls += first.up_calls
        second.down_calls += first.down_calls
        spans[k] = second
    for k in range(SPANS // 2, SPANS):
        spans[k].steps = 0
