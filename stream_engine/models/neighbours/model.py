"""The engine's window-matching stage."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.config.engine import Config
from stream_engine.kernel import Array, Record, inline, kernel
from stream_engine.models.neighbours.memory import (
    Search,
    blend,
    build_search,
    grade,
    poll,
    reweigh,
    top_grade,
)
from stream_engine.stage import Stage
from stream_engine.steps import Steps

RATE = 0.05


class State(NamedTuple):
    window: Array  # graded returns, newest first, a basket's members side by side
    votes: Array  # the experts', on that window
    weights: Array
    rungs: Array
    waiting_windows: Array  # of the last `horizon` steps, whose outcomes are to come
    waiting_votes: Array
    waiting_times: Array
    columns: Array  # stored windows, entry × window
    outcomes: Array
    times: Array
    written: Array  # windows stored so far, the overwritten ones included
    last_stored: Array  # seq


class Settings(NamedTuple):
    search: Search
    spacing: int
    rate: float


@inline
def _slide(window: Array, returns: Array, members: int, search: Search) -> bool:
    moved = False
    for member in range(members):
        moved |= returns[member] != 0
    if moved:
        for j in range(search.lengths[-1] * members - 1, members - 1, -1):
            window[j] = window[j - members]
        top = top_grade(search, members)
        for member in range(members):
            window[member] = grade(returns[member], top)
    return moved


@inline
def _learn(step: Record, turn: int, state: State, settings: Settings) -> bool:
    slot = step.slot
    reweigh(state.weights[slot], state.waiting_votes[slot, turn], step.outcome, settings.rate)
    capacity = state.outcomes.shape[1]
    if state.written[slot] >= capacity and step.seq - state.last_stored[slot] < settings.spacing:
        return False
    place = state.written[slot] % capacity
    for j in range(state.window.shape[1]):
        state.columns[slot, j, place] = state.waiting_windows[slot, turn, j]
    state.outcomes[slot, place] = step.outcome
    state.times[slot, place] = state.waiting_times[slot, turn]
    state.written[slot] += 1
    state.last_stored[slot] = step.seq
    return True


@kernel
def advance(steps: Steps, state: State, settings: Settings) -> None:
    search = settings.search
    for row in range(len(steps.rows)):
        step = steps.rows[row]
        slot, members = step.slot, max(step.members, 1)
        window, votes = state.window[slot], state.votes[slot]
        turn = step.seq % state.waiting_times.shape[1]
        if step.teaches and step.outcome != 0:
            _learn(step, turn, state, settings)
        count = min(state.written[slot], state.outcomes.shape[1])
        if _slide(window, steps.returns[row], members, search):
            poll(
                search,
                state.columns[slot],
                state.outcomes[slot],
                count,
                window,
                members,
                state.rungs[slot],
                votes,
            )
        step.p_neighbours = 0.5 + 0.5 * blend(state.weights[slot], votes) if count else np.nan
        for j in range(len(window)):
            state.waiting_windows[slot, turn, j] = window[j]
        for expert in range(len(votes)):
            state.waiting_votes[slot, turn, expert] = votes[expert]
        state.waiting_times[slot, turn] = step.ts


class Neighbours(Stage[State]):
    def __init__(self, config: Config) -> None:
        search = build_search(config.neighbours)
        horizon, capacity = config.horizon, config.neighbours.capacity
        entries = int(search.lengths[-1]) * config.basket_width
        experts = len(search.lengths) * len(search.sizes)
        blank = State(
            window=np.zeros(entries, np.int8),
            votes=np.zeros(experts, np.float32),
            weights=np.full(experts + 1, 1 / (experts + 1)),
            rungs=np.zeros(experts, np.int8),
            waiting_windows=np.zeros((horizon, entries), np.int8),
            waiting_votes=np.zeros((horizon, experts), np.float32),
            waiting_times=np.zeros(horizon, np.int64),
            columns=np.zeros((entries, capacity), np.int8),
            outcomes=np.zeros(capacity, np.int16),
            times=np.zeros(capacity, np.int64),
            written=np.zeros((), np.int64),
            last_stored=np.zeros((), np.int64),
        )
        super().__init__(advance, blank, Settings(search, (horizon + 1) // 2, RATE / horizon))

    def explain(self, slot: int) -> dict[str, Any]:
        return {"stored": int(min(self.state.written[slot], self.state.outcomes.shape[1])), "matches": []}
