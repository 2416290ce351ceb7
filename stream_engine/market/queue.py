"""The one queue of pending outcomes. It holds what was known at a step, and hands out a lesson when the
step's outcome is in.

A lane on the clock has a fixed number of places, whatever the rate. Which steps get one is decided by what
is known then, never by what follows.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.lines import copy_lines, whole_lines
from stream_engine.compiled.maths import NEVER, after, clip, follow
from stream_engine.config.engine import Config
from stream_engine.records.lanes import MOST_STUDIES, Lanes
from stream_engine.records.stage import ANY_NUMBER, ByLane, ByPlace, Limits, Stage
from stream_engine.records.steps import LESSONS_A_STEP, LEVEL, Piece, step_count

PAUSE = 5 * 60 * 10**9
WIDEST_JUMP = 1.25  # a jump by more than this factor is a split or a bad print
# An outcome is worth overlap^-1 samples for slow inputs, and more for quick ones.
OVERLAP_POWER = -0.85
TELLING_BOUNCE = 1 / 8  # of a horizon's usual move: a narrower spread cannot have earned a call
LONGEST_SPAN = 1e9
# A horizon of n steps has this times √n studies. Beside the cost of time bars or a basket, more are cheap.
STUDY_RATE, RICH_STUDY_RATE = 1.2, 2.5
EAGER_STUDIES = 2000  # but the first lessons teach the most, so they are all studied
# After the first trials, a share of them wait one step. Else, where trades and quotes alternate, all might
# fall on the kind of row at which nothing can be foreseen.
STEADY_TRIALS, SLIPPING_TRIALS = 32, 1 / 8
_GOLDEN = (5**0.5 - 1) / 2

STANDING = np.dtype([("ts", "i8"), ("price", "f8"), ("era", "i8")])  # after the symbol's latest tick
CURSOR = np.dtype(
    [
        # Entries are counted from 1. Each count is ahead of the next.
        ("entered", "i8"),
        ("settled", "i8"),
        ("handed_out", "i8"),
        ("studies_entered", "i8"),
        ("studies_handed_out", "i8"),
        ("last_seq", "i8"),
        ("last_ts", "i8"),
        ("trial_due", "i8"),
        ("usual_bps", "f8"),  # the recent mean size of the moves
        ("era", "i8"),
    ]
)
PENDING = np.dtype(
    [
        ("seq", "i8"),
        ("due", "i8"),  # a time, or the number of a step
        ("price", "f8"),
        ("end_price", "f8"),  # once it is settled; 0 if the outcome is void
        ("overlap", "f4"),
        ("study_overlap", "f4"),  # 0 unless it is studied
        ("is_trial", "?"),
    ],
    align=True,
)


class QueueState(NamedTuple):
    standing: Array
    cursors: ByLane
    pending: ByPlace
    inputs: Annotated[Array, "study", "input"]


class QueueSettings(NamedTuple):
    lanes: Array
    has_clock: bool
    time_bars: bool  # then a price stands until just before a time, and else until just after
    weights: Array  # scratch: for each lane, the last two overlaps and their weights


class Queue(Stage[QueueState]):
    def __init__(self, config: Config, inputs: int) -> None:
        lanes = Lanes(config)
        blank = QueueState(
            np.zeros((), STANDING),
            np.zeros(len(lanes.table), CURSOR),
            np.zeros(lanes.places, PENDING),
            np.zeros((lanes.studies, whole_lines(inputs)), np.float32),
        )
        blank.cursors["trial_due"] = -NEVER
        has_clock, weights = bool(lanes.table["on_clock"].any()), np.ones((len(lanes.table), 2, 2))
        super().__init__(_advance, blank, QueueSettings(lanes.table, has_clock, config.bar_ns > 0, weights))

    def limits(self) -> Limits:
        free = ["standing.ts", "cursors.last_ts", "cursors.trial_due", "pending.due"]
        return dict.fromkeys(free, ANY_NUMBER) | dict.fromkeys(
            ["pending.overlap", "pending.study_overlap"], (0, LONGEST_SPAN)
        )

    def is_sound(self, state: QueueState) -> bool:
        entered, settled, handed_out = (state.cursors[name] for name in ("entered", "settled", "handed_out"))
        fitting = entered - handed_out <= self.settings.lanes["places"]
        return bool(((entered >= settled) & (settled >= handed_out) & fitting).all())


@kernel
def _advance(piece: Piece, state: QueueState, settings: QueueSettings) -> None:
    watched = made = 0
    for i in range(step_count(piece)):
        step = piece.steps[i]
        if settings.has_clock:
            _watch(piece.tape[watched : step.tape_end], state, settings)
            watched = step.tape_end
        step.first_lesson = made
        for index in range(len(settings.lanes)):
            lane, cursor = settings.lanes[index], state.cursors[step.slot, index]
            if not lane.on_clock:
                _settle(lane, cursor, state.pending[step.slot], step.seq, step.price, step.era)
            made = _hand_out(piece, state, settings, step, index, made)
            ticket = piece.tickets[i, index]
            _enter(lane, cursor, state.pending[step.slot], step, ticket, settings.time_bars)
            if ticket.study >= 0:
                copy_lines(state.inputs[step.slot, ticket.study], piece.inputs[i])
        step.end_lesson = made
    if settings.has_clock:
        _watch(piece.tape[watched : piece.counts[0].ticks], state, settings)


@inline
def _watch(tape: Array, state: QueueState, settings: QueueSettings) -> None:
    """A clock outcome is settled by the symbol's next tick, which shows whether a pause came between."""
    for entry in tape:
        if not (entry.taken and entry.priced):
            continue
        standing, pending = state.standing[entry.slot], state.pending[entry.slot]
        until, gap = entry.ts - (not settings.time_bars), float(entry.ts) - float(standing.ts)
        for index in range(len(settings.lanes)):
            lane, cursor = settings.lanes[index], state.cursors[entry.slot, index]
            if lane.on_clock:
                if gap > max(PAUSE, lane.length):
                    _void(lane, cursor, pending)
                _settle(lane, cursor, pending, until, standing.price, entry.era)
        standing.ts, standing.price = entry.ts, entry.price


