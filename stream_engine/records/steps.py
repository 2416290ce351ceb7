"""What the stages hand one another: a piece of the stream, in which each stage fills in its own part."""

from typing import NamedTuple

import numpy as np

from stream_connectors.ticks import CANDLE, LEVELS, TICK
from stream_engine.compiled.kernel import Array, Record, inline, view
from stream_engine.compiled.lines import aligned, whole_lines
from stream_engine.records.signals import SIGNAL
from stream_engine.records.trades import TRADE

NOBODY = -1  # in place of a slot
LEVEL = 1e-12  # a smaller relative move is no move
SEATS = 4  # the most members of its basket that give a symbol inputs of their own
CONDITIONS = 3
LESSONS_A_STEP = 8  # in each lane; after a lull the rest wait for the next steps

COUNTS = np.dtype(
    [
        ("ticks", "i8"),
        ("steps", "i8"),
        ("has_candles", "i8"),
        ("deeper_levels", "i8"),
        ("own_features", "i8"),  # 0 if these ticks have none
        ("unfit", "i8"),  # ticks left out because the candles among them cannot be dated
        ("trades", "i8"),
    ]
)

# How a symbol's market stood after one tick.
TAPE = np.dtype(
    [
        ("slot", "i8"),
        ("ts", "i8"),  # the symbol's latest time, which does not run backwards
        ("era", "i8"),  # changes where ticks were lost, or a date proved wrong; no outcome spans that
        ("price", "f8"),  # tracked
        ("bid", "f8"),  # both NaN unless the price is their mid
        ("ask", "f8"),
        ("spread_bps", "f8"),  # what a round trip would pay
        ("candle_ns", "i8"),  # the usual length of the symbol's candles; 0 for other ticks
        ("overtaken_by", "f8"),  # how much later a row of features that came before it is dated; or 0
        ("taken", "?"),  # false for a repeat, and for a row that is no market tick; then all else is void
        ("priced", "?"),  # false if it has only the user's features
        ("leaps", "?"),  # far ahead of the last: after a pause, or wrongly dated
        ("rewinds", "?"),  # shows that the last leap was a wrong date
        ("late", "?"),  # older than the tick that set the tracked price
        ("restates", "?"),  # the standing quote, sizes and all
        ("rounded", "?"),  # the symbol's stamps, to whole seconds
    ],
    align=True,
)

# What the other members of its basket see of a symbol after one tick.
PULSE = np.dtype(
    [
        ("ts", "i8"),
        ("path", "f8"),  # the sum of all its returns, in basis points
        *[(name, "f4") for name in ("signs", "order_flow", "fast_trades", "medium_trades")],  # fading sums
        ("imbalance", "f4"),
        ("close_in_range", "f4"),
        ("known", "?"),
        ("rounded", "?"),
    ],
    align=True,
)

STEP = np.dtype(
    [
        # From the bars.
        ("slot", "i8"),  # the symbol's place in every stage's arrays
        ("seq", "i8"),
        ("ts", "i8"),
        ("era", "i8"),
        ("tick", "i8"),  # the one in this piece that closed it
        ("tape_end", "i8"),  # how many of the piece's ticks came before it; a time bar's closer does not
        ("price", "f8"),
        ("bid", "f8"),  # both NaN unless the price is their mid
        ("ask", "f8"),
        ("imbalance", "f4"),  # of the queues, from -1 (all on the ask) to 1
        ("volume", "f4"),
        ("trade_price", "f8"),  # the step's last trade; NaN if it had none
        ("side", "i1"),  # the takers', on balance
        ("members", "i1"),  # of the symbol's basket, itself included
        ("stale", "?"),
        ("turns_to_quotes", "?"),  # its price is the first mid, after a history of trades alone
        ("rounded", "?"),  # its time, so that it may have come later than another symbol's step of that time
        ("spread_bps", "f8"),  # what a call must cover besides fees; infinite while it cannot be estimated
        # From the moves. A lull, a split or an absurd print is a break.
        ("move", "f8"),  # log return since the last step; 0 at a break
        ("usual_move", "f8"),  # running mean size of the moves that are not level
        ("volatility", "f8"),  # running root mean square of `move`; 0 until the price has moved
        ("spacing", "f8"),  # the usual time between steps, in nanoseconds; 0 until known
        ("gap", "f8"),  # time since the last step, as a multiple of that
        ("unbroken", "i8"),  # steps since the last break
        # From the flows: how the rate of moves, the volatility and the spread (of candles, the
        # volume) compare with the usual.
        ("conditions", "f4", CONDITIONS),
        # From the spread: `spread_bps` by the quotes alone, whatever is stated; infinite with none.
        ("quoted_bps", "f4"),
        # From the leaders: the seated members' places in the symbol's basket.
        ("seats", "i1", SEATS),
        ("trails", "?"),  # a seated member was seen later than the symbol's own latest tick
        # From the queue: the lessons to learn before this step is forecast.
        ("first_lesson", "i8"),
        ("end_lesson", "i8"),
    ],
    align=True,
)

