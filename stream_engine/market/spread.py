"""The spread that a round trip pays: as the user states it, as it is quoted, or else estimated from trades.

Where trades give the taker's side, the price moves by one spread, on average, whenever the side changes.
Without sides the estimate is Roll's, from how far successive price changes undo each other.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel, uncompiled
from stream_engine.compiled.maths import follow, settling_rate
from stream_engine.config.engine import Config
from stream_engine.market.blend import BLEND, is_blend, watch_move
from stream_engine.market.lag import LAG, catch_up_bps, pass_time, watch_prices
from stream_engine.market.moves import FIRST_JUMP, JUMP_MOVES, SMALLEST_JUMP
from stream_engine.records.stage import ANY_NUMBER, SIGN, Limits, Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

MEMORY = 2000.0  # price changes, changes of side, or quoted steps
FEWEST_MOVES = 16  # before which there is no estimate, and so no call
SURE = 3.0  # standard errors by which the sides must show a spread
LONG_GAP, LONG_GAP_SPACINGS = 30 * 86400e9, 10.0  # after both, the market may be another one
GAP_MEMORY = 100.0
WIDEST_BPS = 1e4
WIDEST_BOUNCE_BPS = 500  # a wider one is more likely between instruments than between bid and ask

Source = Literal["stated", "quoted", "sides", "prices", "unknown"]

# The means are of relative price changes.
ESTIMATE = np.dtype(
    [
        ("bps", "f8"),
        ("price", "f8"),
        ("side", "i8"),
        ("moves", "i8"),  # this and the next four: of changes that are not level
        ("last_move", "f8"),
        ("mean_size", "f8"),
        ("mean_square", "f8"),
        ("mean_product", "f8"),  # of each with the one before
        ("flips", "i8"),  # this and the next two: of changes towards a new side
        ("mean_flip", "f8"),
        ("mean_flip_square", "f8"),
        ("by_sides", "?"),
    ],
    align=True,
)
COVER = np.dtype(
    [
        ("ts", "i8"),
        ("gaps", "i8"),
        ("usual_gap", "f8"),  # between ticks at different times; 0 until there has been one
        ("gap_from", "i8"),  # the longest of the long gaps; both 0 if there was none
        ("gap_to", "i8"),
        ("on_candles", "i8"),  # whether the latest trade came as a candle
        ("quoted_steps", "i8"),
        ("quoted_bps", "f8"),  # their running mean
        ("is_quoted", "?"),  # the latest step
    ],
    align=True,
)


class SpreadState(NamedTuple):
    cover: Array
    estimates: Array  # one from single trades, and one from candles
    lag: Array
    blend: Array


class SpreadSettings(NamedTuple):
    stated_bps: float  # NaN if none is


class Spread(Stage[SpreadState]):
    def __init__(self, config: Config) -> None:
        stated = math.nan if config.spread_bps is None else float(config.spread_bps)
        blank = SpreadState(
            np.zeros((), COVER), np.zeros(2, ESTIMATE), np.zeros((), LAG), np.zeros((), BLEND)
        )
        super().__init__(_advance, blank, SpreadSettings(stated))

    def usual(self, slot: int) -> tuple[float | None, Source]:
        """The spread of late in basis points, and how it is known."""
        cover = self.state.cover[slot]
        if not math.isnan(self.settings.stated_bps):
            return self.settings.stated_bps, "stated"
        if cover["is_quoted"]:
            return round(float(cover["quoted_bps"]), 12), "quoted"
        estimate = self.state.estimates[slot, cover["on_candles"]]
        if estimate["moves"] < FEWEST_MOVES or not estimate["bps"]:
            return None, "unknown"
        return float(estimate["bps"]), "sides" if estimate["by_sides"] else "prices"

    def seems_blended(self, slot: int) -> bool:
        """Whether the price leaps back and forth, as between several instruments."""
        spread, source = self.usual(slot)
        if self.state.cover["is_quoted"][slot]:
            blend = self.state.blend[slot].view(np.recarray)
            return uncompiled(is_blend)(blend, self.state.cover["quoted_bps"][slot])
        return source != "stated" and (spread or 0) > WIDEST_BOUNCE_BPS

    def longest_gap(self, slot: int) -> tuple[int, int] | None:
        """From when to when the symbol had no ticks, if that was ever for very long."""
        cover = self.state.cover[slot]
        return (int(cover["gap_from"]), int(cover["gap_to"])) if cover["gap_to"] else None

    def usual_gap_ns(self, slot: int) -> float:
        return float(self.state.cover["usual_gap"][slot])

    def limits(self) -> Limits:
        times = dict.fromkeys(["cover.ts", "cover.gap_from", "cover.gap_to"], ANY_NUMBER)
        return times | {"cover.on_candles": (0, 1), "estimates.side": SIGN}


@kernel
def _advance(piece: Piece, state: SpreadState, settings: SpreadSettings) -> None:
    steps, done = step_count(piece), 0
    for i in range(piece.counts[0].ticks + 1):
        while done < steps and piece.steps[done].tape_end <= i:
            step = piece.steps[done]
            cover = state.cover[step.slot]
            estimate = state.estimates[step.slot, cover.on_candles]
            step.spread_bps = _spread_bps(step, estimate, settings.stated_bps)
            cover.is_quoted, step.quoted_bps = step.bid > 0, np.inf
            if cover.is_quoted:
                cover.quoted_steps += 1
                rate = settling_rate(cover.quoted_steps, MEMORY)
                cover.quoted_bps = follow(cover.quoted_bps, step.spread_bps, rate)
                # A locked book has opened again before an order is there.
                if step.ask <= step.bid and np.isnan(settings.stated_bps):
                    step.spread_bps = cover.quoted_bps
                watch_move(state.blend[step.slot], step.move)
                blended = is_blend(state.blend[step.slot], cover.quoted_bps)
                catch_up = catch_up_bps(state.lag[step.slot])
                step.spread_bps += np.inf if blended else catch_up
                step.quoted_bps = _spread_bps(step, estimate, np.nan) + catch_up
            elif np.isnan(settings.stated_bps) and not _is_usable(estimate):
                step.spread_bps = np.inf
            done += 1
        if i < piece.counts[0].ticks and piece.tape[i].taken and piece.tape[i].priced:
            tick, entry = piece.ticks[i], piece.tape[i]
            cover, estimates = state.cover[entry.slot], state.estimates[entry.slot]
            _mind_gaps(cover, estimates, state.lag[entry.slot], entry)
            if not entry.late:
                watch_prices(state.lag[entry.slot], tick.price, entry.bid, entry.ask)
            price = tick.price if tick.price > 0 or entry.bid > 0 else entry.price
            if price > 0 and not entry.late:
                cover.on_candles = piece.counts[0].has_candles and piece.candles[i].open > 0
                # A candle shows two trades: its open, and then its close.
                for is_close in range(1 - cover.on_candles, 2):
                    shown, side = price if is_close else piece.candles[i].open, tick.side
                    _learn(estimates[cover.on_candles], shown, 0 if cover.on_candles else side)
            entry.spread_bps = _spread_bps(entry, estimates[cover.on_candles], settings.stated_bps)


@inline
def _spread_bps(market: Record, estimate: Record, stated_bps: float) -> float:
    """A crossed quote pays nobody."""
    if not np.isnan(stated_bps):
        return stated_bps
    if market.bid > 0:
        return float(1e4 * (max(market.ask - market.bid, 0.0) / market.price))
    return float(estimate.bps)


@inline
def _is_usable(estimate: Record) -> bool:
    return bool(estimate.moves >= FEWEST_MOVES and estimate.bps < WIDEST_BPS)


@inline
def _mind_gaps(cover: Record, estimates: Array, lag: Record, entry: Record) -> None:
    gap = float(entry.ts) - float(cover.ts)
    if entry.rewinds and entry.ts < cover.gap_to:  # it was only a wrong date
        cover.gap_from = cover.gap_to = 0
    if gap > LONG_GAP and gap > LONG_GAP_SPACINGS * cover.usual_gap > 0:
        if gap > float(cover.gap_to) - float(cover.gap_from):
            cover.gap_from, cover.gap_to = cover.ts, entry.ts
        cover.quoted_steps = 0
        for estimate in estimates:
            estimate.bps = estimate.price = estimate.last_move = 0.0
            estimate.moves = estimate.flips = 0
    if gap > 0 and cover.ts:
        cover.gaps += 1
        longest = LONG_GAP_SPACINGS * cover.usual_gap if cover.usual_gap else gap
        cover.usual_gap = follow(cover.usual_gap, min(gap, longest), settling_rate(cover.gaps, GAP_MEMORY))
        if lag.bid and lag.traded:
            pass_time(lag, min(gap, longest) / cover.usual_gap, settling_rate(cover.quoted_steps + 1, MEMORY))
    cover.ts = entry.ts


@inline
def _learn(estimate: Record, price: float, side: int) -> None:
    before, flipped = estimate.price, side * estimate.side < 0
    estimate.price, estimate.side = price, side
    if not before or (price == before and not flipped):
        return
    move = (price - before) / (price / 2 + before / 2)
    limit = max(
        JUMP_MOVES * estimate.mean_size, SMALLEST_JUMP if estimate.moves >= FEWEST_MOVES else FIRST_JUMP
    )
    if abs(move) >= LEVEL:
        estimate.moves += 1
        rate, size = settling_rate(estimate.moves, MEMORY), min(abs(move), limit)
        move = math.copysign(size, move)  # so that one bad print does not become the spread
        estimate.mean_size = follow(estimate.mean_size, size, rate)
        estimate.mean_square = follow(estimate.mean_square, size * size, rate)
        product = move * estimate.last_move if size < limit else 0.0
        estimate.mean_product = follow(estimate.mean_product, product, rate)
        estimate.last_move = move if size < limit else 0.0
    if flipped:
        estimate.flips += 1
        rate = settling_rate(estimate.flips, MEMORY)
        estimate.mean_flip = follow(estimate.mean_flip, side * move, rate)
        estimate.mean_flip_square = follow(estimate.mean_flip_square, move * move, rate)

    shown = min(estimate.flips, MEMORY) * estimate.mean_flip**2
    estimate.by_sides = shown > SURE**2 * estimate.mean_flip_square
    if estimate.by_sides:
        spread = abs(estimate.mean_flip)  # a feed may give the maker's side
    elif estimate.mean_product < 0:  # Roll's doubles the spread when every change is a bounce, hence the cap
        spread = min(2 * np.sqrt(-estimate.mean_product), estimate.mean_square / estimate.mean_size)
    else:
        spread = 0.0
    estimate.bps = min(1e4 * spread, WIDEST_BPS)
