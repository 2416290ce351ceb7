import numpy as np
import pytest
from river import checks

from stream_connectors.errors import InputError
from stream_engine.estimators import ReceptorClassifier
from tests.models.receptors.planted import WINDOW, planted


def test_passes_rivers_checks():
    checks.check_estimator(ReceptorClassifier(histograms=32, capacity=16))


@pytest.mark.parametrize("unit", [1, 1e4])
def test_learns_planted_patterns(unit):
    prices, classes = planted(1, 300)
    model, right = ReceptorClassifier(), []
    for returns, way in zip(np.diff(np.log(prices.reshape(-1, WINDOW)[::2])) * unit, classes, strict=True):
        x, label = dict(enumerate(returns.tolist())), "up" if way > 0 else "down"
        right.append(model.predict_one(x) == label)
        model.learn_one(x, label)
    assert np.mean(right[150:]) >= 0.95


def test_a_bad_sample_changes_nothing():
    model = ReceptorClassifier()
    with pytest.raises(InputError, match="finite"):
        model.learn_one({0: np.nan}, "up")
    assert model.predict_proba_one({}) == {False: 0.5, True: 0.5}
