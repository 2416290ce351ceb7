"""Each change to the fit against solving the weighted ridge regression from scratch."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_engine.compiled.lines import in_lines
from stream_engine.config.network import NetworkConfig
from stream_engine.models import least_squares
from stream_engine.models.least_squares import Fit
from stream_engine.models.network import nodes
from stream_engine.models.network.standalone import StandaloneNetwork


@pytest.fixture(scope="module")
def changes():
    """The parts of kernels have no entry from Python, so each gets one."""
    names = ("forget", "observe", "add_ridge", "remove", "insert")
    return SimpleNamespace(**{name: numba.njit(getattr(least_squares, name).py_func) for name in names})


def assert_solves(fit, inputs, targets, weights, ridges):
    used = np.flatnonzero(ridges)
    normal = (inputs.T * weights @ inputs + np.diag(ridges))[np.ix_(used, used)]
    solution, covariance = np.zeros_like(fit.weights), np.zeros_like(fit.covariance)
    solution[used] = np.linalg.solve(normal, (inputs.T * weights @ targets)[used])
    covariance[np.ix_(used, used)] = np.linalg.inv(normal)
    np.testing.assert_allclose(fit.weights, solution, atol=1e-6)
    np.testing.assert_allclose(fit.covariance, covariance, atol=1e-6)
    assert (fit.covariance[:, :5] == fit.covariance[:, :5].T).all()


@given(st.integers(0, 2**32))
def test_every_change_is_exact(changes, seed):
    random = np.random.default_rng(seed)
    inputs, targets, weights = random.normal(size=(30, 5)), random.normal(size=30), random.random(30)
    ridges = random.uniform(0.1, 2, 5)
    fit = Fit(5, in_lines(np.zeros(5)), in_lines(np.diag(1 / ridges)), in_lines(np.zeros(5)))
    for i, x in enumerate(inputs):
        changes.forget(fit, 0.97)
        weights[:i] *= 0.97
        ridges *= 0.97
        changes.observe(fit, in_lines(x), weights[i], weights[i] * (targets[i] - x @ fit.weights[:5]))
    assert_solves(fit, inputs, targets, weights, ridges)

    for amount in (3.0, -2.5):
        changes.add_ridge(fit, 1, amount)
        ridges[1] += amount
        assert_solves(fit, inputs, targets, weights, ridges)

    changes.remove(fit, 3)
    ridges[3] = 0
    assert_solves(fit, inputs, targets, weights, ridges)

    inputs[:, 3], ridges[3] = random.normal(size=30), 0.7
    weighted = weights * inputs[:, 3]
    changes.insert(fit, 3, in_lines(weighted @ inputs), 0.7, weighted @ (targets - inputs @ fit.weights[:5]))
    assert_solves(fit, inputs, targets, weights, ridges)


def test_the_quick_gaussian_is_the_exponential():
    squares = np.linspace(0, 40, 500)
    np.testing.assert_allclose(list(map(nodes.gaussian.py_func, squares)), np.exp(-squares), atol=2e-6)


def gaussians(points, centres, widths):
    return np.exp(-np.mean((points[:, None] - centres) ** 2, axis=2) / (2 * widths) ** 2)


@pytest.mark.parametrize("literal", [False, True])
def test_the_compiled_network_clusters_as_published_and_equals_least_squares(literal):
    random, count = np.random.default_rng(0), 128
    points = np.r_[[[-1, -1], [1, 1]], random.uniform(-1, 1, (count - 2, 2))]
    targets = np.sin(3 * points[:, 0]) * points[:, 1]
    config = NetworkConfig(
        max_nodes=64, total=100, last_width=0.19, deletion_share=0, forgetting=1, ridge=0.1, literal=literal
    )
    network = StandaloneNetwork(config, logistic=False)
    centres, widths = [], []
    for k, (point, target) in enumerate(zip(points, targets, strict=True), 1):
        network.learn(dict(enumerate(point.tolist())), target)
        width = 0.01 + 0.18 * min(k / 100, 1)
        if all(np.sqrt(np.mean((point - centre) ** 2)) / 2 > width for centre in centres):
            centres.append(point)
            widths.append(width)
    np.testing.assert_allclose([list(centre.values()) for centre in network.centres()], centres)

    terms = np.zeros((count, 64))
    terms[:, : len(widths)] = gaussians(points, np.array(centres), np.array(widths))
    terms = terms if literal else np.c_[terms, points, np.ones(count)]
    weights = np.linalg.solve(
        terms.T @ terms + 0.1 * np.eye(terms.shape[1]), terms.T @ (targets - targets.mean())
    )
    forecasts = [network.predict(dict(enumerate(point.tolist()))) for point in points]
    np.testing.assert_allclose(forecasts, terms @ weights + targets.mean(), atol=1e-4)