@inline
def _settle(lane: Record, cursor: Record, pending: Array, until: int, price: float, era: int) -> None:
    if era != cursor.era:
        _void(lane, cursor, pending)
        cursor.era, cursor.trial_due, cursor.last_ts = era, -NEVER, 0
    while cursor.settled < cursor.entered:
        entry = pending[_place(lane, cursor.settled + 1)]
        if entry.due > until:
            break
        entry.end_price = price
        cursor.settled += 1


@inline
def _void(lane: Record, cursor: Record, pending: Array) -> None:
    while cursor.settled < cursor.entered:
        cursor.settled += 1
        pending[_place(lane, cursor.settled)].end_price = 0.0


@inline
def _hand_out(
    piece: Piece, state: QueueState, settings: QueueSettings, step: Record, index: int, made: int
) -> int:
    lane, cursor, most = settings.lanes[index], state.cursors[step.slot, index], made + LESSONS_A_STEP
    while cursor.handed_out < cursor.settled and made < most:
        cursor.handed_out += 1
        place, study = _place(lane, cursor.handed_out), -1
        entry = state.pending[step.slot, place]
        if entry.study_overlap:
            cursor.studies_handed_out += 1
            study = _study(lane, cursor.studies_handed_out)
        if entry.end_price > 0:
            lesson = piece.lessons[made]
            lesson.lane, lesson.place, lesson.study = index, place, study
            _judge(lesson, entry, step, lane.on_clock)
            lesson.weight = _weight(settings.weights[index, 0], entry.overlap)
            cursor.usual_bps = follow(cursor.usual_bps, abs(lesson.bps), 0.01 * lesson.weight)
            if study >= 0:
                lesson.study_overlap = max(entry.study_overlap, 1.0)
                lesson.study_weight = _weight(settings.weights[index, 1], entry.study_overlap)
                copy_lines(piece.past_inputs[made], state.inputs[step.slot, study])
            made += 1
    return made


