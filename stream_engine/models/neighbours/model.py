"""The engine's window-matching stage."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline, kernel
from stream_engine.config.engine import Config
from stream_engine.models.model import Model
from stream_engine.models.neighbours.memory import Memory, MemorySettings, ask, build_memory, hold, teach
from stream_engine.models.neighbours.selectors import CORRELATION, LADDER, LEVEL_GRADE, UNCORRELATED, grade
from stream_engine.records.iso_times import iso_time
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ANY_NUMBER, SIGN, Limits
from stream_engine.records.steps import SEATS, Piece, lessons_of, step_count

MATCHES_SHOWN = 10
WIDEST = 1 + SEATS  # in more dimensions no window would be near, and each step would cost more


class Placed(NamedTuple):
    own: MemorySettings
    column: int
    returns: Array  # scratch


class Neighbours(Model[Memory]):
    """Forecasts from what followed the stored windows that look like the last few moves."""

    of_basket = True

    def __init__(self, config: Config, column: int) -> None:
        own = config.neighbours
        studies, width = Lanes(config).horizon_studies, min(config.basket_width, WIDEST)
        blank, settings = build_memory(own, own.windows, len(config.horizons), studies, width)
        blank.status["last_stored"] = max(own.windows) - 1  # the first windows are not full yet
        super().__init__(_advance, blank, Placed(settings, column, np.zeros(width, np.float32)))

    def limits(self) -> Limits:
        free = ["window", "times", "asked.ts", "studied.ts", "distances"]
        return {
            **dict.fromkeys(free, ANY_NUMBER),
            **dict.fromkeys(["outcomes", "asked.sign", "studied.sign"], SIGN),
            "status.members": (1, len(self.settings.own.top_grades) - 1),
            "rungs": (0, len(LADDER) - 1),
        }

    def carry_from(self, old: Any, slots: range, shared: dict[str, Array], rebasketed: list[bool]) -> None:
        """The stored windows stay when `k` changes, and the experts start afresh."""
        if not np.array_equal(self.settings.own.search.sizes, old.settings.own.search.sizes):
            for name in ("rungs", "weights", "votes", "studied_votes"):
                getattr(self.state, name)[slots.start : slots.stop] = getattr(self.blank, name)

    def explain(self, slot: int, horizon: int = 0) -> dict[str, Any]:
        """The closest of the full-length windows that were selected for the latest forecast."""
        memory = Memory(*(part[slot] for part in self.state))
        distances = memory.distances[: memory.status["written"]]
        selected = np.flatnonzero(
            (distances < memory.status["bound"]) & (memory.outcomes[horizon, 0, : len(distances)] != 0)
        )
        closest = selected[np.lexsort((-memory.times[selected], distances[selected]))]
        return {
            "stored": len(distances),
            "matches": [self._describe(memory, horizon, place) for place in closest[:MATCHES_SHOWN]],
        }

    def _describe(self, memory: Memory, horizon: int, place: int) -> dict[str, Any]:
        search, members = self.settings.own.search, int(memory.status["members"])
        top, entries = self.settings.own.top_grades[members], search.lengths[-1] * members
        grades = memory.columns[:entries, place].astype(int) - LEVEL_GRADE
        gaps = grades + LEVEL_GRADE - memory.query[:entries]
        by_correlation = memory.distances[place] / UNCORRELATED
        distance = by_correlation if search.selector == CORRELATION else np.sqrt(np.mean(gaps**2)) / top

        mirrored_outcome, outcome = memory.outcomes[horizon, :, place].tolist()
        sign = mirrored_outcome * outcome
        squashed = (sign * grades - np.sign(sign * grades) / 2) / top  # the middle of each grade
        returns = (squashed / (1 - abs(squashed))).round(2).reshape(-1, members)[::-1]
        return {
            "ts": iso_time(int(memory.times[place])),
            "distance": round(float(distance), 4),
            "outcome": outcome,
            "window": (returns if members > 1 else returns[:, 0]).tolist(),
            "mirrored": bool(sign != memory.asked["sign"]),
        }


@kernel
def _advance(piece: Piece, memory: Memory, placed: Placed) -> None:
    settings, column, horizons = placed.own, placed.column, piece.opinions.shape[1]
    for i in range(step_count(piece)):
        step = piece.steps[i]
        slot = step.slot
        for lesson in lessons_of(piece, step):
            is_studied = lesson.outcome and lesson.study >= 0 and lesson.lane < horizons
            if is_studied and memory.studied[slot, lesson.study].number:
                teach(memory, slot, lesson.lane, lesson.study, lesson.outcome, lesson.study_overlap)
        returns = placed.returns[: step.members]
        for j in range(len(returns)):
            returns[j] = piece.returns[i, step.seats[j - 1] if j else 0]
        if _has_moved(returns):  # a level step leaves the window, and so the forecast, as it was
            memory.status[slot].members = len(returns)
            _slide(memory.window[slot], returns, settings.top_grades[len(returns)])
            ask(memory, slot, step.ts, settings)
        for horizon in range(horizons):
            piece.opinions[i, horizon, column] = memory.p_up[slot, horizon]
            if piece.tickets[i, horizon].study >= 0:
                hold(memory, slot, horizon, piece.tickets[i, horizon].study)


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
