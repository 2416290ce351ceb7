"""The stages of an engine, in the order in which a tick passes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config
from stream_engine.decision.gate import Gate
from stream_engine.decision.magnitude import Magnitude
from stream_engine.decision.mixer import Mixer
from stream_engine.engine.extra import Extra
from stream_engine.evaluation.backtest import Backtest
from stream_engine.evaluation.scorekeeper import Scorekeeper
from stream_engine.market.bars import Bars
from stream_engine.market.columns import Columns
from stream_engine.market.features import Features
from stream_engine.market.flows import Flows
from stream_engine.market.inputs import inputs_of
from stream_engine.market.leaders import Leaders
from stream_engine.market.moves import Moves
from stream_engine.market.order import Order
from stream_engine.market.queue import Queue
from stream_engine.market.spread import Spread
from stream_engine.models.leaks import Leaks
from stream_engine.models.registry import MODELS
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import Stage
from stream_engine.records.steps import Sizes


class Stages(NamedTuple):
    config: Config
    by_name: dict[str, Stage[Any]]
    sizes: Sizes

    def arrays(self) -> dict[str, Array]:
        """The whole state as `stage.array`, not copied. There may be more rows than symbols."""
        return {
            f"{name}.{part}": array
            for name, stage in self.by_name.items()
            for part, array in stage.arrays().items()
        }

    def copy_of(self, slots: Sequence[int]) -> dict[str, Array]:
        # Taken as plain bytes, which NumPy copies sooner than records.
        return {
            name: array.view(f"V{array.itemsize}").take(slots, axis=0).view(array.dtype)
            for name, array in self.arrays().items()
        }


def build_stages(config: Config) -> Stages:
    opinions, inputs = MODELS | {"extra": Extra}, len(inputs_of(config))
    by_name: dict[str, Stage[Any]] = {
        "order": Order(config),
        "bars": Bars(config),
        "moves": Moves(config),
        "spread": Spread(config),
        "features": Features(),
        "flows": Flows(config),
        **({"leaders": Leaders(config)} if config.baskets else {}),
        **({"columns": Columns(config)} if config.features else {}),
        "queue": Queue(config, inputs),
        **({"leaks": Leaks(config)} if config.features else {}),
        **{name: model(config, column) for column, (name, model) in enumerate(MODELS.items())},
        "mixer": Mixer(config, opinions),
        "magnitude": Magnitude(config),
        "gate": Gate(config),
        "scorekeeper": Scorekeeper(config),
        "backtest": Backtest(config),
    }
    sizes = Sizes(
        basket=config.basket_width,
        basket_members=sum(map(len, config.baskets)),
        own_features=len(config.features),
        inputs=inputs,
        lanes=len(Lanes(config).table),
        horizons=len(config.horizons),
        models=len(opinions),
    )
    return Stages(config, by_name, sizes)