@inline
def _judge(lesson: Record, entry: Record, step: Record, on_clock: bool) -> None:
    growth = entry.end_price / entry.price
    change = growth - 1
    # On the clock, a night within a long horizon is part of the question. Only a split is not.
    lesson.teaches = step.unbroken >= step.seq - entry.seq or (
        on_clock and 1 / WIDEST_JUMP < growth < WIDEST_JUMP
    )
    lesson.change = (change >= LEVEL) - (change <= -LEVEL)
    lesson.outcome = lesson.change * lesson.teaches
    lesson.bps = clip(1e4 * change, 1e9) if lesson.outcome else 0.0
    lesson.span = max(step.seq - entry.seq, 1)
    lesson.seq, lesson.overlap, lesson.is_trial = entry.seq, max(entry.overlap, 1.0), entry.is_trial


@inline
def _enter(
    lane: Record, cursor: Record, pending: Array, step: Record, ticket: Record, time_bars: bool
) -> None:
    waiting = cursor.entered - cursor.handed_out
    ticket.span = span = _span(lane, cursor, pending, step)
    ticket.place = ticket.study = -1
    spread_bps = 1e4 * (step.ask - step.bid) / step.price if step.turns_to_quotes else 0.0
    ticket.afresh = spread_bps > TELLING_BOUNCE * cursor.usual_bps
    if waiting >= lane.places or (
        2 * waiting >= lane.places and 0 <= step.ts - cursor.last_ts < lane.spacing
    ):
        return
    cursor.entered += 1
    ticket.place = _place(lane, cursor.entered)
    entry, now = pending[ticket.place], step.ts if lane.on_clock else step.seq
    entry.seq, entry.price, entry.due = step.seq, step.price, after(now, lane.length)
    entry.overlap = max(span / (step.seq - cursor.last_seq), 1.0)
    cursor.last_seq, cursor.last_ts = step.seq, step.ts

    # Further ticks at the very time when a trial is due can still change its outcome.
    entry.is_trial = now > cursor.trial_due or (now == cursor.trial_due and (time_bars or not lane.on_clock))
    if entry.is_trial and span > 1 and step.seq > STEADY_TRIALS * span:
        entry.is_trial = _scatter(step.seq) >= SLIPPING_TRIALS
    if entry.is_trial:
        cursor.trial_due = entry.due

    # Outcomes that overlap say much the same, so few are studied. The pick follows no period of the feed.
    wanted, entry.study_overlap = min(entry.overlap, 0.75 * MOST_STUDIES), 0.0
    if cursor.studies_entered > EAGER_STUDIES:
        wanted = min(
            wanted, (RICH_STUDY_RATE if time_bars or step.members > 1 else STUDY_RATE) * np.sqrt(span)
        )
    picked = _scatter(cursor.entered) * entry.overlap < wanted
    if picked and cursor.studies_entered - cursor.studies_handed_out < lane.studies:
        cursor.studies_entered += 1
        ticket.study = _study(lane, cursor.studies_entered)
        # Each step of a burst is forecast and scored like any other, so a burst counts for more than a lull.
        burst = np.sqrt(span / _usual_span(lane, step)) if lane.on_clock else 1.0
        entry.study_overlap = max(wanted / burst, 1.0)


@inline
def _scatter(number: int) -> float:
    """Spreads whole numbers evenly between 0 and 1, with no period."""
    return float(number * _GOLDEN - np.floor(number * _GOLDEN))


@inline
def _span(lane: Record, cursor: Record, pending: Array, step: Record) -> float:
    """Steps in a horizon. On the clock: as many as usual, or in a burst as many as the last one had."""
    if not lane.on_clock:
        return float(lane.length)
    lately = (
        step.seq - pending[_place(lane, cursor.settled + 1)].seq if cursor.settled < cursor.entered else 1
    )
    return float(min(max(lately, _usual_span(lane, step)), LONGEST_SPAN))


@inline
def _usual_span(lane: Record, step: Record) -> float:
    return float(max(lane.length / step.spacing, 1.0)) if step.spacing > 1 else 1.0


@inline
def _weight(last: Array, overlap: float) -> float:
    if last[0] != overlap:  # it seldom changes, and a power is slow
        last[0], last[1] = overlap, math.pow(np.float64(max(overlap, 1.0)), OVERLAP_POWER)
    return float(last[1])


@inline
def _place(lane: Record, number: int) -> int:
    return int(lane.first_place + np.int64(np.uint64(number) % np.uint64(lane.places)))


@inline
def _study(lane: Record, number: int) -> int:
    return int(lane.first_study + np.int64(np.uint64(number) % np.uint64(lane.studies)))
