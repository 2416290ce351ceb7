"""What the estimators make of river's `x` and `y`."""

import math
from typing import Any

import numpy as np

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array


def window_of(x: dict[Any, Any]) -> Array:
    """The returns in the order of their sorted keys."""
    try:
        returns = [x[key] for key in sorted(x)]
        if math.isfinite(sum(returns)):
            return np.array(returns, np.float64)
    except TypeError:
        pass
    raise InputError("x must be one window of returns: finite numbers, under keys that can be sorted")


class Labels:
    """Any two labels, as the outcomes 1 and -1. True is 1."""

    def __init__(self) -> None:
        self._by_outcome: dict[int, Any] = {}

    def outcome_of(self, label: Any) -> int:
        for outcome in (1, -1) if label == 1 else (-1, 1):
            if self._by_outcome.setdefault(outcome, label) == label:
                return outcome
        raise InputError(
            f"{label!r} is a third label, after {self._by_outcome[-1]!r} and {self._by_outcome[1]!r};"
            " for more than two classes, wrap the model in river's OneVsRestClassifier"
        )

    def chances(self, p_up: float) -> dict[Any, float]:
        """An abstention, which is NaN, gives even chances."""
        labels = self._by_outcome
        if len(labels) == 1 and not {*labels.values()} <= {False, True}:
            return dict.fromkeys(labels.values(), 1.0)
        p_up = 0.5 if math.isnan(p_up) else p_up
        return {labels.get(-1, False): 1 - p_up, labels.get(1, True): p_up}
