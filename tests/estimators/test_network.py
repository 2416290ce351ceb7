import math
import random

import numpy as np
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from stream_connectors.errors import InputError
from stream_engine.estimators import ClusterNetworkClassifier, ClusterNetworkRegressor


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("estimator", [ClusterNetworkRegressor, ClusterNetworkClassifier])
def test_rivers_checks(estimator, literal):
    checks.check_estimator(estimator(literal=literal))


def test_in_a_pipeline_it_learns_a_curved_boundary():
    model = preprocessing.StandardScaler() | ClusterNetworkClassifier()
    assert evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy()).get() > 0.8


def teach(model, count, low=0, high=1, unit=1):
    draw = random.Random(0)
    for _ in range(count):
        x = draw.uniform(low, high)
        model.learn_one({"x": x * unit}, math.sin(6 * x))


def test_units_do_not_matter():
    plain, scaled = ClusterNetworkRegressor(), ClusterNetworkRegressor()
    teach(plain, 1000)
    teach(scaled, 1000, unit=1e6)
    assert plain.predict_one({"x": 0.3}) == pytest.approx(math.sin(1.8), abs=0.05)
    assert scaled.predict_one({"x": 3e5}) == pytest.approx(plain.predict_one({"x": 0.3}), abs=1e-4)


def test_nodes_that_fall_idle_are_deleted():
    model = ClusterNetworkRegressor()
    teach(model, 500)
    assert max(centre["x"] for centre in model.centres) > 0.7
    teach(model, 500, high=0.2)
    assert max(centre["x"] for centre in model.centres) < 0.7
    assert model.deletions > 0


def test_idle_terms_keep_the_covariance_bounded_under_forgetting():
    model = ClusterNetworkRegressor(deletion_share=0, forgetting=0.99)
    teach(model, 500)
    teach(model, 50_000, high=0)
    variances = np.linalg.eigvalsh((rows := model._network.state.covariance[0])[:, : len(rows)])
    assert -1e-9 < variances.min() <= variances.max() < 200
    teach(model, 500)
    assert model.predict_one({"x": 0.8}) == pytest.approx(math.sin(4.8), abs=0.15)


def test_a_new_feature_loses_nothing_and_is_learned():
    model, draw = ClusterNetworkRegressor(), random.Random(1)
    teach(model, 1000)
    model.learn_one({"x": 0.5, "late": 1.0}, math.sin(3))
    assert model.predict_one({"x": 0.3, "late": 1.0}) == pytest.approx(math.sin(1.8), abs=0.3)
    for _ in range(3000):
        x, late = draw.random(), draw.uniform(0, 2)
        model.learn_one({"x": x, "late": late}, math.sin(6 * x) + late - 1)
    assert model.predict_one({"x": 0.3, "late": 1.8}) == pytest.approx(math.sin(1.8) + 0.8, abs=0.15)


def test_bad_input_is_named_and_teaches_nothing():
    model = ClusterNetworkRegressor()
    teach(model, 50)
    before = model.predict_one({"x": 0.3})
    for x, y, fault in [
        ({"x": "high"}, 1, "'x'"),
        ({"x": 1, "z": "a"}, 1, "'z'"),
        ({"x": 1}, math.nan, "target"),
    ]:
        with pytest.raises(InputError, match=fault):
            model.learn_one(x, y)
    assert model.predict_one({"x": 0.3}) == before
    with pytest.raises(InputError, match="max_nodes"):
        ClusterNetworkRegressor(max_nodes=0)
