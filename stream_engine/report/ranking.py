"""The page's rows: each symbol at each horizon."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from stream_engine.config.engine import Horizon
from stream_engine.engine.core import Engine
from stream_engine.evaluation.card import Card
from stream_engine.evaluation.scores import ranked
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


def ranked_lanes(engine: Engine, history: History, cards: Mapping[str, Card]) -> list[Lane]:
    """Best first. A symbol ranks as its best lane does."""
    numbers = history.numbers(engine.symbols, engine.horizons)[1].tolist()
    ranks: dict[str, int] = {}
    lanes = []
    for symbol, card in ranked(cards):
        slot, horizon = engine.slots[symbol], engine.horizons.index(card["horizon"])
        steps, trades, forecasts, equity, _ = history.totals[number := numbers[slot][horizon]].item()
        same = trades == card["round_trips"] and math.isclose(equity, card["total_bps"], abs_tol=1e-3)
        rank, forecast = ranks.setdefault(symbol, len(ranks)), forecasts / steps if steps else None
        lanes.append(Lane(symbol, rank, slot, horizon, number, card, steps, forecast, same))
    return lanes
