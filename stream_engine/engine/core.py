"""The engine as users call it: ticks one at a time or as tables, scorecards, explanations and saving."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.meaning.markets import Markets
from stream_connectors.validation import pack_named, pack_tick
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.engine.influence import Pushes, latest_pushes, leads_of, recorded_pushes
from stream_engine.engine.pipeline import Extras, Pipeline
from stream_engine.engine.refusals import UNFIT_CANDLES
from stream_engine.engine.roster import symbols_in
from stream_engine.engine.single import UNFIT
from stream_engine.engine.snapshot import Snapshot
from stream_engine.evaluation.card import Card
from stream_engine.market.leaders import Leaders
from stream_engine.models.leaks import Leaks
from stream_engine.records.signals import SIGNAL, Signal, SignalBatch, signal_frame

if TYPE_CHECKING:
    import pandas as pd

Number = float | str | None
Label = int | str | None


class Engine(Pipeline):
    """Learns from ticks and forecasts each symbol's price at each horizon.

    Takes a `Config`, its settings as keywords, or both. `extra` is a river classifier to be mixed in as a
    further opinion. One engine is for one thread at a time.
    """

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
            more |= {"ts": ts, "price": price, "size": size, "side": side, "bid": bid, "ask": ask}
            more |= {"bid_size": bid_size, "ask_size": ask_size, "id": id}
            tick = pack_named(more, self.config.features)
            single.load(tick, self._admit(symbol) if slot is None else slot)
        else:
            single.tick[:] = pack_tick(slot or 0, ts, price, size, side, bid, ask, bid_size, ask_size, id)
            if slot is None:
                single.slot[0] = self._admit(symbol)
        run = single.run  # Python would look for a method first
        if (values := run(roster.symbols)) is not None:
            return Signal(*values)
        if single.counts[UNFIT]:
            single.counts[UNFIT] = 0
            raise InputError(UNFIT_CANDLES)
        return None

    def last_update(self) -> list[Signal]:
        """Every signal of the last `update`: of each horizon, and of each member whose time bar it closed."""
        return self._single.signals(self.symbols, self.horizons)

    def replay(self, ticks: "pd.DataFrame", *, symbol: str | None = None, tz: str = "UTC") -> "pd.DataFrame":
        """Takes a table of ticks and gives a table of signals. What is learned carries on.

        If it is refused or interrupted, the engine is left as it was.
        """
        from stream_connectors.files.frames import frame_batches
        from stream_connectors.files.tally import Tally

        config, markets = self.config, Markets(self.markets.first)
        tally = Tally("the table", "row", markets)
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
            steps = self._stages.sizes.most_steps(sum(len(batch.rows) for batch in batches))
            signals = signal_frame(
                map(self.process, batches) if batches else [empty], steps * len(self.horizons)
            )
            watch.check()
            for name, count in (+tally.repeats).items():  # dropped while the table was put in order
                self.order.state.tally["repeats"][self._roster.slots[name]] += count
        self.markets = markets
        return signals

    def latest_times(self) -> Array:
        """By slot, the time that each symbol has reached."""
        times: Array = self.order.state.clock["ts"][: len(self.symbols)]
        return times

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


def _unpickled(state: bytes, extra: Extras) -> Engine:
    return Engine.restore(Snapshot.from_bytes(state), extra=extra)
