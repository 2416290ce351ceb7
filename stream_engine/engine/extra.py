"""A user's own river classifier as a further opinion."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from stream_connectors.errors import InputError
from stream_engine.records.steps import Piece

Key = str | tuple[str, int | str]


class Classifier(Protocol):
    def learn_one(self, x: Any, y: Any) -> Any: ...
    def predict_proba_one(self, x: Any) -> Mapping[Any, float]: ...


class Extra:
    """The first symbol trains the classifier given. Each other one trains a copy of it as it was given.

    `by_symbol` has the first horizon's classifiers by symbol, and the others' by symbol and horizon.
    """

    first_weight, weight_variance = 0.0, 0.1

    def __init__(self, given: Classifier | Mapping[Key, Classifier]) -> None:
        self.by_symbol: dict[Key, Classifier] = dict(given) if isinstance(given, Mapping) else {}
        first = next(iter(given.values()), None) if isinstance(given, Mapping) else given
        if first is None or not (hasattr(first, "learn_one") and hasattr(first, "predict_proba_one")):
            raise InputError("extra must be a river classifier, with learn_one and predict_proba_one")
        self._first = first
        # Classifiers that come by symbol have learned already, and a new symbol must not inherit that.
        self._template = first.clone() if self.by_symbol and hasattr(first, "clone") else copy.deepcopy(first)

    def advance(
        self, piece: Piece, symbols: Sequence[str], horizons: Sequence[int | str], names: list[str]
    ) -> None:
        count = int(piece.counts["steps"][0])
        steps = piece.steps[["slot", "first_lesson", "end_lesson"]][:count].tolist()
        opinions, piece.opinions[:count, :, -1] = [], np.nan  # it abstains if it fails
        for (slot, first, end), inputs in zip(steps, piece.inputs[:count].tolist(), strict=True):
            keys: list[Key] = [symbols[slot], *((symbols[slot], horizon) for horizon in horizons[1:])]
            classifiers = list(map(self._classifier, keys))
            for number in range(first, end):
                lesson = piece.lessons[number]
                if lesson["outcome"] and lesson["study"] >= 0 and lesson["lane"] < len(horizons):
                    past = dict(zip(names, piece.past_inputs[number].tolist(), strict=False))
                    classifiers[lesson["lane"]].learn_one(past, bool(lesson["outcome"] > 0))
            for classifier in classifiers:
                chances = classifier.predict_proba_one(dict(zip(names, inputs, strict=False)))
                opinions.append(chances.get(True, 0.0) if chances else np.nan)
        piece.opinions[:count, :, -1] = np.clip(opinions, 0, 1).reshape(count, len(horizons))

    def undoer(self) -> Callable[[], None]:
        """A function that takes the classifiers back to what they have learned by now."""
        held = [self._first, *self.by_symbol.values()]
        by_symbol, copies = dict(self.by_symbol), copy.deepcopy(held)

        def undo() -> None:
            self.by_symbol = by_symbol
            for classifier, as_it_was in zip(held, copies, strict=True):
                classifier.__dict__ = as_it_was.__dict__

        return undo

    def _classifier(self, key: Key) -> Classifier:
        if key not in self.by_symbol:
            self.by_symbol[key] = copy.deepcopy(self._template) if self.by_symbol else self._first
        return self.by_symbol[key]
