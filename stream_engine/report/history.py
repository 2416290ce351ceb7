"""What a report shows of the past, gathered as the ticks go by, in memory that does not grow with them."""

from collections.abc import Sequence

import numpy as np

from stream_connectors.ticks import TickBatch
from stream_engine.compiled.kernel import Array, kernel
from stream_engine.config.engine import Horizon
from stream_engine.engine.core import Engine
from stream_engine.records.signals import SIGNAL, SignalBatch
from stream_engine.records.trades import NO_TRADES
from stream_engine.report.latencies import Latencies
from stream_engine.report.samples import Samples
from stream_engine.report.thinning import (
    POINT,
    SPAN,
    Pool,
    add_up_spans,
    joined,
    keep_every_nth,
    keep_extremes,
)

MOST_PRICES, MOST_SPANS, MOST_TRADES, MOST_EARNINGS = 400_000, 60_000, 120_000, 20_000

TRADE = np.dtype(
    [
        *((name, "i8") for name in ("series", "number", "ms", "exit_ms", "direction")),
        *((name, "f8") for name in ("entry_price", "exit_price", "net_bps")),
    ]
)
# Running sums of a lane: one symbol at one horizon.
TOTALS = np.dtype(
    [
        *((name, "i8") for name in ("steps", "trades")),
        *((name, "f8") for name in ("forecast_bps", "equity", "peak")),
    ]
)


class History:
    """Symbols and lanes have numbers of their own here, since a live engine's slots and horizons can move."""

    def __init__(self) -> None:
        self.symbols: dict[str, int] = {}
        self.lanes: dict[tuple[str, Horizon], int] = {}
        self.totals = np.zeros(0, TOTALS)
        self.samples, self.latencies = Samples(), Latencies()
        self.pools = {
            "prices": Pool(POINT, keep_extremes, MOST_PRICES),  # by symbol; the others are by lane
            "calls": Pool(SPAN, add_up_spans, MOST_SPANS),
            "trades": Pool(TRADE, keep_every_nth, MOST_TRADES),
            "equity": Pool(POINT, keep_extremes, MOST_EARNINGS),
            "drawdown": Pool(POINT, keep_extremes, MOST_EARNINGS),
        }

    def process(self, engine: Engine, ticks: TickBatch) -> SignalBatch:
        """Stands in for `Engine.process`, and looks at the engine between pieces of the batch."""
        self.latencies.follow(engine)
        parts = []
        for piece in self.samples.pieces(engine, ticks):
            parts.append(engine.process(piece))
            self.samples.look(engine, parts[-1].rows[:: len(engine.horizons)])
        signals = joined([part.rows for part in parts], SIGNAL)
        trades = joined([part.trades for part in parts], NO_TRADES.dtype)
        batch = SignalBatch(engine.symbols, engine.horizons, signals, trades)
        self.note(batch)
        return batch

    def note(self, batch: SignalBatch) -> None:
        symbols, lanes = self.numbers(batch.symbols, batch.horizons)
        signals, made = len(batch.rows), len(batch.trades)
        prices, calls = np.empty(signals // len(batch.horizons), POINT), np.empty(signals, SPAN)
        trades, equity, drawdown = np.empty(made, TRADE), np.empty(made, POINT), np.empty(made, POINT)
        _read_signals(batch.rows, symbols, lanes, self.totals, prices, calls)
        _read_trades(batch.trades, lanes, self.totals, trades, equity, drawdown)
        for pool, rows in zip(self.pools.values(), (prices, calls, trades, equity, drawdown), strict=True):
            pool.add(rows)

    def numbers(self, names: Sequence[str], horizons: Sequence[int | str]) -> tuple[Array, Array]:
        """Those of the symbols by slot, and of the lanes by slot and horizon."""
        symbols, lanes, lengths = self.symbols, self.lanes, list(map(Horizon.of, horizons))
        by_slot = [symbols.setdefault(name, len(symbols)) for name in names]
        by_lane = [lanes.setdefault((name, length), len(lanes)) for name in names for length in lengths]
        for name, pool in self.pools.items():
            pool.reserve(len(symbols if name == "prices" else lanes))
        self.totals = np.append(self.totals, np.zeros(len(lanes) - len(self.totals), TOTALS))
        return np.array(by_slot, np.int64), np.array(by_lane, np.int64).reshape(-1, len(horizons))

    def keep_only(self, wanted: list[tuple[int, list[int]]]) -> None:
        """Frees the room of all but these symbols, each given with its lanes."""
        symbols, lanes = [symbol for symbol, _ in wanted], [lane for _, own in wanted for lane in own]
        for name, pool in self.pools.items():
            pool.keep_only(symbols if name == "prices" else lanes)

    def shrink(self, share: float) -> bool:
        """Thins each pool to this share of its rows, and tells whether any could be thinned."""
        before = sum(map(len, self.pools.values()))
        return sum(pool.shrink(int(share * len(pool))) for pool in self.pools.values()) < before


@kernel
def _read_signals(
    signals: Array, symbols: Array, lanes: Array, totals: Array, prices: Array, calls: Array
) -> None:
    for i in range(len(signals)):
        signal, call = signals[i], calls[i]
        call.series, call.ms = lanes[signal.slot, signal.horizon], signal.ts // 10**6
        call.steps, call.ups, call.downs = 1, signal.direction > 0, signal.direction < 0
        totals[call.series].steps += 1
        totals[call.series].forecast_bps += abs(signal.expected_bps)
        if signal.horizon == 0:
            point = prices[i // lanes.shape[1]]
            point.series, point.number = symbols[signal.slot], signal.seq
            point.ms, point.value = call.ms, signal.price


@kernel
def _read_trades(
    made: Array, lanes: Array, totals: Array, trades: Array, equity: Array, drawdown: Array
) -> None:
    for i in range(len(made)):
        source, trade = made[i], trades[i]
        trade.series = lanes[source.slot, source.horizon]
        total = totals[trade.series]
        trade.number, trade.direction, trade.net_bps = total.trades, source.direction, source.net_bps
        trade.ms, trade.exit_ms = source.entry_ts // 10**6, source.exit_ts // 10**6
        trade.entry_price, trade.exit_price = source.entry_price, source.exit_price
        total.trades += 1
        total.equity += source.net_bps
        total.peak = max(total.peak, total.equity)
        for point, value in (equity[i], total.equity), (drawdown[i], total.equity - total.peak):
            point.series, point.number, point.ms, point.value = (
                trade.series,
                trade.number,
                trade.exit_ms,
                value,
            )
