"""Each step's move and volatility.

Lulls, splits and absurd prints are cut out here, so that no model learns from one.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import clip, follow, settling_rate
from stream_engine.config.engine import Config
from stream_engine.records.stage import ANY_NUMBER, Limits, OfBasket, Stage
from stream_engine.records.steps import LEVEL, Piece, step_count

MEMORY = 256.0  # steps over which sizes of moves are averaged
SPACING_MEMORY = 1024.0
LULL_SPACINGS, SHORTEST_LULL = 50.0, 60e9
JUMP_MOVES, SMALLEST_JUMP, FIRST_JUMP = 20.0, 0.002, 0.25
LARGEST_RETURN = 8.0  # in volatilities

PATH = np.dtype(
    [
        ("price", "f8"),
        ("price_before_jump", "f8"),  # 0 unless the last step jumped
        ("clock", "i8"),
        ("era", "i8"),
        ("unbroken_since", "i8"),
        ("spacing", "f8"),
        ("spacings", "i8"),
        ("moves", "i8"),
        ("usual_move", "f8"),  # this and the next: of moves that are not level
        ("square_move", "f8"),
        ("moving_share", "f8"),
    ],
    align=True,
)


class MoveState(NamedTuple):
    path: Array
    basket_variance: OfBasket


class Moves(Stage[MoveState]):
    def __init__(self, config: Config) -> None:
        blank = MoveState(np.zeros((), PATH), np.zeros(config.basket_width))
        super().__init__(_advance, blank, None)

    def limits(self) -> Limits:
        return {"path.clock": ANY_NUMBER}


@kernel
def _advance(piece: Piece, state: MoveState, _: None) -> None:
    for i in range(step_count(piece)):
        step = piece.steps[i]
        path = state.path[step.slot]
        if step.seq == 1:
            path.price, path.clock, path.unbroken_since = step.price, step.ts, 1
        after_lull = _follows_lull(path, step) or step.era != path.era
        path.era, step.spacing = step.era, path.spacing
        step.move = _guarded_move(path, step, after_lull)
        step.usual_move, step.volatility = path.usual_move, _volatility(path, step)
        step.unbroken = step.seq - path.unbroken_since

        returns = piece.returns[i]
        returns[0] = clip(step.move / step.volatility, LARGEST_RETURN) if step.move else 0.0
        for j in range(1, step.members):
            returns[j] = _scaled(
                state.basket_variance[step.slot], j, 0.0 if after_lull else returns[j], step.seq
            )


@inline
def longest_gap(spacing: float) -> float:
    """A longer one is a pause."""
    return max(LULL_SPACINGS * spacing, SHORTEST_LULL) if spacing > 1 else np.inf


@inline
def longest_move(usual_move: float, moves: int) -> float:
    """A longer one is a jump."""
    return max(JUMP_MOVES * usual_move, SMALLEST_JUMP if moves >= 8 else FIRST_JUMP)


@inline
def _follows_lull(path: Record, step: Record) -> bool:
    gap = float(max(step.ts - path.clock, 0))
    path.clock = step.ts  # not the latest time seen, or one wrong date would hide every later lull
    longest = longest_gap(path.spacing)
    if gap or path.spacings:
        path.spacings += 1
        path.spacing = follow(path.spacing, min(gap, longest), settling_rate(path.spacings, SPACING_MEMORY))
    step.gap = min(gap / path.spacing, 1e3) if gap else 0.0
    return bool(gap > longest)


@inline
def _guarded_move(path: Record, step: Record, after_lull: bool) -> float:
    """The log return, or 0 for a jump. If the next price undoes a jump, that was a bad print."""
    limit = longest_move(path.usual_move, path.moves)
    move = _log_return(path.price, step.price)
    if path.price_before_jump:
        around = _log_return(path.price_before_jump, step.price)
        if abs(around) < abs(move):
            move, path.unbroken_since = around, step.seq
    jumped = abs(move) > limit
    path.price_before_jump = path.price if jumped else 0.0
    path.price = step.price
    if move and not after_lull:  # jumps count too, so that a lasting rise in volatility becomes usual
        path.usual_move = follow(
            path.usual_move, min(abs(move), limit), settling_rate(path.moves + 1, MEMORY)
        )
    if jumped or after_lull:
        path.unbroken_since = step.seq
        return 0.0
    return move


@inline
def _log_return(before: float, after: float) -> float:
    # The ratio of two finite prices can overflow.
    return clip(np.log(after / before), 1e3) if abs(after - before) >= LEVEL * before else 0.0


@inline
def _volatility(path: Record, step: Record) -> float:
    """The size of moves and their frequency are averaged apart, so that a long flat spell forgets neither."""
    if step.move:
        path.moves += 1
        path.square_move = follow(path.square_move, step.move**2, settling_rate(path.moves, MEMORY))
    path.moving_share = follow(path.moving_share, step.move != 0, settling_rate(step.seq, 4 * MEMORY))
    return float(np.sqrt(path.square_move * max(path.moving_share, 1e-3)))


@inline
def _scaled(variances: Array, member: int, move: float, seq: int) -> float:
    """Another member's return in its own volatilities. The clip keeps an absurd print out of them."""
    if abs(move) < LEVEL:
        move = 0.0
    elif variances[member] > LEVEL**2:
        move = clip(move, JUMP_MOVES * np.sqrt(variances[member]))
    variances[member] = follow(variances[member], move**2, settling_rate(seq, 4 * MEMORY))
    return clip(move / np.sqrt(variances[member]), LARGEST_RETURN)
