"""The receptors as a stage of the engine: segments, matches in the trailing window, and the vote."""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.config import Config
from stream_engine.models.receptors.alphabet import (
    Alphabet,
    Rules,
    blank_alphabet,
    blank_sequence,
    bury,
    learn,
    match,
    push,
    rules_of,
)
from stream_engine.models.receptors.dtw import shape_in
from stream_engine.models.receptors.histograms import Memory, blank_memory, inverse_norm, store, vote
from stream_engine.models.receptors.segments import SEGMENTER, close, extend, tolerance_for, unscaled
from stream_engine.records.stage import Stage
from stream_engine.records.steps import Steps

# The window slides a part at a time, and a histogram is stored each time it does.
_PARTS = 4
_STRONGEST = 12

CLOCK = np.dtype(
    [
        ("p_up", "f8"),
        ("part", "i8"),  # which row of `matches` is filling
        ("steps_in_part", "i8"),
        ("stored", "i8"),  # histograms so far
        ("settled", "i8"),  # of those, the ones whose outcome has come
        ("due", "i8", _PARTS + 1),  # the step that brings each of the others' outcome
    ],
    align=True,
)


class State(NamedTuple):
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
    outcomes: Array


class Settings(NamedTuple):
    rules: Rules
    tolerance: float
    horizon: int
    part_steps: int
    k: int
    histogram: Array
    similarity: Array


class Receptors(Stage[State]):
    def __init__(self, config: Config) -> None:
        own = config.receptors
        window = max(own.window, config.horizon)
        clock = np.zeros((), CLOCK)
        clock["p_up"] = math.nan
        blank = State(
            np.zeros((), SEGMENTER),
            clock,
            blank_sequence(own),
            np.zeros((_PARTS + 1, own.capacity), np.int32),
            *blank_alphabet(own),
            *blank_memory(own.capacity, own.histograms),
        )
        settings = Settings(
            rules_of(own),
            own.tolerance * tolerance_for(window),
            config.horizon,
            math.ceil(window / _PARTS),
            own.k,
            np.zeros(own.capacity, np.int32),
            np.zeros(own.histograms, np.int32),
        )
        super().__init__(_advance, blank, settings)

    def explain(self, slot: int) -> dict[str, Any]:
        """The receptors matched in the trailing window, and the strongest of all.

        A shape is [slope in basis points a step, duration in steps] for each segment, oldest first, at the
        symbol's present scale. `ups` and `downs` count the stored histograms that hold the receptor.
        """
        own = State(*(part[slot] for part in self.state))
        scale = float(own.segmenter["mean_slope"]) * 1e4, float(own.segmenter["mean_duration"])
        matches = own.matches.sum(axis=0)

        def describe(receptor: int) -> dict[str, Any]:
            outcomes = own.outcomes[own.counts[receptor] > 0]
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
def _advance(steps: Steps, state: State, settings: Settings) -> None:
    for row in range(len(steps.rows)):
        step = steps.rows[row]
        slot = step.slot
        segmenter, clock = state.segmenter[slot], state.clock[slot]
        _settle(clock, state.outcomes[slot], step)

        changed = False
        duration = extend(segmenter, step.move, settings.tolerance)
        if duration:
            alphabet, sequence, matches = _alphabet(state, slot), state.sequence[slot], state.matches[slot]
            push(sequence, *close(segmenter, duration, settings.tolerance))
            length = min(segmenter.segments, len(sequence))
            changed = match(alphabet.shapes, sequence, length, settings.rules, matches[clock.part]) > 0
            learn(alphabet, sequence, length, settings.rules)
            changed |= _forget_the_dead(alphabet, settings.rules, matches, state.counts[slot])

        clock.steps_in_part += 1
        slides = clock.steps_in_part == settings.part_steps
        if slides:
            _slide(clock, state.matches[slot])
        if changed or slides:
            memory = Memory(state.counts[slot], state.inverse_norms[slot], state.outcomes[slot])
            _sum_parts(state.matches[slot], settings.histogram)
            worth = min(1.0, settings.part_steps / settings.horizon)
            clock.p_up = vote(memory, settings.histogram, settings.k, worth, settings.similarity)
            if slides and inverse_norm(settings.histogram) > 0:
                store(memory, clock.stored % len(memory.outcomes), settings.histogram)
                clock.due[clock.stored % (_PARTS + 1)] = step.seq + settings.horizon
                clock.stored += 1
        step.p_receptors = clock.p_up


@inline
def _alphabet(state: State, slot: int) -> Alphabet:
    return Alphabet(
        state.shapes[slot], state.strengths[slot], state.members[slot], state.gaps[slot], state.random[slot]
    )


@inline
def _settle(clock: Record, outcomes: Array, step: Record) -> None:
    if clock.settled < clock.stored and clock.due[clock.settled % (_PARTS + 1)] == step.seq:
        outcomes[clock.settled % len(outcomes)] = step.outcome
        clock.settled += 1


@inline
def _forget_the_dead(alphabet: Alphabet, rules: Rules, matches: Array, counts: Array) -> bool:
    """Their matches must not pass to the next owners of their places. Returns whether the window had any."""
    changed = False
    while True:
        dead = bury(alphabet, rules)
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
