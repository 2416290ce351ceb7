"""The state of a symbol's networks, and how it is laid out anew when its inputs change."""

from typing import NamedTuple

import msgspec
import numpy as np

from stream_engine.compiled.kernel import Array, inline, uncompiled
from stream_engine.config.engine import Config
from stream_engine.market.inputs import SOURCES
from stream_engine.models.network import terms
from stream_engine.models.network.learning import NetworkState, blank_network
from stream_engine.models.network.terms import DIMENSIONS, ECHO, FIRST_TERMS, HEAD_START, open_term
from stream_engine.records.stage import ByLane, ByStudy
from stream_engine.records.steps import SEATS

RECENT = 32  # samples from which a new node is fitted and an old one judged
FIRST_MEMBER = len(SOURCES)  # in the record

LAYOUT = np.dtype([("terms", "i8"), ("seats", "i1", SEATS)], align=True)


class State(NamedTuple):
    # A NetworkState for each lane.
    counts: ByLane
    centres: ByLane
    widths: ByLane
    births: ByLane
    weights: ByLane
    covariance: ByLane
    ridges: ByLane
    priors: ByLane
    pools: ByLane
    recent_terms: ByLane
    recent_points: ByLane
    recent_weights: ByLane
    recent_targets: ByLane
    # The linear terms, which are the same in all lanes.
    layout: Array
    order: Array  # each term's input
    placed: Array  # whether each input has a term
    errors: ByLane  # each term's recent product with the lane's errors
    own_terms: ByStudy  # the head start and the echo
    # For explaining.
    latest: Array  # the terms of the latest step
    by_nodes: ByLane  # what the nodes then added to the log odds; NaN once they have learned since
    carries: ByLane  # how much of its teacher's log odds each lane then started from
    recorded: ByLane  # steps in the record
    record: ByLane  # the summed size of each origin's push: the sources, the members, the columns


def blank_networks(config: Config, room: int, priors: Array, nodes: list[int]) -> NetworkState:
    """The literal form has room for linear terms like any other, but they stay out of use."""
    own = config.network
    one = blank_network(msgspec.structs.replace(own, literal=False), DIMENSIONS, room, np.float32, RECENT)
    networks = NetworkState(*(np.stack([part] * len(priors)) for part in one))
    networks.covariance[:] = networks.ridges[:] = 0
    networks.priors[:] *= terms.NODE_BREADTH
    for lane in range(0 if own.literal else len(priors)):
        first = {term: tuple(priors[lane, FIRST_TERMS[term]]) for term in range(DIMENSIONS)}
        first[HEAD_START] = terms.HEAD_START_BREADTH / own.ridge, terms.HEAD_START_POOL
        first[ECHO] = terms.ECHO_BREADTH / own.ridge, terms.ECHO_POOL
        for term, prior in first.items():
            uncompiled(open_term)(networks, lane, nodes[lane] + term, *prior)
    return networks


def lay_out(own: State, blank: State, priors: Array, nodes: Array, inputs: list[int]) -> None:
    """Gives one symbol blank networks, with terms for these inputs after the first terms."""
    for name in (*NetworkState._fields, "order", "placed", "errors", "latest"):
        getattr(own, name)[...] = getattr(blank, name)
    networks, first = NetworkState(*own[: len(NetworkState._fields)]), len(FIRST_TERMS)
    own.layout["terms"], own.order[first : first + len(inputs)], own.placed[inputs] = (
        first + len(inputs),
        inputs,
        True,
    )
    for term, index in enumerate(inputs, first):
        for lane, prior in enumerate(priors[:, index]):
            uncompiled(open_term)(networks, lane, nodes[lane] + term, *prior)


def keep_terms(own: State, old: State, lanes: Array, nodes: Array, later: list[int]) -> None:
    """Fills lanes with their old fits, as those would be with no later terms but these."""
    linear = np.r_[: len(FIRST_TERMS), later].astype(int)
    own.latest[: len(linear)] = old.latest[linear]
    for lane, was in lanes.T:
        kept, size = np.r_[: nodes[lane], nodes[lane] + linear], nodes[lane] + len(linear)
        own.errors[lane, : len(linear)] = old.errors[was, linear]
        for name in (
            "counts",
            "centres",
            "widths",
            "births",
            "recent_points",
            "recent_weights",
            "recent_targets",
        ):
            getattr(own, name)[lane] = getattr(old, name)[was]
        for name in ("ridges", "priors", "pools", "recent_terms"):
            getattr(own, name)[lane, ..., :size] = getattr(old, name)[was][..., kept]

        weights = old.weights[was].astype(float)
        covariance = old.covariance[was, :, : len(weights)].astype(float)
        gone = np.setdiff1d(np.flatnonzero(old.ridges[was]), kept)
        shares = covariance[:, gone] @ np.linalg.pinv(covariance[np.ix_(gone, gone)])
        covariance = covariance - shares @ covariance[gone]
        own.weights[lane, :size] = (weights - shares @ weights[gone])[kept]
        own.covariance[lane, :size, :size] = (covariance + covariance.T)[np.ix_(kept, kept)] / 2


@inline
def networks_of(state: State, slot: int) -> NetworkState:
    return NetworkState(
        state.counts[slot],
        state.centres[slot],
        state.widths[slot],
        state.births[slot],
        state.weights[slot],
        state.covariance[slot],
        state.ridges[slot],
        state.priors[slot],
        state.pools[slot],
        state.recent_terms[slot],
        state.recent_points[slot],
        state.recent_weights[slot],
        state.recent_targets[slot],
    )
