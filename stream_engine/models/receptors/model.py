"""The receptors as a stage of the engine: segments, matches in the trailing window, and the vote."""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.models.model import Model
from stream_engine.models.receptors.alphabet import (
    Alphabet,
    Rules,
    blank_alphabet,
    blank_sequence,
    free_faded,
    learn,
    match,
    push,
    rules_of,
)
from stream_engine.models.receptors.dtw import shape_in
from stream_engine.models.receptors.histograms import (
    Memory,
    blank_memory,
    find_nearest,
    inverse_norm,
    store,
    vote,
)
from stream_engine.models.receptors.segments import (
    MAX_DURATION,
    SEGMENTER,
    close,
    extend,
    tolerance_for,
    unscaled,
)
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ANY_NUMBER, SIGN, ByLane, Limits
from stream_engine.records.steps import Piece, lessons_of, step_count

# The window slides a part at a time, and a histogram is stored each time it does.
_PARTS = 4
_STRONGEST = 12
_LONGEST_WINDOW = 100_000.0

CLOCK = np.dtype(
    [
        ("part", "i8"),  # which row of `matches` is filling
        ("steps_in_part", "i8"),
        ("stored", "i8"),  # histograms so far
    ],
    align=True,
)


class ReceptorState(NamedTuple):
    segmenter: Array
    clock: Array
    sequence: Array
    matches: Array  # part × receptor
    # An Alphabet.
    shapes: Array
    strengths: Array
    members: Array
    gaps: Array
    random: Array
    # A Memory.
    counts: Array
    inverse_norms: Array
    outcomes: ByLane
    seqs: Array  # of the stored histograms' steps
    settled: ByLane  # how many histograms have had their outcome
    p_up: ByLane


class ReceptorSettings(NamedTuple):
    rules: Rules
    tolerance: float
    window: int
    lanes: Array
    column: int
    k: int
    histogram: Array
    similarity: Array


class Receptors(Model[ReceptorState]):
    def __init__(self, config: Config, column: int) -> None:
        own, horizons = config.receptors, len(config.horizons)
        blank = ReceptorState(
            np.zeros((), SEGMENTER),
            np.zeros((), CLOCK),
            blank_sequence(own),
            np.zeros((_PARTS + 1, own.capacity), np.int32),
            *blank_alphabet(own),
            *blank_memory(own.capacity, own.histograms, horizons),
            np.zeros(own.histograms, np.int64),
            np.zeros(horizons, np.int64),
            np.full(horizons, math.nan),
        )
        settings = ReceptorSettings(
            rules_of(own),
            float(own.tolerance),
            own.window,
            Lanes(config).table[:horizons],
            column,
            own.k,
            np.zeros(own.capacity, np.int32),
            np.zeros(own.histograms, np.int32),
        )
        super().__init__(_advance, blank, settings)

    def limits(self) -> Limits:
        return {
            "segmenter.duration": (0, MAX_DURATION - 1),
            "clock.part": (0, _PARTS),
            "random": (1, 2**31 - 2),
            "outcomes": SIGN,
            "gaps": ANY_NUMBER,
        }

    def explain(self, slot: int, horizon: int = 0) -> dict[str, Any]:
        """The receptors matched in the trailing window, and the strongest of all.

        A shape is [slope in basis points a step, duration in steps] for each segment, oldest first, at the
        symbol's present scale. `ups` and `downs` count the stored histograms that hold the receptor.
        """
        own = ReceptorState(*(part[slot] for part in self.state))
        scale = float(own.segmenter["mean_slope"]) * 1e4, float(own.segmenter["mean_duration"])
        matches = own.matches.sum(axis=0)

        def describe(receptor: int) -> dict[str, Any]:
            outcomes = own.outcomes[horizon, own.counts[receptor] > 0]
            return {
                "shape": unscaled(shape_in(own.shapes, receptor), *scale),
                "firing_strength": float(own.strengths[receptor]),
                "ups": int((outcomes > 0).sum()),
                "downs": int((outcomes < 0).sum()),
            }

        alive = np.argsort(-own.strengths, kind="stable")[: np.count_nonzero(own.strengths)].tolist()
        return {
            "fired": [describe(each) | {"matches": int(matches[each])} for each in alive if matches[each]],
            "strongest": [describe(each) for each in alive[:_STRONGEST]],
            "count": len(alive),
        }


