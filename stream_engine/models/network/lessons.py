"""How a lane's network learns from its lessons.

Recursive least squares costs the square of the number of weights, nearly all of it for the covariance, which
soon changes very little. So lessons come in blocks. Each adds its pull to a sum. The last one stands for all
in the covariance, and then the weights follow the sum. A block of one lesson is the plain method.
"""

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline
from stream_engine.compiled.lines import add_times, clear_lines, copy_lines, dot_lines, first_lines, lines
from stream_engine.models.least_squares import Fit, follow_pulls, observe, remove, tangent
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    adapt,
    fit_of,
    node_output,
    with_nodes,
)
from stream_engine.models.network.state import LadderSettings, LadderState, networks_of, spread_weights
from stream_engine.models.network.terms import HEAD_START, OWN_TERMS, open_term
from stream_engine.records.steps import SEATS

ECHO_RATE, ECHO_FADING = 0.015, 0.007  # a sample
LONE_LESSONS = 1000  # the first ones, which change the priors quickly
BLOCK_LEVERAGE = 0.03  # the share of its own error that a block may be expected to take away
BLOCK_GROWTH, LONGEST_BLOCK = 0.05, 17.0  # lessons; a prime, so as to follow no period of the feed


@inline
def study(state: LadderState, settings: LadderSettings, slot: int, lesson: Record, row: Array) -> None:
    lane, weight, own_terms = lesson.lane, lesson.study_weight, state.own_terms[slot, lesson.study]
    networks, learning = networks_of(state, slot), with_nodes(settings.learning, settings.nodes[lane])
    fitted = node_output(networks, lane, learning, row) + dot_lines(row, state.slopes[slot, lane])
    for j in range(len(OWN_TERMS)):
        fitted += networks.weights[lane, learning.nodes + HEAD_START + j] * own_terms[j]
    head_start, by_peers = own_terms[0], own_terms[2] * state.layout[slot].leans_on_peers
    curvature, error = tangent(head_start + by_peers + fitted, lesson.outcome > 0)

    pull, kept = weight * error, 1 - ECHO_FADING * weight
    inputs, errors, pulls = lines(row), lines(state.errors[slot, lane]), lines(state.input_pulls[slot, lane])
    for k in range(len(inputs)):
        pulls[k] += pull * inputs[k]
        errors[k] = kept * errors[k] + ECHO_RATE * pull * inputs[k] + 1e-20  # clear of slow subnormal numbers
    add_times(first_lines(state.node_pulls[slot, lane], learning.nodes), pull, learning.terms)
    for j in range(len(OWN_TERMS)):
        state.own_pulls[slot, lane, j] += pull * own_terms[j]

    block = state.blocks[slot, lane]
    block.lessons += 1
    block.weight += weight * curvature
    if block.lessons >= block.size:
        _open_new_terms(state, networks, settings, slot, state.input_pulls[slot, lane])
        fit = fit_of(networks, lane, learning, state.layout[slot].terms)
        _take_block(state, settings, slot, lane, fit, learning, row, own_terms)
        adapt(
            networks, lane, learning, fit, row, fitted + error / curvature, weight * curvature, block.lessons
        )
        spread_weights(state, slot, lane, learning.nodes)
        block.lessons, block.weight = 0, 0.0


@inline
def _take_block(
    state: LadderState,
    settings: LadderSettings,
    slot: int,
    lane: int,
    fit: Fit,
    learning: NetworkSettings,
    row: Array,
    own_terms: Array,
) -> None:
    """Lays the last lesson and the pulls out as the fit has its terms, and starts the sums afresh."""
    block, order, nodes = state.blocks[slot, lane], state.order[slot], learning.nodes
    terms, pulls, input_pulls = learning.terms, settings.pulls, state.input_pulls[slot, lane]
    copy_lines(first_lines(pulls, nodes), state.node_pulls[slot, lane])
    clear_lines(terms, len(lines(first_lines(terms, nodes))))  # another symbol may have more of them
    for term in range(state.layout[slot].terms):
        index = np.uint16(order[term])
        terms[nodes + term], pulls[nodes + term] = row[index], input_pulls[index]
    clear_lines(state.node_pulls[slot, lane], 0)
    clear_lines(input_pulls, 0)
    for j in range(len(OWN_TERMS)):
        terms[nodes + HEAD_START + j] = own_terms[j]
        pulls[nodes + HEAD_START + j], state.own_pulls[slot, lane, j] = state.own_pulls[slot, lane, j], 0

    leverage = block.weight / block.lessons * observe(fit, terms, block.weight, 0.0)
    follow_pulls(fit, pulls)
    if state.counts[slot, lane].samples > LONE_LESSONS:
        block.size = min(BLOCK_LEVERAGE / (leverage + 1e-30), block.size + BLOCK_GROWTH, LONGEST_BLOCK)


@inline
def _open_new_terms(
    state: LadderState, networks: NetworkState, settings: LadderSettings, slot: int, pulls: Array
) -> None:
    layout, order, placed = state.layout[slot], state.order[slot], state.placed[slot]
    waiting = False
    for index in range(len(placed)):
        waiting |= (pulls[index] != 0) & ~placed[index]
    for index in range(len(placed) if waiting else 0):
        if pulls[index] and not placed[index] and layout.terms < len(order):
            order[layout.terms], placed[index] = index, True
            for lane in range(len(settings.priors)):
                prior = settings.priors[lane, index]
                open_term(networks, lane, settings.nodes[lane] + layout.terms, prior.variance, prior.pool)
            layout.terms += 1


@inline
def mind_seats(state: LadderState, settings: LadderSettings, step: Record) -> None:
    """Starts the terms of a seat afresh when it changes hands."""
    slot, layout = step.slot, state.layout[step.slot]
    for seat in range(SEATS):
        if layout.seats[seat] != step.seats[seat]:
            layout.seats[seat] = step.seats[seat]
            for term, index in enumerate(state.order[slot, : layout.terms]):
                for lane in range(len(settings.priors) if settings.origins[index] == seat - SEATS else 0):
                    networks, nodes, prior = (
                        networks_of(state, slot),
                        settings.nodes[lane],
                        settings.priors[lane, index],
                    )
                    remove(
                        fit_of(networks, lane, with_nodes(settings.learning, nodes), layout.terms),
                        nodes + term,
                    )
                    open_term(networks, lane, nodes + term, prior.variance, prior.pool)
                    state.errors[slot, lane, index] = state.input_pulls[slot, lane, index] = 0
                    spread_weights(state, slot, lane, nodes)
