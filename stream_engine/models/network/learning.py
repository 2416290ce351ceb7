"""A network's state, and how its nodes and priors adapt to each sample that its weights have taken in.

Its terms are the nodes' activations and then the linear terms, which in the literal form stay out of use.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.compiled.lines import (
    add_times,
    clear_lines,
    copy_lines,
    dot_lines,
    first_lines,
    in_lines,
    whole_lines,
)
from stream_engine.compiled.maths import copy_into
from stream_engine.config.network import NetworkConfig
from stream_engine.models.least_squares import Fit, add_ridge, forget, insert, remove
from stream_engine.models.network.nodes import activate, gaussian, mean_shares, place_for

RECENT = 128  # samples from which a new node is fitted and an old one judged
YOUTH = 128  # samples for which a node is safe from deletion
RIDGE_EVERY = 8  # samples between visits to one weight's penalty
EARLY = 1000  # samples, at each of which one is visited
ROUNDING = 100.0  # in the last place of a variance: what a round of visits can add up to
DOUBT = 1.0  # variances: what a squared weight has beyond this is its own, whatever its pool says
WIDEST_PRIOR = 4.0  # of log odds; with a wider one, Newton steps can overshoot and run away
OWN_PRIOR, POOL_PRIOR = 3.0, 0.3  # in samples of a weight: how firmly each leans on the level above it

NODES, LINEAR = range(2)  # pools

COUNTS = np.dtype(
    [("samples", "i8"), ("founded", "i8"), ("deleted", "i8"), ("visits", "i8"), ("unfaded", "i8")]
)


class NetworkState(NamedTuple):
    counts: Array
    centres: Array  # dimensions × nodes
    widths: Array  # frozen at birth, or recursive least squares would no longer be exact
    births: Array
    weights: Array
    covariance: Array
    ridges: Array  # each weight's penalty; 0 for a weight that is out of use
    priors: Array  # the variance that each weight starts from
    pools: Array  # the weights of one pool adapt their priors together
    recent_terms: Array  # rings of the recent samples
    recent_points: Array
    recent_weights: Array
    recent_targets: Array


class NetworkSettings(NamedTuple):
    first_width: float
    last_width: float
    total: int
    deletion_share: float
    forgetting: float
    logistic: bool  # then the penalties adapt, too: a class's noise is known, and a number's is not
    nodes: int  # places for them
    terms: Array  # scratch, as are the rest
    gain: Array
    distances: Array


def blank_network(
    config: NetworkConfig, dimensions: int, inputs: int, kind: type = np.float64, recent: int = RECENT
) -> NetworkState:
    """The nodes see the first `dimensions` of the inputs."""
    nodes = config.max_nodes
    places = whole_lines(nodes, kind)
    linear = in_lines(np.r_[np.zeros(nodes), np.full(inputs, not config.literal)].astype(kind)).astype(float)
    return NetworkState(
        np.zeros((), COUNTS),
        np.zeros((dimensions, places), kind),
        np.zeros(places, kind),
        np.zeros(places, np.int64),
        np.zeros(len(linear), kind),
        np.diag(linear / config.ridge).astype(kind),
        linear * config.ridge,
        np.full(len(linear), 1 / config.ridge),
        np.where(linear, LINEAR, NODES).astype(np.int16),
        np.zeros((recent, len(linear)), kind),
        np.zeros((recent, dimensions), np.float32),
        np.zeros(recent),
        np.zeros(recent),
    )


def network_settings(
    config: NetworkConfig, terms: int, logistic: bool, kind: type = np.float64
) -> NetworkSettings:
    return NetworkSettings(
        float(config.first_width),
        float(config.last_width or (0.19 if config.literal else 0.13)),
        config.total,
        float(config.deletion_share),
        float(config.forgetting),
        logistic,
        config.max_nodes,
        *(np.zeros(terms, kind) for _ in range(3)),
    )


@inline
def node_output(state: NetworkState, slot: int, settings: NetworkSettings, point: Array) -> float:
    """Leaves the nodes' distances in scratch, and their activations at the start of the terms."""
    activations = first_lines(settings.terms, settings.nodes)
    activate(state.centres[slot], state.widths[slot], point, settings.distances, activations)
    return dot_lines(activations, state.weights[slot])


@inline
def with_nodes(settings: NetworkSettings, nodes: int) -> NetworkSettings:
    """For a network that has only this many places for nodes, and its linear terms right after them."""
    return NetworkSettings(*settings[:-4], nodes, *settings[-3:])


@inline
def fit_of(state: NetworkState, slot: int, settings: NetworkSettings, inputs: int) -> Fit:
    used = settings.nodes + inputs
    return Fit(used, first_lines(state.weights[slot], used), state.covariance[slot], settings.gain)


