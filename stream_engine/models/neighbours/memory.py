"""Asks the stored windows about a new one, and stores it once its outcome is known.

A window and its mirror image are stored alike: signs are flipped so that the newest move is up. The
engine's stage and the river estimator both work through `ask`, `hold` and `teach`.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline
from stream_engine.compiled.maths import copy_into
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.models.neighbours.blend import (
    ALIKE,
    MIRRORED,
    PANEL,
    blend,
    learn,
)
from stream_engine.models.neighbours.selectors import (
    KERNEL,
    LADDER,
    LEVEL_GRADE,
    NEAREST,
    OUT_OF_REACH,
    Search,
    build_search,
    lowest_rung,
    measure,
    tally,
    top_grade,
)
from stream_engine.records.stage import ByLane, ByStudy

STATUS = np.dtype(
    [
        ("last_stored", "i8"),  # a window's number
        ("written", "i8"),  # windows stored so far, the overwritten ones included
        ("members", "i8"),
        ("bound", "i8"),  # on `distances`, of the widest selection
    ]
)
ASKED = np.dtype([("number", "i8"), ("ts", "i8"), ("sign", "i8")])  # windows are counted from 1


class Memory(NamedTuple):
    status: Array
    window: Array  # the present one's grades, newest first, a basket's members side by side
    # The present window as it was asked about.
    asked: Array
    query: Array
    votes: ByLane
    p_up: ByLane
    # The same of the windows whose outcomes are yet to come.
    studied: ByStudy
    studied_queries: ByStudy
    studied_votes: ByStudy
    # Rings of the stored windows.
    columns: Array
    outcomes: ByLane  # one row for each panel; 0 where the outcome is level or not known
    numbers: Array
    times: Array
    distances: Array  # from the present window, at its full length
    reached: ByLane  # how many of the stored windows the horizon's lessons have passed
    # The experts.
    rungs: Array
    weights: ByLane
    panels: ByLane


class MemorySettings(NamedTuple):
    search: Search
    top_grades: Array  # by number of members


def build_memory(
    config: NeighbourConfig, lengths: tuple[int, ...], horizons: int, studies: int, basket_width: int
) -> tuple[Memory, MemorySettings]:
    """One symbol's blank memory, and its settings."""
    search = build_search(config, lengths)
    entries, experts = max(lengths) * basket_width, len(search.lengths) * len(search.sizes)
    status = np.zeros((), STATUS)
    status["members"] = 1
    blank = Memory(
        status=status,
        window=np.zeros(entries, np.int8),
        asked=np.zeros((), ASKED),
        query=np.zeros(entries, np.int8),
        votes=np.zeros((horizons, 2, experts + 1), np.float32),
        p_up=np.full(horizons, np.nan),
        studied=np.zeros(studies, ASKED),
        studied_queries=np.zeros((studies, entries), np.int8),
        studied_votes=np.zeros((studies, 2, experts + 1), np.float32),
        columns=np.zeros((entries, config.capacity), np.int8),
        outcomes=np.zeros((horizons, 2, config.capacity), np.int16),
        numbers=np.zeros(config.capacity, np.int64),
        times=np.zeros(config.capacity, np.int64),
        distances=np.zeros(config.capacity, np.int16),
        reached=np.zeros(horizons, np.int64),
        rungs=np.zeros(experts, np.int8),
        weights=np.full((horizons, 2, experts), 1 / experts),
        panels=np.zeros((horizons, 2), PANEL),
    )
    top_grades = np.array([top_grade(search, max(members, 1)) for members in range(basket_width + 1)])
    return blank, MemorySettings(search, top_grades)


@inline
def ask(memory: Memory, slot: int, ts: int, settings: MemorySettings) -> None:
    """One search sets every horizon's `p_up` for the present window: NaN if no expert selects anything."""
    asked, p_up = memory.asked[slot], memory.p_up[slot]
    asked.number += 1
    asked.ts, asked.sign = ts, _turn_upward(memory.window[slot], memory.query[slot])
    selected = _poll(memory, slot, memory.query[slot], asked.sign, settings)
    for horizon in range(len(p_up)):
        expected = blend(
            memory.votes[slot, horizon], memory.weights[slot, horizon], memory.panels[slot, horizon]
        )
        p_up[horizon] = 0.5 + 0.5 * expected if selected else np.nan


