"""Chains the stages. It reads no clock and no feed, so live and replay cannot differ."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TICK, TickBatch, pack_tick, symbol_name
from stream_engine.compiled.kernel import Array
from stream_engine.compiled.pinning import pin
from stream_engine.config.engine import Config
from stream_engine.decision.gate import Gate
from stream_engine.decision.magnitude import Magnitude
from stream_engine.decision.mixer import Mixer
from stream_engine.engine.chain import Chain, Link
from stream_engine.engine.extra import Classifier, Extra
from stream_engine.engine.roster import Roster
from stream_engine.engine.snapshot import Snapshot, by_field
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.market.bars import Bars
from stream_engine.market.features import Features
from stream_engine.market.moves import Moves
from stream_engine.market.outcomes import Outcomes
from stream_engine.models.neighbours.model import Neighbours
from stream_engine.models.network.model import Network, near_horizon
from stream_engine.models.receptors.model import Receptors
from stream_engine.records.signals import PUBLISHED, Signal, SignalBatch, make_signal
from stream_engine.records.stage import Slots, Stage
from stream_engine.records.steps import STEP, blank_steps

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
        if not isinstance(config, Config | None):
            raise InputError(
                f"settings go in a Config or by keyword, as in Engine(horizon=10), not {config!r}"
            )
        self.config = config = Config.build(msgspec.to_builtins(config or Config()) | settings)
        self.threads = 1  # among which the symbols of a large batch are shared out

        self.bars = Bars(config)
        self.receptors = Receptors(config)
        self.network = Network(config, config.horizon)
        self.neighbours = Neighbours(config)
        self.mixer, self.gate, self.scorekeeper = Mixer(config), Gate(config), Scorekeeper(config)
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
        self._stages: dict[str, Slots[Any]] = {"bars": self.bars, **stages}
        self._roster = Roster(config, self.bars, self._stages.values())
        self.symbols = self._roster.symbols  # by slot

        self.extra = None if extra is None else Extra(extra, self.symbols)
        links: list[Link] = list(stages.values())
        if self.extra:
            links.insert(links.index(self.mixer), self.extra)
        self._chain = Chain(links, config.basket_width)

        # `update` reuses these. A tick can close the time bars of a whole basket.
        self._tick_bytes = bytearray(TICK.itemsize)
        self._tick = np.frombuffer(self._tick_bytes, TICK)
        self._tick_slot = np.zeros(1, np.int64)
        self._steps = blank_steps(config.basket_width, config.basket_width)
        self._first_step = pin(self._steps.first(1))
        self._step_bytes = self._steps.rows.view(np.uint8).data
        self._steps_made = 0

    def process(self, ticks: TickBatch) -> SignalBatch:
        """Takes ticks of any symbols in arrival order, and gives the signals of the steps that they make."""
        slots = self._roster.slots_of(ticks)
        width = self.config.basket_width
        room = len(ticks.rows) + (len(self.symbols) if width > 1 else 0)
        rows, returns = np.zeros(room, STEP), np.zeros((room, width), np.float32)
        made = self.bars.make_steps(np.ascontiguousarray(ticks.rows, TICK), slots, rows, returns)
        if made < room // 2:  # on bars, the signals should not keep the ticks' room alive
            rows = rows[:made].copy()
        self._chain.fill(rows[:made], returns, self.threads)
        return SignalBatch(self.symbols, self.config.horizon, rows[:made])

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
        self._tick_bytes[:] = pack_tick(0, ts, price, size, side, bid, ask, bid_size, ask_size, id)
        slot = self._roster.slots.get(symbol)
        self._tick_slot[0] = slot = self._admit(symbol) if slot is None else slot
        rows, returns = self._steps.rows, self._steps.returns
        self._steps_made = made = self.bars.make_steps(self._tick, self._tick_slot, rows, returns)
        if not made:
            return None
        steps = self._first_step if made == 1 else pin(self._steps.first(made))
        self._chain.lanes[0].run(steps)
        published = PUBLISHED.unpack_from(self._step_bytes)  # a symbol's own bar closes before its basket's
        return make_signal(self.symbols, self.config.horizon, published) if published[0] == slot else None

    def last_update(self) -> list[Signal]:
        """Every signal of the last `update`. On time bars, one tick closes the bars of its whole basket."""
        return SignalBatch(self.symbols, self.config.horizon, self._steps.rows[: self._steps_made]).signals()

    def replay(self, ticks: "pd.DataFrame", *, symbol: str | None = None, tz: str = "UTC") -> "pd.DataFrame":
        """Takes a table of ticks and gives a table of signals. What is learned carries on."""
        import pyarrow as pa

        from stream_connectors.files.frames import frame_batches

        # A bad table is refused before it teaches anything.
        batches = list(frame_batches(ticks, symbol, tz, interleave=bool(self.config.baskets)))
        self._roster.check_room(
            names[index]
            for names, rows, *_ in batches
            for index in np.bincount(rows["symbol"]).nonzero()[0].tolist()
        )
        empty = TickBatch([], self._tick[:0])
        tables = [self.process(batch).table() for batch in batches or [empty]]
        signals: pd.DataFrame = pa.concat_tables(tables).to_pandas()
        return signals

    def admits(self, symbol: str) -> bool:
        """Whether the symbol is known, or there is room for it under `max_symbols`."""
        return self._roster.admits(symbol)

    def open_bars(self) -> dict[str, int]:
        """When each symbol's open time bar ends, in nanoseconds since the epoch."""
        return {self.symbols[slot]: end for slot, end in self.bars.open_ends().items()}

    @property
    def refused(self) -> int:
        """How many ticks `process` dropped because their symbols were not admitted."""
        return self._roster.refused

    @property
    def duplicates(self) -> int:
        """How many trades were dropped because their id had been seen."""
        return int(self.bars.state.bar["duplicates"].sum())

    def scorecard(self) -> dict[str, Any]:
        """For each symbol, a verdict and the figures behind it."""
        return dict(self.scorekeeper.scorecard(self.symbols, self.mixer.shares))

    def explain(self, symbol: str) -> dict[str, Any]:
        """What lay behind the symbol's latest signal."""
        if symbol not in self._roster.slots:
            raise InputError(f"no tick of {symbol!r} has been seen; `symbols` lists those that have")
        slot = self._roster.slots[symbol]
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
        engine._roster.admit(snapshot.symbols)
        stored = by_field(snapshot.arrays)
        for name, array in by_field(engine._arrays()).items():
            array[...] = stored[name]
        return engine

    def save(self, path: Path | str) -> None:
        """Replaces the file in one step, so that a crash leaves the old state or the new."""
        from stream_connectors.files.outputs import replacing

        with replacing(Path(path)) as file:
            self.snapshot().write(file)

    @classmethod
    def load(cls, path: Path | str, *, extra: Extras = None) -> "Engine":
        return cls.restore(Snapshot.from_bytes(Path(path).read_bytes()), extra=extra)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles go by way of a snapshot."""
        extra = self.extra and (self.extra.by_symbol or self.extra.first)
        return _unpickled, (self.snapshot().to_bytes(), extra)

    def _admit(self, symbol: str) -> int:
        if not (name := symbol_name(symbol)):
            raise InputError("the symbol is empty")
        self._roster.admit([name])
        return self._roster.slots[name]

    def _arrays(self) -> dict[str, Array]:
        return {
            f"{stage_name}.{name}": array[: len(self.symbols)]
            for stage_name, stage in self._stages.items()
            for name, array in stage.arrays().items()
        }


def _unpickled(state: bytes, extra: Extras) -> Engine:
    return Engine.restore(Snapshot.from_bytes(state), extra=extra)
