"""The state of a symbol's networks, and how it is laid out anew when its inputs change."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from stream_engine.compiled.kernel import Array, inline, uncompiled
from stream_engine.compiled.lines import whole_lines
from stream_engine.config.engine import Config
from stream_engine.market.inputs import CANDLES, SOURCES, inputs_of
from stream_engine.models.network import terms
from stream_engine.models.network.learning import NetworkSettings, NetworkState, blank_network
from stream_engine.models.network.terms import (
    DIMENSIONS,
    ECHO,
    FIRST_TERMS,
    HEAD_START,
    OWN_TERMS,
    PEERS,
    open_term,
)
from stream_engine.records.lanes import Lanes
from stream_engine.records.stage import ByLane, ByStudy, OfBasket
from stream_engine.records.steps import NOBODY, SEATS

RECENT = 32  # samples from which a new node is fitted and an old one judged
FIRST_MEMBER = len(SOURCES)  # in the record

LAYOUT = np.dtype(
    [
        ("terms", "i8"),
        ("ts", "i8"),  # of the latest step in a basket, or the end of its second if that was rounded
        ("seats", "i1", SEATS),
        ("has_peers", "?"),  # or had: what they gave stays when a symbol leaves its basket
        ("leans_on_peers", "?"),  # whether they count in full to begin with
    ],
    align=True,
)
BLOCK = np.dtype([("lessons", "i8"), ("weight", "f8"), ("size", "f8")])

ByInput: TypeAlias = Annotated[Array, "lane", "input"]


class LadderState(NamedTuple):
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
    # What each step and lesson works with, laid out like a step's inputs.
    slopes: ByInput  # the linear weights
    errors: ByInput  # each input's recent product with the lane's errors
    peers: ByInput  # the mean slopes of the basket's other members
    own_terms: ByStudy
    # The sums over the lessons that the fit has yet to take in.
    blocks: ByLane
    input_pulls: ByInput
    node_pulls: ByLane
    own_pulls: ByLane
    basket: OfBasket  # the members' slots, this symbol's first; the roster fills it in
    # For explaining.
    latest: Annotated[Array, "input"]  # the inputs of the latest step
    by_nodes: ByLane  # what the nodes then added to the log odds
    nodes_stand: ByLane  # whether their weights are still the same
    carries: ByLane  # how much of its teacher's log odds each lane then started from
    recorded: ByLane  # steps in the record
    record: ByLane  # the summed size of each origin's push: the sources, the members, the columns


class LadderSettings(NamedTuple):
    learning: NetworkSettings
    column: int
    climb: Array  # the lanes, shortest first
    teachers: Array
    nodes: Array  # how many places for them come before each lane's linear terms
    priors: Array  # lanes × inputs
    origins: Array  # of each input, in the record; a seat's is negative
    shared: Array  # 1 for each input that means the same to all members of a basket
    log_odds: Array  # scratch, as are the rest
    pulls: Array
    pushes: Array


def blank_state(config: Config, lanes: Lanes, priors: Array, nodes: list[int]) -> LadderState:
    inputs, count = inputs_of(config), len(nodes)
    # Candles seldom come with a deep book, so their inputs need no room of their own.
    room = len(FIRST_TERMS) + sum(each.source != CANDLES for each in inputs[DIMENSIONS:])
    networks = _blank_networks(config, room, priors, nodes)
    layout, order, placed = np.zeros((), LAYOUT), np.zeros(room, np.int16), np.zeros(len(inputs), bool)
    layout["terms"], order[: len(FIRST_TERMS)] = len(FIRST_TERMS), FIRST_TERMS
    placed[list(FIRST_TERMS[:DIMENSIONS])] = True
    by_input = np.zeros((count, whole_lines(len(inputs))), np.float32)
    return LadderState(
        **networks._asdict(),
        layout=layout,
        order=order,
        placed=placed | config.network.literal,
        slopes=by_input,
        errors=by_input,
        peers=by_input,
        own_terms=np.zeros((lanes.studies, len(OWN_TERMS)), np.float32),
        blocks=np.zeros(count, BLOCK),
        input_pulls=by_input,
        node_pulls=np.zeros_like(networks.widths),
        own_pulls=np.zeros((count, len(OWN_TERMS)), np.float32),
        basket=np.full(config.basket_width, NOBODY),
        latest=by_input[0],
        by_nodes=np.zeros(count),
        nodes_stand=np.zeros(count, bool),
        carries=np.zeros(count),
        recorded=np.zeros(count, np.int64),
        record=np.zeros((count, FIRST_MEMBER + config.basket_width + len(config.features))),
    )


def _blank_networks(config: Config, room: int, priors: Array, nodes: list[int]) -> NetworkState:
    own = config.network
    one = blank_network(own, DIMENSIONS, room, np.float32, RECENT)
    networks = NetworkState(*(np.stack([part] * len(priors)) for part in one))
    networks.covariance[:] = networks.ridges[:] = 0
    networks.priors[:] *= terms.NODE_BREADTH
    for lane in range(0 if own.literal else len(priors)):
        first = {term: tuple(priors[lane, FIRST_TERMS[term]]) for term in range(DIMENSIONS)}
        first[HEAD_START] = terms.HEAD_START_BREADTH / own.ridge, terms.HEAD_START_POOL
        first[ECHO] = terms.ECHO_BREADTH / own.ridge, terms.ECHO_POOL
        first[PEERS] = terms.PEERS_BREADTH / own.ridge, terms.PEERS_POOL
        for term, prior in first.items():
            uncompiled(open_term)(networks, lane, nodes[lane] + term, *prior)
    return networks


def lay_out(own: LadderState, blank: LadderState, priors: Array, nodes: Array, inputs: list[int]) -> None:
    """Gives one symbol blank networks, with terms for these inputs after the first terms."""
    for name in (*NetworkState._fields, "order", "placed"):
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


def keep_terms(own: LadderState, old: LadderState, lanes: Array, nodes: Array, later: list[int]) -> None:
    """Fills lanes with their old fits, as those would be with no later terms but these."""
    linear = np.r_[: len(FIRST_TERMS), later].astype(int)
    for lane, was in lanes.T:
        kept, size = np.r_[: nodes[lane], nodes[lane] + linear], nodes[lane] + len(linear)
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
        covariance = old.covariance[was].astype(float)
        gone = np.setdiff1d(np.flatnonzero(old.ridges[was]), kept)
        shares = covariance[:, gone] @ np.linalg.pinv(covariance[np.ix_(gone, gone)])
        covariance = covariance - shares @ covariance[gone]
        own.weights[lane, :size] = (weights - shares @ weights[gone])[kept]
        own.covariance[lane, :size, :size] = (covariance + covariance.T)[np.ix_(kept, kept)] / 2


@inline
def spread_weights(state: LadderState, slot: int, lane: int, nodes: int) -> None:
    """After a change of the fit: copies its linear weights to their inputs' places."""
    state.nodes_stand[slot, lane] = False
    order, slopes, linear = state.order[slot], state.slopes[slot, lane], state.weights[slot, lane, nodes:]
    for term in range(DIMENSIONS):
        slopes[order[term]] = linear[term]
    for term in range(len(FIRST_TERMS), state.layout[slot]["terms"]):
        slopes[np.uint16(order[term])] = linear[term]


@inline
def networks_of(state: LadderState, slot: int) -> NetworkState:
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
