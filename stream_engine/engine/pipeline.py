"""The stages of an engine at work: symbols come and go, ticks go in, and signals come out."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

import msgspec

from stream_connectors.errors import InputError
from stream_connectors.meaning.markets import Markets
from stream_connectors.ticks import TickBatch
from stream_connectors.validation import symbol_name
from stream_engine.compiled.kernel import CORES
from stream_engine.config.engine import Config
from stream_engine.decision.gate import Gate
from stream_engine.decision.mixer import Mixer
from stream_engine.engine.chain import MOST_THREADS, Chain, Link
from stream_engine.engine.changes import carry_over, check_fits, same_layout
from stream_engine.engine.extra import Classifier, Extra, Key
from stream_engine.engine.loading import load
from stream_engine.engine.refusals import OrderWatch
from stream_engine.engine.roster import Roster
from stream_engine.engine.single import Single
from stream_engine.engine.snapshot import Snapshot
from stream_engine.engine.stages import build_stages
from stream_engine.evaluation.backtest import Backtest
from stream_engine.evaluation.scorecard import Scorecard
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.market.bars import Bars
from stream_engine.market.order import Order
from stream_engine.market.spread import Spread
from stream_engine.models.model import Model
from stream_engine.models.network.model import Network
from stream_engine.records.signals import SignalBatch

Extras = Classifier | Mapping[Key, Classifier] | Extra | None


class Pipeline:
    """The base of `Engine`. It reads no clock and no feed, so live and replay cannot differ."""

    def __init__(self, config: Config | None = None, *, extra: Extras = None, **settings: Any) -> None:
        if not isinstance(config, Config | None):
            raise InputError(
                f"settings go in a Config or by keyword, as in Engine(horizon=10), not {config!r}"
            )
        self.threads = min(CORES, MOST_THREADS)  # for large batches; they change no result
        self.markets = Markets()  # so that later ticks of two markets under one symbol get the same names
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
        self._single = Single(links, self._stages.sizes, horizons)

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

    def order_watch(self) -> OrderWatch:
        """Lets a replay stop at ticks that a live engine would leave out, since it can be run again."""
        return OrderWatch(self.order, self._roster)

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
        """How many of the symbols' ticks were dropped because they had been seen."""
        return int(self.order.state.tally["repeats"].sum())

    @property
    def unfit(self) -> int:
        """How many were dropped because they put candles that cannot be dated among finer data."""
        return int(self.order.state.tally["unfit"].sum())

    def backtest_also(self, latencies_ns: Sequence[int]) -> Backtest:
        """From now on, also trades the calls at each of these latencies. Snapshots leave that out."""
        backtest = Backtest(self.config, latencies_ns)
        backtest.reserve(len(self.backtest.state.market))
        self._roster.stages["other_latencies"] = backtest
        self._link()
        return backtest

    def snapshot(self, symbols: Iterable[str] | None = None) -> Snapshot:
        """A copy of the state of these symbols, or of all."""
        names = list(self.symbols if symbols is None else symbols)
        first = self.markets.first
        markets = dict(first) if symbols is None else {name: first[name] for name in names if name in first}
        return Snapshot(
            self.config, names, self._stages.copy_of(list(map(self._slot, names))), markets=markets
        )

    def shared_snapshot(self) -> Snapshot:
        """The state of all symbols, not copied. It is good only until the next tick."""
        arrays = {name: array[: len(self.symbols)] for name, array in self._stages.arrays().items()}
        return Snapshot(self.config, self.symbols, arrays, markets=self.markets.first)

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
                carry_over(Pipeline.restore(snapshot)._stages, self._stages, snapshot.symbols, slots)
        except BaseException:
            self._roster.remove(reversed(snapshot.symbols))
            raise
        self.backtest.take_over(snapshot.config, slots)
        self._roster.link(snapshot.symbols)
        for symbol, market in snapshot.markets.items():
            self.markets.first.setdefault(symbol, market)

    @classmethod
    def restore(cls, snapshot: Snapshot, config: Config | None = None, *, extra: Extras = None) -> Self:
        """An engine that goes on as the one that took the snapshot would have."""
        engine = cls(config or snapshot.config, extra=extra)
        engine.adopt(snapshot)
        return engine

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
