"""The inputs from a basket's other members.

Each symbol keeps a record of how well each member's moves foretell its own. The few best have a seat, and
only those give inputs, so a step's cost grows no faster than the basket.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel, uncompiled
from stream_engine.compiled.maths import fading, follow, settling_rate, squash, standardise
from stream_engine.config.engine import Config
from stream_engine.market.clock import may_be_later
from stream_engine.market.inputs import BASKET_PRESSURE, OWN_COUNT, SEAT_INPUTS, SPANS, seat_count
from stream_engine.records.stage import ANY_NUMBER, Limits, Stage
from stream_engine.records.steps import NOBODY, PULSE, Piece, step_count

SIGNS, ORDER_FLOW, FAST_TRADES, MEDIUM_TRADES, FAST_GAP, SLOW_GAP, UNANSWERED, IMBALANCE, CLOSE = range(9)
_WIDTH = len(SEAT_INPUTS)
GAP_MEMORIES = (20.0, 200.0)  # steps
RECENT_KEPT = 0.6  # of the recent returns, at each step
FRESH_QUOTE = 10**9  # nanoseconds
LEAD_MEMORY = 10_000.0
RESEAT_EVERY = 64
SURE_LEAD = 4.0  # standard errors
_BETTER = 1.4  # a newcomer's lead must be this many times that of the member whose seat it takes

# Of each member, the symbol itself first: its recent returns, and the means of their products with
# themselves, with the symbol's recent returns, and with the symbol's next return.
RECENT, SQUARE, WITH_OWN, WITH_NEXT = range(4)
FOLLOWER = np.dtype([("steps", "i8"), ("square_return", "f8")])
SEAT = np.dtype(
    [
        ("member", "i8"),  # its place in the symbol's basket
        ("steps", "i8"),  # since it was first seen there
        ("answered", "f8"),  # the member's path when the symbol's own price last moved
        ("usual_gaps", "f8", len(GAP_MEMORIES)),
    ]
)


class LeaderState(NamedTuple):
    basket: Array  # the members' slots, this symbol's first; the roster fills it in
    pulse: Array  # after the symbol's latest tick
    earlier: Array  # the pulse before that tick's time
    follower: Array
    moments: Array
    seats: Array
    seen: Array  # each seated member's pulse, as last looked at
    awaited: Array  # one of its pulses that is dated later than the symbol's time
    squares: Array  # of each seat's scaled inputs


class LeaderSettings(NamedTuple):
    bar_ns: int
    leads: Array  # scratch


class Leaders(Stage[LeaderState]):
    of_basket = True

    def __init__(self, config: Config) -> None:
        width, count = config.basket_width, seat_count(config)
        seats = np.zeros(count, SEAT)
        seats["member"] = 1 + np.arange(count)
        blank = LeaderState(
            np.full(width, NOBODY),
            np.zeros((), PULSE),
            np.zeros((), PULSE),
            np.zeros((), FOLLOWER),
            np.zeros((4, width)),
            seats,
            np.zeros(count, PULSE),
            np.zeros(count, PULSE),
            np.zeros((count, IMBALANCE), np.float32),
        )
        super().__init__(_advance, blank, LeaderSettings(config.bar_ns, np.zeros(width)))

    def limits(self) -> Limits:
        free = dict.fromkeys(["basket", "pulse.ts", "earlier.ts", "seen.ts", "awaited.ts"], ANY_NUMBER)
        return free | {"seats.member": (1, len(self.blank.basket) - 1)}

    def leads(self, slot: int) -> list[tuple[float, bool]]:
        """For each other member: the correlation of `_lead`, and whether it is too large for chance."""
        moments, follower = self.state.moments[slot], self.state.follower[slot].view(np.recarray)
        found = [uncompiled(_lead)(moments, follower.square_return, j) for j in range(1, moments.shape[1])]
        return [(float(lead), bool(abs(lead) > uncompiled(_sure_lead)(follower.steps))) for lead in found]


@kernel
def _advance(piece: Piece, state: LeaderState, settings: LeaderSettings) -> None:
    steps, tick = step_count(piece), 0
    for i in range(steps + 1):  # the last round takes the ticks that made no step
        while tick < (piece.steps[i].tape_end if i < steps else piece.counts[0].ticks):
            entry = piece.tape[tick]
            if entry.taken and entry.priced:
                if entry.ts != state.pulse[entry.slot].ts:
                    state.earlier[entry.slot] = state.pulse[entry.slot]
                _take(state, entry, piece.pulses[tick])
            tick += 1
        if i < steps:
            step = piece.steps[i]
            # A fresh quote can still be traded on as the bar ends. A last trade cannot, and an older quote
            # may be just a sample: what others did since would foretell a price that nobody can get.
            if settings.bar_ns and step.bid > 0 and step.ts - state.pulse[step.slot].ts <= FRESH_QUOTE:
                _look(state, step.slot, step.ts)
            _describe(state, step, piece.inputs[i], settings.bar_ns or step.spacing)
            _compare(state.follower[step.slot], state.moments[step.slot], piece.returns[i][: step.members])
            if step.members > 1 + state.seats.shape[1] and step.seq % RESEAT_EVERY == 0:
                _reseat(state, step.slot, settings.leads[: step.members])


@inline
def _take(state: LeaderState, entry: Record, pulse: Record) -> None:
    slot, ts = entry.slot, entry.ts
    moved = pulse.path != state.pulse[slot].path
    pulse.ts, pulse.known, pulse.rounded = ts, True, entry.rounded
    state.pulse[slot] = pulse
    _look(state, slot, ts)
    if moved:
        for seat in range(state.seats.shape[1]):
            state.seats[slot, seat].answered = state.seen[slot, seat].path


@inline
def _look(state: LeaderState, slot: int, ts: int) -> None:
    for seat in range(state.seats.shape[1]):
        member = state.basket[slot, state.seats[slot, seat].member]
        if member == NOBODY:
            continue
        pulse, awaited = state.pulse[member], state.awaited[slot, seat]
        if pulse.ts <= ts:
            state.seen[slot, seat] = state.earlier[member] if may_be_later(pulse, ts) else pulse
            awaited.known = False
        elif not awaited.known or (awaited.ts <= ts and not may_be_later(awaited, ts)):
            if awaited.known:  # a later pulse would be look-ahead, so it waits for the symbol's time
                state.seen[slot, seat] = awaited
            state.awaited[slot, seat] = pulse


@inline
def _describe(state: LeaderState, step: Record, row: Array, unit: float) -> None:
    pressure, step.trails = 0.0, False
    for index in range(state.seats.shape[1]):
        seat, seen = state.seats[step.slot, index], state.seen[step.slot, index]
        inputs = row[OWN_COUNT + index * _WIDTH :]
        step.seats[index] = seat.member
        if not seen.known:
            for j in range(_WIDTH):
                inputs[j] = 0.0
            continue
        if not seat.steps:
            seat.answered = seen.path
        seat.steps += 1
        step.trails |= seen.ts > state.pulse[step.slot].ts or may_be_later(seen, state.pulse[step.slot].ts)
        wait = max(float(step.ts) - float(seen.ts), 0.0) / unit if unit > 1 else 0.0
        fast, medium, slow = fading(wait / SPANS[0]), fading(wait / SPANS[1]), fading(wait / SPANS[2])
        inputs[SIGNS], inputs[ORDER_FLOW] = fast * seen.signs, fast * seen.order_flow
        inputs[FAST_TRADES], inputs[MEDIUM_TRADES] = fast * seen.fast_trades, medium * seen.medium_trades
        inputs[IMBALANCE], inputs[CLOSE] = slow * seen.imbalance, slow * seen.close_in_range
        inputs[UNANSWERED] = seen.path - seat.answered
        gap = seen.path - state.pulse[step.slot].path
        for j in range(len(GAP_MEMORIES)):
            seat.usual_gaps[j] = follow(seat.usual_gaps[j], gap, settling_rate(seat.steps, GAP_MEMORIES[j]))
            inputs[FAST_GAP + j] = gap - seat.usual_gaps[j]
        standardise(inputs, state.squares[step.slot, index], seat.steps)
        pressure += (inputs[FAST_TRADES] + inputs[MEDIUM_TRADES]) / 2
    row[BASKET_PRESSURE] = pressure / max(min(step.members - 1, state.seats.shape[1]), 1)


@inline
def _compare(follower: Record, moments: Array, returns: Array) -> None:
    follower.steps += 1
    rate = settling_rate(follower.steps, LEAD_MEMORY)
    own, following = moments[RECENT, 0], squash(returns[0], 2.0)
    follower.square_return = follow(follower.square_return, following * following, rate)
    for j in range(len(returns)):
        recent = moments[RECENT, j]
        moments[SQUARE, j] = follow(moments[SQUARE, j], recent * recent, rate)
        moments[WITH_OWN, j] = follow(moments[WITH_OWN, j], recent * own, rate)
        moments[WITH_NEXT, j] = follow(moments[WITH_NEXT, j], recent * following, rate)
        moments[RECENT, j] = RECENT_KEPT * recent + squash(returns[j], 2.0) + 1e-30


@inline
def _lead(moments: Array, square_return: float, member: int) -> float:
    """The correlation of a member's recent returns with the symbol's next, beyond what its own say."""
    own_square = moments[SQUARE, 0] + 1e-9
    shared = moments[WITH_OWN, member] / own_square
    variance = max(moments[SQUARE, member] - shared * moments[WITH_OWN, member], 0.0) * square_return
    return float((moments[WITH_NEXT, member] - shared * moments[WITH_NEXT, 0]) / np.sqrt(variance + 1e-9))


@inline
def _sure_lead(steps: int) -> float:
    return float(SURE_LEAD / np.sqrt(min(max(steps, 1), LEAD_MEMORY)))


@inline
def _reseat(state: LeaderState, slot: int, leads: Array) -> None:
    """The best member without a seat takes that of the worst, if it is surely and clearly better."""
    follower, seats = state.follower[slot], state.seats[slot]
    for member in range(len(leads)):
        leads[member] = abs(_lead(state.moments[slot], follower.square_return, member))
    worst, least = 0, np.inf
    for index in range(len(seats)):
        if leads[seats[index].member] < least:
            worst, least = index, leads[seats[index].member]
        leads[seats[index].member] = 0.0
    best = 1
    for member in range(2, len(leads)):
        best = member if leads[member] > leads[best] else best
    if leads[best] > max(_sure_lead(follower.steps), _BETTER * least):
        seats[worst].member, seats[worst].steps, state.seen[slot, worst].known = best, 0, False
        state.awaited[slot, worst].known = False
