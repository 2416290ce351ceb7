"""The inputs of the network: each one's name, its place in a step's row, and where it comes from.

An input that a feed lacks stays 0, and the network spends nothing on it. None depends on the scale of
prices or sizes.
"""

from typing import NamedTuple

from stream_engine.config.engine import Config
from stream_engine.records.steps import SEATS

SOURCES = PRICE, BARS, TRADES, QUOTES, DEPTH, CANDLES, CLOCK, BASKET = (
    *("price", "inside_bars", "trades", "quotes", "depth", "candles", "time_of_day", "basket"),
)
SEAT, COLUMN = "seat", "column"

# Sums that fade in time do so over these spans, in bars or in usual spacings of steps.
SPANS = (1.2, 8.0, 50.0)
_PACES = ("fast", "medium", "slow")


class Input(NamedTuple):
    name: str
    source: str
    # The prior variance of its weight, in units of 1 / ridge. With None it shares the prior of its kind.
    breadth: float | None = None
    owner: int = 0  # which seat or column


_OWN: list[Input] = []


def _declare(source: str, *names: str, breadth: float | None = None) -> range:
    _OWN.extend(Input(name, source, breadth) for name in names)
    return range(len(_OWN) - len(names), len(_OWN))


def _faded(source: str, name: str) -> int:
    return _declare(source, *(f"{name}_{pace}" for pace in _PACES))[0]


# Worked out from the steps.
RETURN, PREVIOUS_RETURN = _declare(PRICE, "return", "previous_return")
TREND_4, TREND_2, TREND_16, TREND_128 = _declare(PRICE, "trend_4", "trend_2", "trend_16", "trend_128")
CLOCK_TREND_FAST, CLOCK_TREND_SLOW = _declare(PRICE, "clock_trend_fast", "clock_trend_slow")
(VOLUME_TREND,) = _declare(TRADES, "volume_trend", breadth=1.5)
(SIGNED_VOLUME,) = _declare(TRADES, "signed_volume")
(BASKET_RETURN,) = _declare(BASKET, "basket_return")
RANGE_8, RANGE_32, LAST_MOVE = _declare(PRICE, "range_8", "range_32", "last_move")
LAST_MOVE_BY_AGE, LAST_MOVE_BY_GAP = _declare(PRICE, "last_move_by_age", "last_move_by_gap")
LAST_MOVE_BY_SIZE, FLOW = _declare(TRADES, "last_move_by_size", "flow")
IMBALANCE, IMBALANCE_CHANGE = _declare(QUOTES, "imbalance", "imbalance_change")
LAST_MOVE_BY_SPREAD, TREND_BY_SPREAD = _declare(QUOTES, "last_move_by_spread", "trend_by_spread")
(SPREAD_CHANGE,) = _declare(QUOTES, "spread_change")
CONSTANT, RANGE_2, RANGE_128 = _declare(PRICE, "constant", "range_2", "range_128")
DAY_SINE, DAY_COSINE = _declare(CLOCK, "day_sine", "day_cosine")
HALF_DAY_SINE, HALF_DAY_COSINE = _declare(CLOCK, "half_day_sine", "half_day_cosine")

# Worked out from every tick. These are divided by their own running size.
FIRST_SCALED = RETURNS = _faded(PRICE, "returns")
SIGNS = _faded(PRICE, "signs")
TRADE_FLOW = _faded(TRADES, "trade_flow")
ORDER_FLOW = _faded(QUOTES, "order_flow")
_faded(DEPTH, "deep_order_flow")
LAST_RETURNS, LAST_SIGNS, RETURNS_BY_ACTIVITY = _declare(
    PRICE, "last_returns", "last_signs", "returns_by_activity"
)
QUEUE_DIFFERENCE, IMBALANCE_BY_SPREAD = _declare(QUOTES, "queue_difference", "imbalance_by_spread")
LEVEL_GAPS = _declare(DEPTH, "gaps_2", "gaps_3", "gaps_5")[0]
(LAST_MOVE_SIZE,) = _declare(PRICE, "last_move_size")
# Only where a bar hides ticks that the steps would show.
INSTANT_RETURNS, INSTANT_SIGNS = _declare(BARS, "returns_instant", "signs_instant")
MANY_RETURNS, MANY_SIGNS = _declare(BARS, "many_returns", "many_signs")
WICKS, HEAVY_RETURNS, RETURNS_BY_VOLUME = _declare(CANDLES, "wicks", "heavy_returns", "returns_by_volume")
(DEEP_IMBALANCE_BY_ACTIVITY,) = _declare(DEPTH, "deep_imbalance_by_activity")
END_SCALED = len(_OWN)
# These lie within ±1 as they are.
(LAST_TICK_MOVE,) = _declare(PRICE, "last_tick_move")
THIN_QUEUE, QUEUE_RATIO = _declare(QUOTES, "thin_queue", "queue_ratio")
LEVEL_IMBALANCES = _declare(DEPTH, "imbalance_2", "imbalance_3")[0]
DEEP_IMBALANCE, DEEP_IMBALANCE_CHANGE = _declare(DEPTH, "deep_imbalance", "deep_imbalance_change")
CLOSE_AT_EDGE, CLOSE_IN_FOUR = _declare(CANDLES, "close_at_edge", "close_in_four")
# Whether a move goes on or turns back depends on the state of the market.
(TREND_BY_VOLATILITY,) = _declare(PRICE, "trend_by_volatility")
(RETURN_BY_EDGE,) = _declare(CANDLES, "return_by_edge")
STRETCH_BY_SINE, STRETCH_BY_COSINE = _declare(CLOCK, "stretch_by_half_day_sine", "stretch_by_half_day_cosine")

# Most markets lean one way or the other on these, so their priors are wide and they are learned first.
# All but the first are means of the inputs above, and stand in for starting weights.
(CLOSE_IN_RANGE,) = _declare(CANDLES, "close_in_range", breadth=3.5)
(STRETCH,) = _declare(PRICE, "stretch", breadth=5.0)
(TRADE_PRESSURE,) = _declare(TRADES, "trade_pressure", breadth=3.5)
(BOOK_PRESSURE,) = _declare(QUOTES, "book_pressure", breadth=35.0)
(BASKET_PRESSURE,) = _declare(BASKET, "basket_pressure", breadth=3.5)
OWN_COUNT = len(_OWN)

# Of each member of the basket that has a seat. The first seven are divided by their running size.
SEAT_INPUTS = (
    *("signs", "order_flow", "trade_flow_fast", "trade_flow_medium", "gap_fast", "gap_slow", "unanswered"),
    *("imbalance", "close_in_range"),
)
# Of each of the user's own columns.
COLUMN_INPUTS = ("level", "surprise", "change")


def seat_count(config: Config) -> int:
    return min(config.basket_width - 1, SEATS)


def first_column_input(config: Config) -> int:
    return OWN_COUNT + seat_count(config) * len(SEAT_INPUTS)


def inputs_of(config: Config) -> list[Input]:
    """In the order of a step's row."""
    seats = [
        Input(f"seat_{seat + 1}.{name}", SEAT, owner=seat)
        for seat in range(seat_count(config))
        for name in SEAT_INPUTS
    ]
    columns = [
        Input(f"{column}.{name}", COLUMN, owner=index)
        for index, column in enumerate(config.features)
        for name in COLUMN_INPUTS
    ]
    return [*_OWN, *seats, *columns]
