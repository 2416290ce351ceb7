"""The engine. It reads no clock and no feed, so live and replay cannot differ."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import TickBatch, pack_tick, single_tick, symbol_name
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.decision.gate import Gate
from stream_engine.decision.mixer import Mixer
from stream_engine.engine.chain import Chain, Link
from stream_engine.engine.changes import carry_over, check_fits, same_layout
from stream_engine.engine.extra import Classifier, Extra, Key
from stream_engine.engine.influence import Pushes, latest_pushes, leads_of, recorded_pushes
from stream_engine.engine.loading import load
from stream_engine.engine.refusals import UNFIT_CANDLES, OrderWatch
from stream_engine.engine.roster import Roster, symbols_in
from stream_engine.engine.single import STEPS, UNFIT, Single
from stream_engine.engine.snapshot import Snapshot
from stream_engine.engine.stages import build_stages
from stream_engine.evaluation.backtest import Backtest
from stream_engine.evaluation.card import Card
from stream_engine.evaluation.scorecard import Scorecard
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.market.bars import Bars
from stream_engine.market.leaders import Leaders
from stream_engine.market.order import Order
from stream_engine.market.spread import Spread
from stream_engine.models.leaks import Leaks
from stream_engine.models.model import Model
from stream_engine.models.network.model import Network
from stream_engine.records.signals import RECORD, SIGNAL, Signal, SignalBatch, make_signal

if TYPE_CHECKING:
    import pandas as pd

Extras = Classifier | Mapping[Key, Classifier] | Extra | None
Number = float | str | None
Label = int | str | None


class Engine:
    """Learns from ticks and forecasts each symbol's price at each horizon.

    Takes a `Config`, its settings as keywords, or both. `extra` is a river classifier to be mixed in as a
    further opinion. One engine is for one thread at a time.
    """

    def __init__(self, config: Config | None = None, *, extra: Extras = None, **settings: Any) -> None:
        if not isinstance(config, Config | None):
            raise InputError(
                f"settings go in a Config or by keyword, as in Engine(horizon=10), not {config!r}"
            )
        self.threads = 1  # among which the symbols of a large batch are shared out
        self.extra = extra if extra is None or isinstance(extra, Extra) else Extra(extra)
        self._build(Config.build(msgspec.to_builtins(config or Config()) | settings))

    def _build(self, config: Config) -> None:
        self.config = config
        self.horizons = config.horizons
        self._stages = build_stages(config)
        self.stages = stages = self._stages.by_name
        self.models = {name: stage for name, stage in stages.items() if isinstance(stage, Model)}
        self.order, self.bars = cast(Order, stages["order"]), cast(Bars, stages["bars"])
        self.mixer, self.gate = cast(Mixer, stages["mixer"]), cast(Gate, stages["gate"])
        self.network = cast(Network, stages["network"])
        self.scorekeeper = cast(Scorekeeper, stages["scorekeeper"])
        self.backtest = cast(Backtest, stages["backtest"])
        self._scorecard = Scorecard(config, self.scorekeeper, self.backtest, cast(Spread, stages["spread"]))
        self._roster = Roster(config, dict(stages))
        self._link()

    def _link(self) -> None:
        roster, horizons = self._roster, self.horizons
        links: list[Link] = list(roster.stages.values())
        if extra := self.extra:
            names = [each.name for each in self.network.inputs]
            links.insert(
                links.index(self.mixer), lambda piece: extra.advance(piece, roster.symbols, horizons, names)
            )
        self._chain = Chain(links, self._stages.sizes)
        self._single = Single(links, self._stages.sizes)

    @property
    def symbols(self) -> list[str]:
        """By slot. The list only grows, but `forget` replaces it."""
        return self._roster.symbols

    @property
    def slots(self) -> Mapping[str, int]:
        return self._roster.slots

    def process(self, ticks: TickBatch) -> SignalBatch:
        """Takes ticks of any symbols in arrival order, and gives the signals of the steps that they make.

        A tick that cannot be taken is counted in `refused`, `duplicates` or `unfit`.
        """
        self._check_basket()
        slots = self._roster.slots_of(ticks)
        rows, trades = self._chain.take(ticks, slots, self._roster.groups, self.threads)
        return SignalBatch(self.symbols, self.horizons, rows, trades)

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
        **more: Any,
    ) -> Signal | None:
        """Takes one tick, and gives its symbol's signal for the first horizon: None inside an open bar, or
        for a repeat. `more` are the fields of a candle or a deeper book, and the features.

        A bad tick raises `InputError` and changes nothing.
        """
        roster, single = self._roster, self._single
        slot = roster.slots.get(symbol)
        if more:
            fields = {"ts": ts, "price": price, "size": size, "side": side, "bid": bid, "ask": ask}
            fields |= {"bid_size": bid_size, "ask_size": ask_size, "id": id, **more}
            tick = single_tick(symbol, fields, self.config.features)
            single.load(tick, slot := self._admit(symbol) if slot is None else slot)
        else:
            single.tick[:] = pack_tick(slot or 0, ts, price, size, side, bid, ask, bid_size, ask_size, id)
            if slot is None:
                single.piece.ticks["symbol"] = slot = self._admit(symbol)
        single.run()
        if not single.counts[STEPS]:
            if single.counts[UNFIT]:
                single.counts[UNFIT] = 0
                raise InputError(UNFIT_CANDLES)
            return None
        record = RECORD.unpack_from(single.signal)
        if record[0] != slot:  # a symbol's own bar closes before its basket's
            return None
        return make_signal(roster.symbols, self.horizons, record, str(single.times, "ascii").split())

    def last_update(self) -> list[Signal]:
        """Every signal of the last `update`: of each horizon, and of each member whose time bar it closed."""
        return SignalBatch(self.symbols, self.horizons, self._single.signals()).signals()

    def replay(self, ticks: "pd.DataFrame", *, symbol: str | None = None, tz: str = "UTC") -> "pd.DataFrame":
        """Takes a table of ticks and gives a table of signals. What is learned carries on.

        If it is refused or interrupted, the engine is left as it was.
        """
        import pyarrow as pa

        from stream_connectors.files.frames import frame_batches
        from stream_connectors.files.tally import Tally

        config, tally = self.config, Tally("the table", "row")
        features, candle_time, interleave = config.features, config.candle_time, bool(config.basket)
        batches = list(
            frame_batches(
                ticks,
                symbol,
                tz,
                features=features,
                candle_time=candle_time,
                interleave=interleave,
                tally=tally,
            )
        )
        symbols = symbols_in(batches)
        self._roster.check_room(symbols)
        with self._all_or_nothing(symbols):
            if config.basket == "all" and symbols:
                self._build(config.with_symbols(symbols))
            watch = self.order_watch()
            empty = SignalBatch([], self.horizons, np.zeros(0, SIGNAL))
            tables = [self.process(batch).table() for batch in batches] or [empty.table()]
            watch.check()
            for name, count in (+tally.repeats).items():  # dropped while the table was put in order
                self.order.state.tally["repeats"][self._roster.slots[name]] += count
            signals: pd.DataFrame = pa.concat_tables(tables).to_pandas()
        return signals

    def order_watch(self) -> OrderWatch:
        """For those who can give their ticks again, and so would rather stop than have any left out."""
        return OrderWatch(self.order, self._roster)

    def admits(self, symbol: str) -> bool:
        """Whether the symbol is known, or there is room for it under `max_symbols`."""
        return self._roster.admits(symbol)

    def open_bars(self) -> dict[str, int]:
        """When each symbol's open time bar ends, in nanoseconds since the epoch."""
        return {self.symbols[slot]: end for slot, end in self.bars.open_ends().items()}

    def latest_times(self) -> Array:
        """By slot, the time that each symbol has reached."""
        times: Array = self.order.state.clock["ts"][: len(self.symbols)]
        return times

    @property
    def refused(self) -> int:
        """How many ticks `process` dropped because their symbols were not admitted."""
        return self._roster.refused

    @property
    def duplicates(self) -> int:
        """How many of the symbols' ticks were dropped because they had been seen."""
        return int(self.order.state.tally["repeats"].sum())

    @property
    def unfit(self) -> int:
        """How many were dropped because they put candles that cannot be dated among finer data."""
        return int(self.order.state.tally["unfit"].sum())

    def card(self, symbol: str, horizon: Label = None) -> Card:
        """A verdict and its figures. With no horizon named: the first's, and all under `by_horizon`."""
        slot = self._slot(symbol)

        def at(index: int) -> Card:
            card = self._scorecard.card(slot, index, self.mixer.shares(slot, index))
            if leaks := cast(Leaks | None, self.stages.get("leaks")):
                card["notes"][:0] = leaks.notes(slot, index)
            return card

        if horizon is not None or len(self.horizons) == 1:
            return at(self.config.horizon_index(horizon))
        cards = {str(label): at(index) for index, label in enumerate(self.horizons)}
        return {**cards[str(self.horizons[0])], "by_horizon": cards}

    def scorecard(self, horizon: Label = None) -> dict[str, Card]:
        """Each symbol's `card`."""
        self.config.horizon_index(horizon)
        return {symbol: self.card(symbol, horizon) for symbol in self.symbols}

    def scores(self) -> "pd.DataFrame":
        """One row for each symbol and horizon, best first."""
        from stream_engine.evaluation.scores import score_table

        scores: pd.DataFrame = score_table(self.scorecard(), self.horizons).to_pandas()
        return scores

    def backtest_also(self, latencies_ns: Sequence[int]) -> Backtest:
        """From now on, also trades the calls at each of these latencies. Snapshots leave that out."""
        backtest = Backtest(self.config, latencies_ns)
        backtest.reserve(len(self.backtest.state.market))
        self._roster.stages["other_latencies"] = backtest
        self._link()
        return backtest

    def explain(self, symbol: str, horizon: Label = None) -> dict[str, Any]:
        """What lay behind the symbol's latest signal."""
        slot, index = self._slot(symbol), self.config.horizon_index(horizon)
        latest = self.gate.latest(slot)
        signals = SignalBatch(self.symbols, self.horizons, latest[latest["horizon"] == index]).signals()
        return {
            "signal": msgspec.to_builtins(signals[0]) if signals else None,
            "opinions": self.mixer.explain(slot, index),
            "pushes": latest_pushes(self.network, slot, index, self._roster.basket_of(symbol)),
            **{name: model.explain(slot, index) for name, model in self.models.items()},
        }

    def influences(self, symbol: str, horizon: Label = None) -> Pushes:
        """How hard each source of inputs, other symbol and feature has pushed the forecasts, on average."""
        index = self.config.horizon_index(horizon)
        return recorded_pushes(self.network, self._slot(symbol), index, self._roster.basket_of(symbol))

    def leads(self) -> list[dict[str, Any]]:
        """Who leads whom: a row for each pair of a basket's members, the strongest first."""
        leaders = cast(Leaders, self.stages.get("leaders"))
        baskets = {slot: self._roster.basket_of(symbol) for symbol, slot in self.slots.items()}
        rows = [
            row for slot, basket in baskets.items() if basket[1:] for row in leads_of(leaders, slot, basket)
        ]
        return sorted(rows, key=lambda row: -abs(row["correlation"]))

    def snapshot(self, symbols: Iterable[str] | None = None) -> Snapshot:
        """A copy of the state of these symbols, or of all."""
        names = list(self.symbols if symbols is None else symbols)
        return Snapshot(self.config, names, self._stages.copy_of(list(map(self._slot, names))))

    def shared_snapshot(self) -> Snapshot:
        """The state of all symbols, not copied. It is good only until the next tick."""
        arrays = {name: array[: len(self.symbols)] for name, array in self._stages.arrays().items()}
        return Snapshot(self.config, self.symbols, arrays)

    def forget(self, symbols: Iterable[str]) -> None:
        """Frees the symbols' slots, into which others may move."""
        self._roster.remove(self.symbols[self._slot(symbol)] for symbol in dict.fromkeys(symbols))

    def adopt(self, snapshot: Snapshot) -> None:
        """Adds the snapshot's symbols, with all that they have learned that applies under these settings."""
        check_fits(snapshot.config, self.config)
        if known := self.slots.keys() & snapshot.symbols:
            raise InputError(f"the engine has {min(known)!r} already")
        slots = range(len(self.symbols), len(self.symbols) + len(snapshot.symbols))
        self._roster.admit(snapshot.symbols)
        try:
            if same_layout(snapshot.config, self.config):
                load(snapshot, self._stages, slots)
            else:
                carry_over(Engine.restore(snapshot)._stages, self._stages, snapshot.symbols, slots)
        except BaseException:
            self._roster.remove(reversed(snapshot.symbols))
            raise
        self.backtest.take_over(snapshot.config, slots)
        self._roster.link(snapshot.symbols)

    @classmethod
    def restore(cls, snapshot: Snapshot, config: Config | None = None, *, extra: Extras = None) -> "Engine":
        """An engine that goes on as the one that took the snapshot would have."""
        engine = cls(config or snapshot.config, extra=extra)
        engine.adopt(snapshot)
        return engine

    def save(self, path: Path | str) -> None:
        """Replaces the file in one step, so that a crash leaves the old state or the new."""
        from stream_connectors.files.outputs import replacing

        with replacing(Path(path)) as file:
            self.snapshot().write(file)

    @classmethod
    def load(cls, path: Path | str, *, extra: Extras = None, **settings: Any) -> "Engine":
        """From a file or a state folder. `settings` change the stored ones, as far as they can be."""
        from stream_engine.engine.stored.recovery import stored_snapshot

        snapshot = stored_snapshot(Path(path), cls)
        return cls.restore(
            snapshot, Config.build(msgspec.to_builtins(snapshot.config) | settings), extra=extra
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles go by way of a snapshot, so that even a shallow copy learns apart."""
        return _unpickled, (self.snapshot().to_bytes(), copy.deepcopy(self.extra))

    @contextlib.contextmanager
    def _all_or_nothing(self, symbols: Iterable[str]) -> Iterator[None]:
        """Undoes what the block does to these symbols and their baskets, if it does not end well."""
        config, known = self.config, len(self.symbols)
        members = {member for symbol in symbols for member in self._roster.basket_of(symbol)}
        slots = [self.slots[member] for member in members if member in self.slots]
        before, undo_extra = self._stages.copy_of(slots), self.extra.undoer() if self.extra else object
        try:
            yield
        except BaseException:
            undo_extra()
            if self.config is not config:
                self._build(config)
            self._roster.remove(reversed(self.symbols[known:]))
            for name, array in self._stages.arrays().items() if slots else ():
                array[slots] = before[name]
            raise

    def _slot(self, symbol: str) -> int:
        if symbol not in self.slots:
            raise InputError(f"no tick of {symbol!r} has been seen; `symbols` lists those that have")
        return self.slots[symbol]

    def _admit(self, symbol: str) -> int:
        self._check_basket()
        if not (name := symbol_name(symbol)):
            raise InputError("the symbol is empty")
        self._roster.admit([name])
        return self.slots[name]

    def _check_basket(self) -> None:
        if self.config.basket == "all":
            raise InputError(
                'the basket "all" needs to know the symbols at the start; list them, or begin with `replay`'
            )


def _unpickled(state: bytes, extra: Extras) -> Engine:
    return Engine.restore(Snapshot.from_bytes(state), extra=extra)
