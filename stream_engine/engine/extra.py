"""A user's own river classifier as a further opinion."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from stream_connectors.errors import InputError
from stream_engine.market.features import FEATURE_NAMES


class Classifier(Protocol):
    def learn_one(self, x: Any, y: Any) -> Any: ...
    def predict_proba_one(self, x: Any) -> Mapping[Any, float]: ...


class Extra:
    """The first symbol trains the classifier given. Each other one trains a copy of it as it was given."""

    def __init__(self, given: Classifier | Mapping[str, Classifier], symbols: Sequence[str]) -> None:
        self.by_symbol: dict[str, Classifier] = dict(given) if isinstance(given, Mapping) else {}
        first = next(iter(given.values()), None) if isinstance(given, Mapping) else given
        if first is None or not (hasattr(first, "learn_one") and hasattr(first, "predict_proba_one")):
            raise InputError("extra must be a river classifier, with learn_one and predict_proba_one")
        self.first, self._template = first, copy.deepcopy(first)
        self._symbols = symbols

    def worker(self) -> tuple[Callable[..., None], None, None]:
        return self._advance, None, None

    def _advance(self, pinned: Any, *_: None) -> None:
        steps = pinned.value
        lessons = steps.rows[["slot", "outcome"]].tolist()
        opinions = []
        for (slot, outcome), now, past in zip(
            lessons, steps.features.tolist(), steps.past_features.tolist(), strict=True
        ):
            classifier = self._classifier(slot)
            if outcome:
                classifier.learn_one(dict(zip(FEATURE_NAMES, past, strict=True)), outcome > 0)
            chances = classifier.predict_proba_one(dict(zip(FEATURE_NAMES, now, strict=True)))
            opinions.append(chances.get(True, 0.0) if chances else float("nan"))
        steps.rows["p_extra"] = np.clip(opinions, 0, 1)

    def _classifier(self, slot: int) -> Classifier:
        symbol = self._symbols[slot]
        if symbol not in self.by_symbol:
            untaken = slot == 0 and all(other is not self.first for other in self.by_symbol.values())
            self.by_symbol[symbol] = self.first if untaken else copy.deepcopy(self._template)
        return self.by_symbol[symbol]
