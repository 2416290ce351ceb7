"""Chains the stages. It reads no clock and does no I/O of its own, so live and replay cannot differ."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TICK, TickBatch, pack_tick
from stream_engine.chain import Chain, Link
from stream_engine.config.engine import Config
from stream_engine.decision.gate import Gate
from stream_engine.decision.magnitude import Magnitude
from stream_engine.decision.mixer import Mixer
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.extra import Classifier, Extra
from stream_engine.kernel import Array
from stream_engine.market.bars import NOBODY, Bars
from stream_engine.market.features import Features
from stream_engine.market.moves import Moves
from stream_engine.market.outcomes import Outcomes
from stream_engine.models.neighbours.model import Neighbours
from stream_engine.models.network.model import Network, near_horizon
from stream_engine.models.receptors.model import Receptors
from stream_engine.signals import PUBLISHED_FIELDS, Signal, SignalBatch, make_signal
from stream_engine.snapshot import Snapshot, by_field
from stream_engine.stage import Slots, Stage
from stream_engine.steps import STEP, blank_steps

if TYPE_CHECKING:
    import pandas as pd

Extras = Classifier | Mapping[str, Classifier] | None
Number = float | str | None


class Engine:
    """Learns from ticks and forecasts each symbol's price `horizon` steps ahead.

    Takes a `Config`, its settings as keywords, or both. `extra` is a river classifier to be mixed in as a
    further opinion. One engine is for one thread at a time.
    """

    def __init__(self, config: Config | None = None, *, extra: Extras = None, **settings: Any) -> None:
        self.config = config = Config.build(msgspec.to_builtins(config or Config()) | settings)
        self.symbols: list[str] = []
        self.threads = 1  # among which the symbols of a large batch are shared out
        self.refused = 0  # ticks of symbols beyond `max_symbols`
        self._slots: dict[str, int] = {}

        self.bars = Bars(config)
        self.receptors, self.network, self.neighbours = (
            Receptors(config),
            Network(config, config.horizon),
            Neighbours(config),
        )
        self.mixer, self.gate, self.scorekeeper = Mixer(config), Gate(config), Scorekeeper(config)
        self.extra = None if extra is None else Extra(extra, self.symbols)
        near = near_horizon(config.horizon)
        stages: dict[str, Stage[Any]] = {
            "moves": Moves(config),
            "features": Features(),
            **({"near_outcomes": Outcomes(near), "near_network": Network(config, near)} if near else {}),
            "outcomes": Outcomes(config.horizon),
            "receptors": self.receptors,
            "network": self.network,
            "neighbours": self.neighbours,
            "mixer": self.mixer,
            "magnitude": Magnitude(config),
            "gate": self.gate,
            "scorekeeper": self.scorekeeper,
        }
        links: list[Link] = list(stages.values())
        if self.extra:
            links.insert(links.index(self.mixer), self.extra)
        self._chain = Chain(links)
        self._stages: dict[str, Slots[Any]] = {"bars": self.bars, **stages}

        # `update` reuses these. A tick can close the time bars of a whole basket.
        self._tick_bytes = bytearray(TICK.itemsize)
        self._tick = np.frombuffer(self._tick_bytes, TICK)
        self._every_slot = np.arange(config.max_symbols)
        self._steps = blank_steps(config.basket_width, config.basket_width)
        self._first_step = self._steps._make(part[:1] for part in self._steps)
        self._published = self._steps.rows.view(PUBLISHED_FIELDS)
        self._steps_made = 0

    def process(self, ticks: TickBatch) -> SignalBatch:
        """Takes ticks of any symbols in arrival order, and gives the signals of the steps that they make."""
        slots = self._slots_of(ticks)
        width = self.config.basket_width
        room = len(ticks.rows) + (len(self.symbols) if width > 1 else 0)
        rows, returns = np.zeros(room, STEP), np.zeros((room, width), np.float32)
        made = self.bars.make_steps(np.ascontiguousarray(ticks.rows, TICK), slots, rows, returns)
        rows = self._chain.advance(rows[:made], returns[:made], self.threads)
        return SignalBatch(self.symbols, self.config.horizon, rows)

    def update(
        self,
        symbol: str,
        ts: Any,
        price: Number = None,
        size: Number = None,
        side: str | None = None,
        bid: Number = None,
        ask: Number = None,
        bid_size: Number = None,
        ask_size: Number = None,
        id: int | str | None = None,
    ) -> Signal | None:
        """Takes one tick and gives its symbol's signal: None inside an open bar, or for a repeated trade.

        A bad tick raises `InputError` and changes nothing.
        """
        slot = self._slots.get(symbol, len(self.symbols))
        self._tick_bytes[:] = pack_tick(slot, ts, price, size, side, bid, ask, bid_size, ask_size, id)
        if slot == len(self.symbols):
            self._admit(symbol)
        rows, returns, _, _ = self._steps
        self._steps_made = made = self.bars.make_steps(self._tick, self._every_slot, rows, returns)
        if not made:
            return None
        steps = self._first_step if made == 1 else self._steps._make(part[:made] for part in self._steps)
        for worker in self._chain.lanes[0].workers:
            worker(steps)
        published = self._published.item(0)  # a symbol's own bar closes before its basket's
        return make_signal(self.symbols, self.config.horizon, published) if published[0] == slot else None

    def last_update(self) -> list[Signal]:
        """Every signal of the last `update`. On time bars, one tick closes the bars of its whole basket."""
        return SignalBatch(self.symbols, self.config.horizon, self._steps.rows[: self._steps_made]).signals()

    def replay(self, ticks: "pd.DataFrame", *, symbol: str | None = None, tz: str = "UTC") -> "pd.DataFrame":
        """Takes a table of ticks and gives a table of signals. What is learned carries on."""
        import pyarrow as pa

        from stream_connectors.frames import frame_batches

        batches = list(frame_batches(ticks, symbol, tz))  # a bad table is refused before it teaches anything
        arriving = {
            batch.symbols[i] for batch in batches for i in np.flatnonzero(np.bincount(batch.rows["symbol"]))
        }
        self._check_room(len(arriving - self._slots.keys()))
        empty = TickBatch([], self._tick[:0])
        tables = [self.process(batch).table() for batch in batches or [empty]]
        signals: pd.DataFrame = pa.concat_tables(tables).to_pandas()
        return signals

    def admits(self, symbol: str) -> bool:
        return symbol in self._slots or len(self.symbols) < self.config.max_symbols

    def open_bars(self) -> dict[str, int]:
        """When each symbol's open time bar ends, in nanoseconds since the epoch."""
        return {self.symbols[slot]: end for slot, end in self.bars.open_ends().items()}

    @property
    def duplicates(self) -> int:
        """How many trades were dropped because their id had been seen."""
        return int(self.bars.state.bar["duplicates"].sum())

    def scorecard(self) -> dict[str, Any]:
        """For each symbol, a verdict and the figures behind it."""
        return dict(self.scorekeeper.scorecard(self.symbols, self.mixer.shares))

    def explain(self, symbol: str) -> dict[str, Any]:
        """What lay behind the symbol's latest signal."""
        if symbol not in self._slots:
            raise InputError(f"no tick of {symbol!r} has been seen; `symbols` lists those that have")
        slot = self._slots[symbol]
        latest = SignalBatch(self.symbols, self.config.horizon, self.gate.latest(slot)).signals()
        return {
            "signal": msgspec.to_builtins(latest[0]) if latest else None,
            "opinions": self.mixer.explain(slot),
            "receptors": self.receptors.explain(slot),
            "network": self.network.explain(slot),
            "neighbours": self.neighbours.explain(slot),
        }

    def snapshot(self) -> Snapshot:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return Snapshot(self.config, list(self.symbols), arrays)

    @classmethod
    def restore(cls, snapshot: Snapshot, config: Config | None = None, *, extra: Extras = None) -> "Engine":
        """An engine that goes on as the one that took the snapshot would have."""
        snapshot.check_fits(config or snapshot.config)
        engine = cls(config or snapshot.config, extra=extra)
        engine._check_room(len(snapshot.symbols))
        engine._reserve(len(snapshot.symbols))
        for symbol in snapshot.symbols:
            engine._admit(symbol)
        stored = by_field(snapshot.arrays)
        for name, array in by_field(engine._arrays()).items():
            array[...] = stored[name]
        return engine

    def save(self, path: Path | str) -> None:
        self.snapshot().write(Path(path))

    @classmethod
    def load(cls, path: Path | str, *, extra: Extras = None) -> "Engine":
        return cls.restore(Snapshot.from_bytes(Path(path).read_bytes()), extra=extra)

    def _arrays(self) -> dict[str, Array]:
        return {
            f"{stage_name}.{name}": array[: len(self.symbols)]
            for stage_name, stage in self._stages.items()
            for name, array in stage.arrays().items()
        }

    def _slots_of(self, ticks: TickBatch) -> Array:
        """New symbols get their slots in order of first tick, however batches are cut."""
        slots = np.array([self._slots.get(symbol, NOBODY) for symbol in ticks.symbols], np.int64)
        if NOBODY in slots:
            named = ticks.rows["symbol"]
            strangers, first_rows = np.unique(named[slots[named] == NOBODY], return_index=True)
            self._reserve(len(self.symbols) + len(strangers))
            for index in strangers[np.argsort(first_rows)].tolist():
                if self.admits(symbol := ticks.symbols[index]):
                    slots[index] = self._slots[symbol] if symbol in self._slots else self._admit(symbol)
            self.refused += int(np.count_nonzero(slots[named] == NOBODY))
        return slots

    def _admit(self, symbol: str) -> int:
        if not isinstance(symbol, str) or not symbol:
            raise InputError(f"a symbol must be text, not {symbol!r}")
        self._check_room(1)
        self._reserve(len(self.symbols) + 1)
        self._slots[symbol] = slot = len(self.symbols)
        self.symbols.append(symbol)
        basket = next((basket for basket in self.config.baskets if symbol in basket), (symbol,))
        for member in self._slots.keys() & basket:
            others = [self._slots.get(other, NOBODY) for other in basket if other != member]
            self.bars.set_basket([self._slots[member], *others])
        return slot

    def _check_room(self, newcomers: int) -> None:
        needed = len(self.symbols) + newcomers
        if needed > self.config.max_symbols:
            raise InputError(
                f"{needed} symbols are more than max_symbols, {self.config.max_symbols}; raise it"
            )

    def _reserve(self, count: int) -> None:
        held = len(self.bars.state.bar)
        if count > held:  # grow by half at least, so that copying costs little a symbol
            for stage in self._stages.values():
                stage.reserve(min(max(count, held * 3 // 2), self.config.max_symbols))
