import numpy as np
import pytest
from river import checks, evaluate, metrics, preprocessing

from stream_connectors.errors import InputError
from stream_engine.estimators import WindowMatchClassifier
from stream_engine.models.neighbours.selectors import SELECTORS


def shapes(count, length, labels=(False, True), unit=0.01):
    """Two shapes under noise. They differ only in their older halves."""
    random = np.random.default_rng(0)
    templates = random.choice([-1.0, 1.0], (2, length))
    templates[1, : length // 2], templates[1, length // 2 :] = (
        -templates[0, : length // 2],
        templates[0, length // 2 :],
    )
    kinds = random.integers(2, size=count)
    windows = unit * (templates[kinds] + random.normal(0, 0.4, (count, length)))
    return [
        (dict(enumerate(window)), labels[kind]) for window, kind in zip(windows.tolist(), kinds, strict=True)
    ]


def accuracy(model, stream):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get()


def test_passes_rivers_checks():
    checks.check_estimator(WindowMatchClassifier())


@pytest.mark.parametrize("selector", SELECTORS)
def test_each_selector_tells_shapes_apart(selector):
    assert accuracy(WindowMatchClassifier(selector), shapes(600, 6)) > 0.9


@pytest.mark.parametrize(("length", "labels", "unit"), [(400, ("down", "up"), 1e-8), (8, (-1, 1), 1e6)])
def test_takes_any_length_labels_and_unit(length, labels, unit):
    assert accuracy(WindowMatchClassifier(), shapes(300, length, labels, unit)) > 0.9


def test_works_in_a_pipeline():
    assert accuracy(preprocessing.MaxAbsScaler() | WindowMatchClassifier(k=5), shapes(400, 6)) > 0.9


def test_a_longer_window_loses_nothing_learned():
    model, stream = WindowMatchClassifier(), shapes(300, 6)
    for x, y in stream:
        model.learn_one(x, y)
    model.learn_one({-1: 0.01} | x, y)
    assert np.mean([model.predict_one(x) == y for x, y in stream]) > 0.95


def test_bad_samples_are_refused_and_change_nothing():
    model, stream = WindowMatchClassifier(), shapes(50, 4)
    accuracy(model, stream)
    x = stream[0][0]
    before = model.predict_proba_one(x)
    for bad_x, y, message in (
        ({0: np.nan}, True, "finite"),
        (x, "maybe", "third label"),
        (dict.fromkeys(range(3000), 1), True, "at most"),
    ):
        with pytest.raises(InputError, match=message):
            model.learn_one(bad_x, y)
    assert model.predict_proba_one(x) == before


def test_predicting_changes_nothing_that_is_learned():
    asked, unasked, stream = WindowMatchClassifier(), WindowMatchClassifier(), shapes(200, 2)
    accuracy(asked, stream)
    for x, y in stream:
        unasked.learn_one(x, y)
    assert [asked.predict_proba_one(x) for x, _ in stream] == [
        unasked.predict_proba_one(x) for x, _ in stream
    ]
