"""Times our code and a peer's side by side."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the benchmark. `ours` and `theirs` are costs in `unit`, unless it is a score."""

    what: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None  # the least ratio that will do; with no peer, the worst `ours`
    is_score: bool = False

    @property
    def ratio(self) -> float | None:
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.is_score else self.theirs / self.ours

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.ours >= self.target if self.is_score else self.ours <= self.target


def paired(ours: Callable[[], float], theirs: Callable[[], float], runs: int = 5) -> tuple[float, float]:
    """Runs the two in turn, and gives the costs that they returned in the pair with the median ratio."""
    pairs = [(ours(), theirs()) for _ in range(runs)]
    return sorted(pairs, key=lambda pair: pair[1] / pair[0])[runs // 2]


def median(measure: Callable[[], float], runs: int = 5) -> float:
    return statistics.median(measure() for _ in range(runs))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