# Where a stage may keep its notes on a forecast until the lesson comes: -1 where there will be none.
TICKET = np.dtype(
    [
        ("place", "i4"),
        ("study", "i4"),  # a place among the few that the costly models learn from
        ("span", "f8"),  # steps in a horizon, as things stand
        ("afresh", "i8"),  # 1 if the skill shown so far may have been bounce, which the new price lacks
    ]
)

# What became of an earlier step.
LESSON = np.dtype(
    [
        ("lane", "i4"),
        ("place", "i4"),  # this and the next: as on that step's ticket
        ("study", "i4"),
        ("change", "i1"),  # 1 up, -1 down, 0 level: what is scored
        ("outcome", "i1"),  # what is learned: the same, but 0 unless it teaches
        ("teaches", "?"),  # false if a break lies between
        ("is_trial", "?"),  # the trials of a lane do not overlap
        ("seq", "i8"),
        ("bps", "f4"),  # the move, if `outcome` is not 0
        ("span", "f4"),  # steps since then
        ("overlap", "f8"),  # how many of the lane's lessons share a horizon
        ("weight", "f8"),  # its worth in samples
        ("study_overlap", "f8"),  # the same two among the studied lessons
        ("study_weight", "f8"),
    ],
    align=True,
)


class Piece(NamedTuple):
    """Ticks of any mix of symbols, and all that follows from them. `counts` says how much is filled."""

    counts: Array  # one of COUNTS
    ticks: Array  # TICK, with `symbol` as the slot; this and the next three are as in a TickBatch
    candles: Array
    depth: Array
    own_features: Array
    tape: Array  # TAPE, for each tick
    pulses: Array  # PULSE, for each tick; filled only if there are baskets
    steps: Array  # STEP
    returns: Array  # steps × basket width, in volatilities: own `move` first, then the other members'
    inputs: Array  # steps × inputs, each within about ±1, and zeros up to whole lines
    tickets: Array  # steps × lanes
    lessons: Array  # LESSON
    past_inputs: Array  # lessons × inputs: those of a studied lesson's step
    opinions: Array  # steps × horizons × models: each model's p_up, NaN where it abstains
    signals: Array  # steps × horizons
    trades: Array  # TRADE: those that the backtest finished


class Sizes(NamedTuple):
    """The widths of a piece's arrays."""

    basket: int = 1
    basket_members: int = 0  # in all baskets together; one tick can close their time bars too
    own_features: int = 0
    inputs: int = 1
    lanes: int = 1
    horizons: int = 1
    models: int = 1

    def most_steps(self, ticks: int) -> int:
        return ticks + self.basket_members


def blank_piece(ticks: int, sizes: Sizes) -> Piece:
    steps = sizes.most_steps(ticks)
    lessons = steps * sizes.lanes * LESSONS_A_STEP
    return Piece(
        np.zeros(1, COUNTS),
        np.zeros(ticks, TICK),
        np.zeros(ticks, CANDLE),
        np.zeros((ticks, LEVELS - 1, 4)),
        np.zeros((ticks, sizes.own_features)),
        np.zeros(ticks, TAPE),
        np.zeros(ticks, PULSE),
        np.zeros(steps, STEP),
        np.zeros((steps, sizes.basket), np.float32),
        aligned((steps, whole_lines(sizes.inputs)), np.float32),
        np.zeros((steps, sizes.lanes), TICKET),
        np.zeros(lessons, LESSON),
        aligned((lessons, whole_lines(sizes.inputs)), np.float32),
        np.full((steps, sizes.horizons, sizes.models), np.nan),
        np.zeros((steps, sizes.horizons), SIGNAL),
        np.zeros(2 * steps * sizes.horizons, TRADE),  # a tick can finish a trade and the one queued after it
    )


@inline
def step_count(piece: Piece) -> int:
    return int(piece.counts[0].steps)


@view
def lessons_of(piece: Piece, step: Record) -> Array:
    lessons: Array = piece.lessons[step.first_lesson : step.end_lesson]
    return lessons
