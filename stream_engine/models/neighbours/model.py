"""The engine's window-matching stage."""

from typing import Any

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.models.neighbours.memory import Memory, Settings, ask, build_memory, teach
from stream_engine.models.neighbours.selectors import CORRELATION, LEVEL_GRADE, UNCORRELATED, grade
from stream_engine.records.signals import iso_time
from stream_engine.records.stage import Stage
from stream_engine.records.steps import Steps

MATCHES_SHOWN = 10


class Neighbours(Stage[Memory]):
    """Forecasts from what followed the stored windows that look like the last few moves."""

    def __init__(self, config: Config) -> None:
        own = config.neighbours
        blank, settings = build_memory(own, own.windows, config.horizon, config.basket_width)
        blank.status["last_stored"] = max(own.windows) - 1  # the first windows are not full yet
        super().__init__(_advance, blank, settings)

    def explain(self, slot: int) -> dict[str, Any]:
        """The closest of the full-length windows that were selected for the latest forecast."""
        memory = Memory(*(part[slot] for part in self.state))
        distances = memory.distances[: memory.status["written"]]
        selected = np.flatnonzero(distances < memory.status["bound"])
        closest = selected[np.lexsort((-memory.times[selected], distances[selected]))]
        return {
            "stored": len(distances),
            "matches": [self._describe(memory, place) for place in closest[:MATCHES_SHOWN]],
        }

    def _describe(self, memory: Memory, place: int) -> dict[str, Any]:
        search, members = self.settings.search, int(memory.status["members"])
        top, entries = self.settings.top_grades[members], search.lengths[-1] * members
        present = memory.status["asked"] % len(memory.asked)
        grades = memory.columns[:entries, place].astype(int) - LEVEL_GRADE
        gaps = grades + LEVEL_GRADE - memory.asked_windows[present, :entries]
        by_correlation = memory.distances[place] / UNCORRELATED
        distance = by_correlation if search.selector == CORRELATION else np.sqrt(np.mean(gaps**2)) / top

        mirrored_outcome, outcome = memory.outcomes[:, place].tolist()
        sign = mirrored_outcome * outcome
        squashed = (sign * grades - np.sign(sign * grades) / 2) / top  # the middle of each grade
        returns = (squashed / (1 - abs(squashed))).round(2).reshape(-1, members)[::-1]
        return {
            "ts": iso_time(int(memory.times[place])),
            "distance": round(float(distance), 4),
            "outcome": outcome,
            "window": (returns if members > 1 else returns[:, 0]).tolist(),
            "mirrored": bool(sign != memory.asked[present]["sign"]),
        }


@kernel
def _advance(steps: Steps, memory: Memory, settings: Settings) -> None:
    for i in range(len(steps.rows)):
        step = steps.rows[i]
        status, step_windows = memory.status[step.slot], memory.step_windows[step.slot]
        turn = step.seq % len(step_windows)
        if step.teaches and step.outcome and step_windows[turn]:
            teach(memory, step.slot, step_windows[turn], step.outcome, settings)
        returns = steps.returns[i][: step.members]
        if _has_moved(returns):  # a level step leaves the window, and so the forecast, as it was
            status.members = step.members
            _slide(memory.window[step.slot], returns, settings.top_grades[step.members])
            ask(memory, step.slot, step.ts, settings)
        step_windows[turn] = status.asked
        step.p_neighbours = status.p_up


@inline
def _has_moved(returns: Array) -> bool:
    moved = False
    for value in returns:
        moved |= value != 0
    return moved


@inline
def _slide(window: Array, returns: Array, top: int) -> None:
    for j in range(len(window) - 1, len(returns) - 1, -1):
        window[j] = window[j - len(returns)]
    for member in range(len(returns)):
        window[member] = grade(returns[member], top)