@kernel
def _advance(piece: Piece, state: ReceptorState, settings: ReceptorSettings) -> None:
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        segmenter, clock = state.segmenter[slot], state.clock[slot]
        window = _window(step, settings)
        part_steps, tolerance = math.ceil(window / _PARTS), settings.tolerance * tolerance_for(window)
        for lesson in lessons_of(piece, step):
            if lesson.lane < len(settings.lanes):
                _settle(state, slot, lesson, part_steps)

        changed = False
        duration = extend(segmenter, step.move, tolerance)
        if duration:
            alphabet, sequence, matches = _alphabet(state, slot), state.sequence[slot], state.matches[slot]
            push(sequence, *close(segmenter, duration, tolerance))
            length = min(segmenter.segments, len(sequence))
            changed = match(alphabet.shapes, sequence, length, settings.rules, matches[clock.part]) > 0
            learn(alphabet, sequence, length, settings.rules)
            changed |= _clear_faded(alphabet, settings.rules, matches, state.counts[slot])

        clock.steps_in_part += 1
        slides = clock.steps_in_part >= part_steps
        if slides:
            _slide(clock, state.matches[slot])
        if changed or slides:
            memory = Memory(state.counts[slot], state.inverse_norms[slot], state.outcomes[slot])
            _sum_parts(state.matches[slot], settings.histogram)
            matched = inverse_norm(settings.histogram) > 0
            if matched:
                find_nearest(memory, settings.histogram, settings.k, settings.similarity)
            for horizon in range(len(settings.lanes)):
                worth = min(1.0, part_steps / piece.tickets[i, horizon].span)
                state.p_up[slot, horizon] = (
                    vote(memory.outcomes[horizon], settings.similarity, worth) if matched else math.nan
                )
            if slides and matched:
                place = clock.stored % len(memory.inverse_norms)
                store(memory, place, settings.histogram)
                state.seqs[slot, place] = step.seq
                clock.stored += 1
        for horizon in range(len(settings.lanes)):
            piece.opinions[i, horizon, settings.column] = state.p_up[slot, horizon]


@inline
def _window(step: Record, settings: ReceptorSettings) -> float:
    """In steps: as long as the longest horizon, if that is more than the setting."""
    window = float(settings.window)
    for lane in settings.lanes:
        if not lane.on_clock or step.spacing > 1:
            window = max(window, min(lane.length / (step.spacing if lane.on_clock else 1.0), _LONGEST_WINDOW))
    return window


@inline
def _alphabet(state: ReceptorState, slot: int) -> Alphabet:
    return Alphabet(
        state.shapes[slot], state.strengths[slot], state.members[slot], state.gaps[slot], state.random[slot]
    )


@inline
def _settle(state: ReceptorState, slot: int, lesson: Record, part_steps: int) -> None:
    """A histogram whose own step had no lesson takes the next one, if that is from the same part."""
    seqs, settled, stored = state.seqs[slot], state.settled[slot], state.clock[slot].stored
    number = max(settled[lesson.lane], stored - len(seqs))
    while number < stored and seqs[number % len(seqs)] <= lesson.seq:
        if lesson.seq - seqs[number % len(seqs)] < part_steps:
            state.outcomes[slot, lesson.lane, number % len(seqs)] = lesson.outcome
        number += 1
    settled[lesson.lane] = number


@inline
def _clear_faded(alphabet: Alphabet, rules: Rules, matches: Array, counts: Array) -> bool:
    """Their matches must not pass to the next owners of their places. Says whether the window had any."""
    changed = False
    while True:
        dead = free_faded(alphabet, rules)
        if dead < 0:
            return changed
        for place in range(counts.shape[1]):
            counts[dead, place] = 0
        for part in range(len(matches)):
            changed |= matches[part, dead] > 0
            matches[part, dead] = 0


@inline
def _slide(clock: Record, matches: Array) -> None:
    clock.steps_in_part = 0
    clock.part = (clock.part + 1) % (_PARTS + 1)
    oldest = matches[clock.part]
    for receptor in range(len(oldest)):
        oldest[receptor] = 0


@inline
def _sum_parts(matches: Array, histogram: Array) -> None:
    for receptor in range(len(histogram)):
        total = 0
        for part in range(_PARTS + 1):
            total += matches[part, receptor]
        histogram[receptor] = total
