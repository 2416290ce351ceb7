"""The network's output, and how one sample changes its structure and weights.

Its terms are the nodes' activations and then, unless it is the literal form, the inputs themselves.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.maths import copy_into, dot, sigmoid
from stream_engine.config.network import NetworkConfig
from stream_engine.models.least_squares import Fit, add_ridge, forget, insert, observe, remove
from stream_engine.models.network.nodes import activate, gaussian, mean_shares, place_for, square_distances

RECENT = 128  # samples from which a new node is fitted and an old one judged; also a node's youth
RIDGE_EVERY = 4  # samples between visits to one weight's penalty
LEAST_CURVATURE = 0.02
OWN_PRIOR, POOL_PRIOR = 0.3, 1.0  # in samples of a weight: how firmly each leans on the level above it

COUNTS = np.dtype([("samples", "i8"), ("founded", "i8"), ("deleted", "i8")])


class NetworkState(NamedTuple):
    counts: Array
    centres: Array  # dimensions × nodes
    widths: Array  # frozen at birth, or recursive least squares would no longer be exact
    births: Array
    weights: Array
    covariance: Array
    ridges: Array  # each weight's penalty; 0 where there is no node
    recent_terms: Array  # rings of RECENT samples
    recent_points: Array
    recent_weights: Array
    recent_targets: Array


class NetworkSettings(NamedTuple):
    first_width: float
    last_width: float
    total: int
    deletion_share: float
    forgetting: float
    ridge: float
    logistic: bool  # then the penalties adapt, too: a class's noise is known, and a number's is not
    terms: Array  # scratch, as are the rest
    gain: Array
    distances: Array


def blank_network(config: NetworkConfig, dimensions: int, inputs: int) -> NetworkState:
    """The nodes see the first `dimensions` of the inputs."""
    nodes = config.max_nodes
    linear = np.r_[np.zeros(nodes), np.ones(0 if config.literal else inputs)]
    return NetworkState(
        np.zeros((), COUNTS),
        np.zeros((dimensions, nodes)),
        np.zeros(nodes),
        np.zeros(nodes, np.int64),
        np.zeros(len(linear)),
        np.diag(linear / config.ridge),
        linear * config.ridge,
        np.zeros((RECENT, len(linear)), np.float32),
        np.zeros((RECENT, dimensions), np.float32),
        np.zeros(RECENT),
        np.zeros(RECENT),
    )


def network_settings(config: NetworkConfig, terms: int, logistic: bool) -> NetworkSettings:
    return NetworkSettings(
        float(config.first_width),
        float(config.last_width or (0.19 if config.literal else 0.13)),
        config.total,
        float(config.deletion_share),
        float(config.forgetting),
        float(config.ridge),
        logistic,
        np.zeros(terms),
        np.zeros(terms),
        np.zeros(config.max_nodes),
    )


@inline
def output(state: NetworkState, slot: int, settings: NetworkSettings, inputs: Array) -> float:
    """The forecast, as log odds if the network is logistic. Leaves the terms and distances in scratch."""
    terms, nodes = settings.terms, len(settings.distances)
    square_distances(state.centres[slot], inputs, settings.distances)
    activate(settings.distances, state.widths[slot], terms)
    linear = terms[nodes:]
    for i in range(len(linear)):
        linear[i] = inputs[i]
    return dot(state.weights[slot], terms)


@inline
def learn(
    state: NetworkState,
    slot: int,
    settings: NetworkSettings,
    inputs: Array,
    target: float,
    head_start: float,
    weight: float,
) -> None:
    counts = state.counts[slot]
    fit = Fit(state.weights[slot], state.covariance[slot], settings.gain)
    fitted = output(state, slot, settings, inputs)
    error = target - fitted
    if settings.logistic:  # least squares on the tangent at the present forecast: a Newton step
        chance = sigmoid(head_start + fitted)
        curvature = max(chance * (1 - chance), LEAST_CURVATURE)
        weight, error = weight * curvature, (target - chance) / curvature
    observe(fit, settings.terms, weight, weight * error)
    _remember(state, slot, settings.terms, inputs, weight, fitted + error)
    counts.samples += 1

    progress = min(counts.samples / settings.total, 1.0)
    width = settings.first_width + (settings.last_width - settings.first_width) * progress
    place = place_for(settings.distances, state.widths[slot], width)
    if place >= 0:
        _found(state, slot, settings, fit, place, inputs, width)
    if counts.samples % RECENT == 0:
        _delete_idle(state, slot, settings, fit)
    if counts.samples % RIDGE_EVERY == 0:
        _renew_ridge(state, slot, settings, fit)


@inline
def _remember(
    state: NetworkState, slot: int, terms: Array, inputs: Array, weight: float, target: float
) -> None:
    row = state.counts[slot].samples % RECENT
    copy_into(state.recent_terms[slot, row], terms)
    copy_into(state.recent_points[slot, row], inputs[: state.recent_points.shape[2]])
    state.recent_weights[slot, row], state.recent_targets[slot, row] = weight, target


@inline
def _found(
    state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit, node: int, point: Array, width: float
) -> None:
    """Makes the input a centre and refits. Older samples were far from it, or they would have founded it."""
    dimensions = state.centres.shape[1]
    for dimension in range(dimensions):
        state.centres[slot, dimension, node] = point[dimension]
    state.widths[slot, node], state.births[slot, node] = width, state.counts[slot].samples
    state.counts[slot].founded += 1

    products, pull = settings.terms, 0.0
    for j in range(len(products)):
        products[j] = 0.0
    for row in range(RECENT):
        terms, square = state.recent_terms[slot, row], 0.0
        for dimension in range(dimensions):
            square += (state.recent_points[slot, row, dimension] - point[dimension]) ** 2
        terms[node] = gaussian(square / (4 * dimensions * width**2))
        weighted = state.recent_weights[slot, row] * terms[node]
        pull += weighted * (state.recent_targets[slot, row] - dot(fit.weights, terms))
        for j in range(len(products)):
            products[j] += weighted * terms[j]
    state.ridges[slot, node] = 1 / _pooled_variance(state.ridges[slot], settings, fit, node)
    insert(fit, node, products, state.ridges[slot, node], pull)


@inline
def _delete_idle(state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit) -> None:
    counts, shares, sizes = state.counts[slot], settings.distances, settings.terms
    for node in range(len(shares)):
        # With its uncertainty: deleting weights that are small by chance would keep those large by chance.
        doubt = fit.covariance[node, node] if settings.logistic else 0.0
        sizes[node] = np.sqrt(fit.weights[node] ** 2 + doubt)
    mean_shares(state.recent_terms[slot], sizes, shares)
    for node in range(len(shares)):
        grown = state.widths[slot, node] > 0 and counts.samples - state.births[slot, node] >= RECENT
        if grown and shares[node] < settings.deletion_share:
            remove(fit, node)
            state.widths[slot, node] = state.ridges[slot, node] = 0.0
            counts.deleted += 1


@inline
def _renew_ridge(state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit) -> None:
    """Visits the weights in turn, and gives each back the penalty that forgetting wears away.

    That bounds the covariance, however long a term lies idle.
    """
    ridges = state.ridges[slot]
    index = state.counts[slot].samples // RIDGE_EVERY % len(ridges)
    if index == 0:
        kept = max(settings.forgetting ** (RIDGE_EVERY * len(ridges)), 0.01)
        forget(fit, kept)
        for j in range(len(ridges)):
            ridges[j] *= kept
        for row in range(RECENT):
            state.recent_weights[slot, row] *= kept
    if ridges[index]:
        variance = _pooled_variance(ridges, settings, fit, index)
        if settings.logistic:  # MacKay's rule: a weight that the data bear out is set free, and others shrink
            determined = max(1 - ridges[index] * fit.covariance[index, index], 0.0)
            variance = (fit.weights[index] ** 2 + OWN_PRIOR * variance) / (determined + OWN_PRIOR)
        add_ridge(fit, index, 1 / variance - ridges[index])
        ridges[index] = 1 / variance


@inline
def _pooled_variance(ridges: Array, settings: NetworkSettings, fit: Fit, index: int) -> float:
    """The prior variance of the weights of one kind: the nodes', or the linear terms'."""
    if not settings.logistic:
        return 1 / settings.ridge
    nodes = len(settings.distances)
    squares, determined = POOL_PRIOR / settings.ridge, POOL_PRIOR
    for j in range(nodes) if index < nodes else range(nodes, len(ridges)):
        squares += fit.weights[j] ** 2
        determined += max(1 - ridges[j] * fit.covariance[j, j], 0.0) if ridges[j] else 0.0
    return squares / determined
