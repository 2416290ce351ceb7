"""The page's rows: each symbol at each horizon, with the best symbol first."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from stream_engine.config.engine import Horizon
from stream_engine.engine.core import Engine
from stream_engine.evaluation.card import VERDICTS, Card
from stream_engine.report.history import History


class Lane(NamedTuple):
    symbol: str
    rank: int  # the symbol's
    slot: int
    horizon: int  # its place among the engine's
    number: int  # in the history
    card: Card
    steps: int  # that the history saw
    forecast_bps: float | None  # the mean size of `expected_bps` over them
    has_every_trade: bool  # whether the history's trades are all those of the card

    @property
    def link(self) -> str:
        return f"#{self.rank}/{self.horizon}"

    @property
    def length(self) -> int:
        return Horizon.of(self.card["horizon"]).length


def merit(card: Card) -> tuple[int, float]:
    """Lower is better: by verdict, and then by skill."""
    return VERDICTS.index(card["verdict"]), -(card["skill"] or 0)


def ranked_lanes(engine: Engine, history: History, cards: Mapping[str, Card]) -> list[list[Lane]]:
    """Each symbol's lanes, in the order of the horizons. A symbol ranks as its best lane does."""
    numbers = history.numbers(engine.symbols, engine.horizons)[1].tolist()
    own = {symbol: list(card.get("by_horizon", {"": card}).values()) for symbol, card in cards.items()}

    def lane(symbol: str, rank: int, horizon: int) -> Lane:
        slot = engine.slots[symbol]
        total = history.totals[number := numbers[slot][horizon]]
        steps = int(total["steps"])
        forecast = float(total["forecast_bps"]) / steps if steps else None
        card = own[symbol][horizon]
        same = total["trades"] == card["round_trips"] and math.isclose(
            total["equity"], card["total_bps"], abs_tol=1e-3
        )
        return Lane(symbol, rank, slot, horizon, number, card, steps, forecast, bool(same))

    ranked = sorted(own, key=lambda symbol: min(map(merit, own[symbol])))
    return [
        [lane(name, rank, index) for index in range(len(engine.horizons))] for rank, name in enumerate(ranked)
    ]