@inline
def hold(memory: Memory, slot: int, horizon: int, study: int) -> None:
    """Keeps the present window and its votes until `teach` is given their outcome."""
    memory.studied[slot, study] = memory.asked[slot]
    copy_into(memory.studied_queries[slot, study], memory.query[slot])
    for panel in range(2):
        copy_into(memory.studied_votes[slot, study, panel], memory.votes[slot, horizon, panel])


@inline
def teach(memory: Memory, slot: int, horizon: int, study: int, outcome: int, overlap: float) -> None:
    """Takes an outcome, 1 or -1. A window is stored with its first, and keeps the first of each horizon."""
    status, asked, numbers = memory.status[slot], memory.studied[slot, study], memory.numbers[slot]
    votes = memory.studied_votes[slot, study]
    learn(votes, memory.weights[slot, horizon], memory.panels[slot, horizon], outcome, overlap)
    if asked.number > status.last_stored:
        _store(memory, slot, asked, memory.studied_queries[slot, study])
    reached = max(memory.reached[slot, horizon], status.written - len(numbers))
    while reached < status.written and numbers[reached % len(numbers)] <= asked.number:
        place = reached % len(numbers)
        if numbers[place] == asked.number:
            memory.outcomes[slot, horizon, MIRRORED, place] = outcome * asked.sign
            memory.outcomes[slot, horizon, ALIKE, place] = outcome
        reached += 1
    memory.reached[slot, horizon] = reached


@inline
def _store(memory: Memory, slot: int, asked: Record, query: Array) -> None:
    status = memory.status[slot]
    place = status.written % memory.times.shape[1]
    for j in range(len(query)):
        memory.columns[slot, j, place] = query[j]
    for outcomes in memory.outcomes[slot]:
        outcomes[MIRRORED, place] = outcomes[ALIKE, place] = 0
    memory.numbers[slot, place], memory.times[slot, place] = asked.number, asked.ts
    memory.distances[slot, place] = OUT_OF_REACH  # it had no say in the present forecast
    status.last_stored = asked.number
    status.written += 1


@inline
def _turn_upward(window: Array, query: Array) -> int:
    newest = 0
    while newest < len(window) - 1 and window[newest] == 0:
        newest += 1
    sign = 1 - 2 * (window[newest] < 0)
    for j in range(len(window)):
        query[j] = LEVEL_GRADE + sign * window[j]
    return int(sign)


@inline
def _poll(memory: Memory, slot: int, query: Array, sign: int, settings: MemorySettings) -> int:
    """Each expert votes the shrunk mean outcome of its selection. Gives the selections' total size."""
    search, status, rungs = settings.search, memory.status[slot], memory.rungs[slot]
    distances = memory.distances[slot][: status.written]
    expert, selected, entries = 0, 0, int(np.intp(0))  # a literal 0 would compile `measure` twice
    for length in search.lengths:
        measure(search, distances, memory.columns[slot], query[: length * status.members], entries)
        entries = length * status.members
        for size in search.sizes:
            if search.selector == NEAREST:
                rungs[expert] = lowest_rung(distances, min(int(size), len(distances)), rungs[expert])
                status.bound = LADDER[rungs[expert]]
            elif search.selector == KERNEL:
                status.bound = entries * (size * settings.top_grades[status.members]) ** 2 + 1
            else:
                status.bound = size
            for horizon, votes in enumerate(memory.votes[slot]):
                count, mirrored, alike = tally(distances, status.bound, memory.outcomes[slot, horizon])
                share = 1 / (count + search.shrinkage)
                votes[MIRRORED, expert], votes[ALIKE, expert] = sign * mirrored * share, alike * share
                selected += count
            expert += 1
    return selected