@inline
def adapt(
    state: NetworkState,
    slot: int,
    settings: NetworkSettings,
    fit: Fit,
    point: Array,
    target: float,
    weight: float,
    stands_for: int,
) -> None:
    """For a sample whose distances and terms are in scratch. It may stand for others, too."""
    counts = state.counts[slot]
    if settings.nodes:
        row = counts.samples % state.recent_weights.shape[1]
        copy_lines(state.recent_terms[slot, row], settings.terms)
        copy_into(state.recent_points[slot, row], point[: state.recent_points.shape[2]])
        state.recent_weights[slot, row], state.recent_targets[slot, row] = weight, target
    counts.samples += 1
    counts.unfaded += stands_for

    progress = min(counts.samples / settings.total, 1.0)
    width = settings.first_width + (settings.last_width - settings.first_width) * progress
    place = place_for(settings.distances[: settings.nodes], state.widths[slot], width)
    if place >= 0:
        _found(state, slot, settings, fit, place, point, width)
    if counts.samples % YOUTH == 0:
        _delete_idle(state, slot, settings, fit)
    if stands_for > 1 or counts.samples % RIDGE_EVERY == 0 or counts.samples < EARLY:
        _renew_ridge(state, slot, settings, fit)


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

    products, pull = settings.terms[: len(fit.weights)], 0.0
    clear_lines(products, 0)
    for row in range(state.recent_weights.shape[1]):
        terms, square = state.recent_terms[slot, row], 0.0
        for dimension in range(dimensions):
            square += (state.recent_points[slot, row, dimension] - point[dimension]) ** 2
        terms[node] = gaussian(square / (4 * dimensions * width**2))
        weighted = state.recent_weights[slot, row] * terms[node]
        pull += weighted * (state.recent_targets[slot, row] - dot_lines(fit.weights, terms))
        add_times(products, weighted, terms)
    state.ridges[slot, node] = 1 / _pooled_variance(state, slot, settings, fit, node)
    insert(fit, node, products, state.ridges[slot, node], pull)


@inline
def _delete_idle(state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit) -> None:
    counts, shares, sizes = state.counts[slot], settings.distances[: settings.nodes], settings.terms
    for node in range(len(shares)):
        # With its uncertainty: deleting weights that are small by chance would keep those large by chance.
        doubt = fit.covariance[node, node] if settings.logistic else 0.0
        sizes[node] = np.sqrt(fit.weights[node] ** 2 + doubt)
    mean_shares(state.recent_terms[slot], sizes, shares)
    for node in range(len(shares)):
        grown = state.widths[slot, node] > 0 and counts.samples - state.births[slot, node] >= YOUTH
        if grown and shares[node] < settings.deletion_share:
            remove(fit, node)
            state.widths[slot, node] = state.ridges[slot, node] = 0.0
            counts.deleted += 1


@inline
def _renew_ridge(state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit) -> None:
    """Visits the weights in turn, and gives each back the penalty that forgetting wears away.

    That bounds the covariance, however long a term lies idle.
    """
    counts, ridges = state.counts[slot], state.ridges[slot, : fit.used]
    counts.visits = index = counts.visits + 1 if counts.visits + 1 < len(ridges) else 0
    if index == 0:
        kept, counts.unfaded = max(settings.forgetting**counts.unfaded, 0.01), 0
        forget(fit, kept)
        # Without this margin, rounding could leave the covariance negative where the weights are well known.
        margin = 1 + ROUNDING * np.finfo(fit.weights.dtype).eps
        for j in range(len(ridges)):
            ridges[j] *= kept / margin
            fit.covariance[j, j] *= margin
        for row in range(state.recent_weights.shape[1]):
            state.recent_weights[slot, row] *= kept
    if ridges[index]:
        variance = _pooled_variance(state, slot, settings, fit, index)
        if settings.logistic:  # MacKay's rule: a weight that the data bear out is set free, and others shrink
            determined = _determined(ridges, fit, index)
            variance = (fit.weights[index] ** 2 + OWN_PRIOR * variance) / (determined + OWN_PRIOR)
            beyond_doubt = fit.weights[index] ** 2 - DOUBT * fit.covariance[index, index]
            variance = min(max(variance, beyond_doubt), WIDEST_PRIOR)
        # The fit cannot give back more of a penalty than it holds.
        ridge = max(1 / variance, ridges[index] - 0.9 / fit.covariance[index, index])
        add_ridge(fit, index, ridge - ridges[index])
        ridges[index] = ridge


@inline
def _pooled_variance(
    state: NetworkState, slot: int, settings: NetworkSettings, fit: Fit, index: int
) -> float:
    """The prior variance of the weights in this one's pool."""
    ridges, pools, prior = state.ridges[slot], state.pools[slot], state.priors[slot, index]
    if not settings.logistic:
        return float(prior)
    squares, determined = POOL_PRIOR * prior, POOL_PRIOR
    for j in range(fit.used):
        if pools[j] == pools[index] and ridges[j]:
            squares += fit.weights[j] ** 2
            determined += _determined(ridges, fit, j)
    return float(squares / determined)


@inline
def _determined(ridges: Array, fit: Fit, index: int) -> float:
    """How far the data and not the prior have set a weight, from 0 to 1."""
    return float(max(1 - ridges[index] * fit.covariance[index, index], 0.0))
