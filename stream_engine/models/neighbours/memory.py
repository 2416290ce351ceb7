"""Asks the stored windows about a new one, and stores it once its outcome is known.

A window and its mirror image are stored alike: signs are flipped so that the newest move is up. The
engine's stage and the river estimator both work through `ask` and `teach`.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.config.neighbours import NeighbourConfig
from stream_engine.models.neighbours.blend import (
    ALIKE,
    MIRRORED,
    PANEL,
    Learning,
    blend,
    build_learning,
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

STATUS = np.dtype(
    [
        ("asked", "i8"),  # windows so far, which is the present one's number
        ("last_stored", "i8"),  # a window's number
        ("written", "i8"),  # windows stored so far, the overwritten ones included
        ("members", "i8"),
        ("bound", "i8"),  # on `distances`, of the widest selection
        ("p_up", "f8"),
    ]
)
ASKED = np.dtype([("ts", "i8"), ("sign", "i8")])


class Memory(NamedTuple):
    status: Array
    window: Array  # the present one's grades, newest first, a basket's members side by side
    step_windows: Array  # ring: the window's number at each of the last `horizon` steps
    # Rings of the windows whose outcomes may be yet to come, by number.
    asked: Array
    asked_windows: Array
    asked_votes: Array
    # Rings of the stored windows.
    columns: Array
    outcomes: Array  # one row for each panel
    times: Array
    distances: Array  # from the present window, at its full length
    # The experts.
    rungs: Array
    weights: Array
    panels: Array


class Settings(NamedTuple):
    search: Search
    learning: Learning
    top_grades: Array  # by number of members


def build_memory(
    config: NeighbourConfig, lengths: tuple[int, ...], horizon: int, basket_width: int
) -> tuple[Memory, Settings]:
    """One symbol's blank memory, and its settings."""
    search = build_search(config, lengths)
    entries, experts = max(lengths) * basket_width, len(search.lengths) * len(search.sizes)
    status = np.zeros((), STATUS)
    status["members"], status["p_up"] = 1, np.nan
    blank = Memory(
        status=status,
        window=np.zeros(entries, np.int8),
        step_windows=np.zeros(horizon, np.int64),
        asked=np.zeros(horizon, ASKED),
        asked_windows=np.zeros((horizon, entries), np.int8),
        asked_votes=np.zeros((horizon, 2, experts + 1), np.float32),
        columns=np.zeros((entries, config.capacity), np.int8),
        outcomes=np.zeros((2, config.capacity), np.int16),
        times=np.zeros(config.capacity, np.int64),
        distances=np.zeros(config.capacity, np.int16),
        rungs=np.zeros(experts, np.int8),
        weights=np.full((2, experts), 1 / experts),
        panels=np.zeros(2, PANEL),
    )
    top_grades = np.array([top_grade(search, max(members, 1)) for members in range(basket_width + 1)])
    return blank, Settings(search, build_learning(horizon), top_grades)


@inline
def ask(memory: Memory, slot: int, ts: int, settings: Settings) -> None:
    """Sets the status's `p_up` for the present window: NaN if no expert selects anything."""
    status = memory.status[slot]
    status.asked += 1
    turn = status.asked % memory.asked.shape[1]
    asked, votes = memory.asked[slot, turn], memory.asked_votes[slot, turn]
    query = memory.asked_windows[slot, turn]
    asked.ts, asked.sign = ts, _turn_upward(memory.window[slot], query)
    selected = _poll(memory, slot, query, asked.sign, votes, settings)
    expected = blend(votes, memory.weights[slot], memory.panels[slot])
    status.p_up = 0.5 + 0.5 * expected if selected else np.nan


@inline
def teach(memory: Memory, slot: int, number: int, outcome: int, settings: Settings) -> None:
    """Takes an outcome, 1 or -1, of a window that was asked about. Only its first is stored with it."""
    status = memory.status[slot]
    turn = number % memory.asked.shape[1]
    learn(
        memory.asked_votes[slot, turn], memory.weights[slot], memory.panels[slot], outcome, settings.learning
    )
    if number <= status.last_stored:
        return
    place = status.written % memory.times.shape[1]
    for j in range(memory.columns.shape[1]):
        memory.columns[slot, j, place] = memory.asked_windows[slot, turn, j]
    memory.outcomes[slot, MIRRORED, place] = outcome * memory.asked[slot, turn].sign
    memory.outcomes[slot, ALIKE, place] = outcome
    memory.times[slot, place] = memory.asked[slot, turn].ts
    memory.distances[slot, place] = OUT_OF_REACH  # it had no say in the present forecast
    status.last_stored = number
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
def _poll(memory: Memory, slot: int, query: Array, sign: int, votes: Array, settings: Settings) -> int:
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
            count, mirrored, alike = tally(distances, status.bound, memory.outcomes[slot])
            share = 1 / (count + search.shrinkage)
            votes[MIRRORED, expert], votes[ALIKE, expert] = sign * mirrored * share, alike * share
            selected += count
            expert += 1
    return selected
