"""The networks' kernel: at each step they learn, and then forecast from the shortest lane up."""

import numpy as np

from stream_connectors.times.values import SECOND
from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.lines import copy_lines, dot_lines, lines, total
from stream_engine.compiled.maths import after, clip, sigmoid
from stream_engine.models.network.learning import node_output, with_nodes
from stream_engine.models.network.lessons import mind_seats, study
from stream_engine.models.network.state import FIRST_MEMBER, LadderSettings, LadderState, networks_of
from stream_engine.models.network.terms import ECHO, HEAD_START, PEERS
from stream_engine.records.lanes import NO_TEACHER
from stream_engine.records.steps import NOBODY, Piece, step_count

SUREST = 12.0  # log odds of a head start
PEERS_EVERY = 64  # steps between looks at the other members' weights
RECORD_EVERY = 53  # steps between those whose pushes go into the record


@kernel
def advance(piece: Piece, state: LadderState, settings: LadderSettings) -> None:
    for i in range(step_count(piece)):
        step, row = piece.steps[i], piece.inputs[i]
        if step.members > 1:
            mind_seats(state, settings, step)
            _ask_peers(state, settings, step)
        for number in range(step.first_lesson, step.end_lesson):
            lesson = piece.lessons[number]
            if (lesson.outcome != 0) & (lesson.study >= 0):
                study(state, settings, step.slot, lesson, piece.past_inputs[number])
        latest = state.latest[step.slot]
        resting = latest[0] == row[0] and latest[1] == row[1]
        copy_lines(latest, row)
        for lane in settings.climb:
            if settings.nodes[lane] and not (resting and state.nodes_stand[step.slot, lane]):
                _ask_nodes(state, settings, step.slot, lane, row)
            _forecast(state, settings, step, lane, piece.tickets[i], row)
            if step.seq % RECORD_EVERY == 0:
                _record(state, settings, step, lane)
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, settings.column] = sigmoid(settings.log_odds[horizon])


@inline
def _ask_nodes(state: LadderState, settings: LadderSettings, slot: int, lane: int, row: Array) -> None:
    learning = with_nodes(settings.learning, settings.nodes[lane])
    state.by_nodes[slot, lane] = node_output(networks_of(state, slot), lane, learning, row)
    state.nodes_stand[slot, lane] = True


@inline
def _forecast(
    state: LadderState, settings: LadderSettings, step: Record, lane: int, tickets: Array, row: Array
) -> None:
    slot, teacher, nodes = step.slot, settings.teachers[lane], settings.nodes[lane]
    carry = head_start = 0.0
    if teacher != NO_TEACHER:
        # An edge that is spent early is diluted by the later noise, which grows as the root of time.
        carry = np.sqrt(min(tickets[teacher].span / tickets[lane].span, 1.0))
        head_start = carry * clip(settings.log_odds[teacher], SUREST)
    # The weights have a long memory. The echo's weight lets them follow a market that has changed of late.
    inputs, slopes, errors = lines(row), lines(state.slopes[slot, lane]), lines(state.errors[slot, lane])
    by_slopes = by_errors = 0.0
    for k in range(len(inputs)):
        by_slopes += slopes[k] * inputs[k]
        by_errors += errors[k] * inputs[k]
    layout, linear, echo = state.layout[slot], state.weights[slot, lane, nodes:], total(by_errors)
    by_peers = dot_lines(row, state.peers[slot, lane]) if layout.has_peers else 0.0
    by_own_terms = (1 + linear[HEAD_START]) * head_start + linear[ECHO] * echo
    by_own_terms += (layout.leans_on_peers + linear[PEERS]) * by_peers
    settings.log_odds[lane] = state.by_nodes[slot, lane] + total(by_slopes) + by_own_terms
    state.carries[slot, lane] = carry
    if tickets[lane].study >= 0:
        own_terms = state.own_terms[slot, tickets[lane].study]
        own_terms[0], own_terms[1], own_terms[2] = head_start, echo, by_peers


@inline
def _ask_peers(state: LadderState, settings: LadderSettings, step: Record) -> None:
    """Members of a basket tend to be alike, and together they have had more lessons."""
    layout = state.layout[step.slot]
    layout.ts, layout.has_peers = after(step.ts, step.rounded * (SECOND - 1)), True
    if step.seq == 1:  # a symbol that joins later has learned by itself what they would add
        layout.leans_on_peers = True
    for lane in range(state.peers.shape[1] if step.seq % PEERS_EVERY == 0 else 0):
        peers, shared, heard = lines(state.peers[step.slot, lane]), lines(settings.shared), 0
        for member in state.basket[step.slot, 1 : step.members]:
            if member != NOBODY and state.layout[member].ts <= step.ts:  # a later one has seen the future
                slopes, heard = lines(state.slopes[member, lane]), heard + 1
                for k in range(len(peers)):
                    peers[k] = peers[k] * (1 - 1 / heard) + slopes[k] * shared[k] * (1 / heard)


@inline
def _record(state: LadderState, settings: LadderSettings, step: Record, lane: int) -> None:
    """Splits the lane's log odds by origin. Its teacher's are split already."""
    slot, teacher, pushes = step.slot, settings.teachers[lane], settings.pushes[lane]
    linear, inputs = state.weights[slot, lane, settings.nodes[lane] :], state.latest[slot]
    slopes, errors, peers = state.slopes[slot, lane], state.errors[slot, lane], state.peers[slot, lane]
    passed_on = state.carries[slot, lane] * (1 + linear[HEAD_START])
    on_peers = state.layout[slot].leans_on_peers + linear[PEERS]
    for origin in range(len(pushes)):
        pushes[origin] = passed_on * settings.pushes[teacher, origin] if passed_on else 0.0
    pushes[settings.origins[0]] += state.by_nodes[slot, lane]  # they see returns
    for j, origin in enumerate(settings.origins):
        if inputs[j]:
            weight = slopes[j] + linear[ECHO] * errors[j] + on_peers * peers[j]
            pushes[origin if origin >= 0 else FIRST_MEMBER + step.seats[origin]] += weight * inputs[j]
    state.recorded[slot, lane] += 1
    for origin in range(len(pushes)):
        state.record[slot, lane, origin] += abs(pushes[origin])
