"""The network's opinion of each step."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import clip, sigmoid
from stream_engine.config.engine import Config
from stream_engine.market.inputs import CANDLES, COLUMN, SEAT, SOURCES, inputs_of
from stream_engine.models.least_squares import remove
from stream_engine.models.model import Model
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    fit_of,
    learn,
    network_settings,
    node_output,
    with_nodes,
)
from stream_engine.models.network.state import (
    FIRST_MEMBER,
    LAYOUT,
    State,
    blank_networks,
    keep_terms,
    lay_out,
    networks_of,
)
from stream_engine.models.network.terms import (
    DIMENSIONS,
    ECHO,
    FIRST_TERMS,
    HEAD_START,
    has_newcomer,
    nodes_of,
    open_term,
    pack,
    priors_of,
)
from stream_engine.records.lanes import NO_TEACHER, Lanes
from stream_engine.records.stage import ANY_NUMBER, Limits
from stream_engine.records.steps import SEATS, Piece, lessons_of, step_count

SUREST = 12.0  # log odds of a head start
ECHO_RATE, ECHO_FADING = 0.01, 0.003  # a sample
RECORD_EVERY = 17  # steps between those whose pushes go into the record


class Settings(NamedTuple):
    learning: NetworkSettings
    column: int
    climb: Array  # the lanes, shortest first
    teachers: Array
    nodes: Array  # how many places for them come before each lane's linear terms
    priors: Array  # lanes × inputs
    origins: Array  # of each input, in the record; a seat's is negative
    log_odds: Array  # scratch, as are the rest
    packed: Array
    pushes: Array


class Network(Model[State]):
    """One network for each lane. Each but the shortest corrects the head start that its teacher gives it."""

    first_weight, weight_variance = 1.0, 0.05

    def __init__(self, config: Config, column: int) -> None:
        lanes, self.inputs, self.config = Lanes(config), inputs_of(config), config
        # Candles seldom come with a deep book, so their inputs need no room of their own.
        count, room = (
            len(lanes.table),
            len(FIRST_TERMS) + sum(each.source != CANDLES for each in self.inputs[DIMENSIONS:]),
        )
        priors = priors_of(config, [teacher != NO_TEACHER for teacher in lanes.teachers])
        nodes = nodes_of(config, lanes)
        networks = blank_networks(config, room, priors, nodes)
        order, placed = np.zeros(room, np.int16), np.zeros(len(self.inputs), bool)
        order[: len(FIRST_TERMS)], placed[list(FIRST_TERMS[:DIMENSIONS])] = FIRST_TERMS, True
        placed |= config.network.literal
        layout = np.zeros((), LAYOUT)
        layout["terms"] = len(FIRST_TERMS)
        first_column = FIRST_MEMBER + config.basket_width
        record = np.zeros((count, first_column + len(config.features)))
        explaining = (np.zeros(room, np.float32), *np.zeros((2, count)), np.zeros(count, np.int64), record)
        own_terms = (np.zeros((count, room), np.float32), np.zeros((lanes.studies, 2), np.float32))
        blank = State(*networks, layout, order, placed, *own_terms, *explaining)

        starts = {SEAT: -SEATS, COLUMN: first_column} | {source: i for i, source in enumerate(SOURCES)}
        settings = Settings(
            network_settings(config.network, networks.weights.shape[1], True, np.float32),
            column,
            np.array(lanes.climb),
            np.array(lanes.teachers),
            np.array(nodes),
            priors,
            np.array([starts[each.source] + each.owner for each in self.inputs]),
            np.zeros(count),
            np.zeros(room, np.float32),
            np.zeros_like(record),
        )
        super().__init__(_advance, blank, settings)

    def limits(self) -> Limits:
        return {
            "layout.terms": (len(FIRST_TERMS), len(self.blank.order)),
            "layout.seats": (0, self.config.basket_width - 1),
            "order": (0, len(self.inputs) - 1),
            "pools": ANY_NUMBER,
        }

    def size(self, slot: int, horizon: int = 0) -> int:
        return int(np.count_nonzero(self.state.widths[slot, horizon]))

    def terms(self, slot: int) -> dict[int, int]:
        """The input of each linear term that has one."""
        order = self.state.order[slot, : self.state.layout["terms"][slot]].tolist()
        return {term: index for term, index in enumerate(order) if term not in (HEAD_START, ECHO)}

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        own, names = (slot, horizon), [each.name for each in self.inputs]
        centres, widths = self.state.centres[own].T.tolist(), self.state.widths[own].tolist()
        weights = self.state.weights[own].tolist()
        linear = weights[len(widths) :]
        return {
            "nodes": [
                {"centre": dict(zip(names, centre, strict=False)), "width": width, "weight": weight}
                for centre, width, weight in zip(centres, widths, weights, strict=False)
                if width
            ],
            "deleted": int(self.state.counts[own]["deleted"]),
            "linear_weights": {names[index]: linear[term] for term, index in self.terms(slot).items()},
        }

    def pushes(self, slot: int, horizon: int) -> tuple[float, Array]:
        """How much the nodes, and each input, added to the latest log odds, here and down the ladder."""
        own, terms = State(*(part[slot] for part in self.state)), self.terms(slot)
        lane, share, by_nodes, by_input = horizon, 1.0, 0.0, np.zeros(len(self.inputs))
        while lane != NO_TEACHER:
            by_nodes += share * np.nan_to_num(own.by_nodes[lane])
            linear = own.weights[lane, self.settings.nodes[lane] :][: len(own.latest)].astype(float)
            linear += linear[ECHO] * own.errors[lane]
            for term, index in terms.items():
                by_input[index] += share * linear[term] * own.latest[term]
            share *= own.carries[lane] * (1 + linear[HEAD_START])
            lane = self.settings.teachers[lane]
        return float(by_nodes), by_input

    def carry_from(self, old: Any, slots: range, shared: dict[str, Array], rebasketed: list[bool]) -> None:
        """Weights follow their inputs by name. Those of an input that is gone are solved away."""
        for source, (slot, moved) in enumerate(zip(slots, rebasketed, strict=True)):
            indexes = {
                each.name: i for i, each in enumerate(self.inputs) if not (moved and each.source == SEAT)
            }
            names = {term: old.inputs[index].name for term, index in old.terms(source).items()}
            staying = {term: indexes[name] for term, name in names.items() if name in indexes}
            own, was = (
                State(*(part[slot, ...] for part in self.state)),
                State(*(part[source] for part in old.state)),
            )
            lay_out(
                own,
                self.blank,
                self.settings.priors,
                self.settings.nodes,
                list(staying.values())[DIMENSIONS:],
            )
            keep_terms(own, was, shared["lane"], self.settings.nodes, list(staying)[DIMENSIONS:])
            own.layout["seats"] *= not moved

            members = FIRST_MEMBER + (0 if moved else min(self.config.basket_width, old.config.basket_width))
            own.record[:, members:] = 0
            here, there = shared["column"] - [[len(self.config.features)], [len(old.config.features)]]
            for lane, old_lane in shared["lane"].T:
                own.record[lane, here] = was.record[old_lane, there]


@kernel
def _advance(piece: Piece, state: State, settings: Settings) -> None:
    for i in range(step_count(piece)):
        step = piece.steps[i]
        networks = networks_of(state, step.slot)
        _mind_terms(state, networks, settings, step, piece.inputs[i])
        order = state.order[step.slot, : state.layout[step.slot].terms]
        latest = state.latest[step.slot, : len(order)]
        if latest[0] != piece.inputs[i, order[0]] or latest[1] != piece.inputs[i, order[1]]:
            for lane in settings.climb:
                state.by_nodes[step.slot, lane] = np.nan
        pack(piece.inputs[i], order, latest)
        for number, lesson in enumerate(lessons_of(piece, step), step.first_lesson):
            if lesson.outcome and lesson.study >= 0:
                inputs = settings.packed[: len(order)]
                pack(piece.past_inputs[number], order, inputs)
                _study(state, networks, settings, step.slot, lesson, inputs)
        for lane in settings.climb:
            _forecast(state, networks, settings, step.slot, lane, piece.tickets[i], latest)
            if step.seq % RECORD_EVERY == 0:
                _record(state, settings, step, lane, order)
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, settings.column] = sigmoid(settings.log_odds[horizon])


@inline
def _study(
    state: State, networks: NetworkState, settings: Settings, slot: int, lesson: Record, inputs: Array
) -> None:
    inputs[HEAD_START], inputs[ECHO] = (
        state.own_terms[slot, lesson.study, 0],
        state.own_terms[slot, lesson.study, 1],
    )
    lane, weight, errors = lesson.lane, lesson.study_weight, state.errors[slot, lesson.lane]
    learning = with_nodes(settings.learning, settings.nodes[lane])
    pull = learn(networks, lane, learning, inputs, lesson.outcome > 0, inputs[HEAD_START], weight)
    state.by_nodes[slot, lane] = np.nan
    kept, rate = np.float32(1 - ECHO_FADING * weight), np.float32(ECHO_RATE * pull)
    for j in range(len(inputs)):
        errors[j] = kept * errors[j] + rate * inputs[j] + np.float32(1e-20)  # clear of slow subnormal numbers
    errors[HEAD_START] = errors[ECHO] = 0


@inline
def _forecast(
    state: State,
    networks: NetworkState,
    settings: Settings,
    slot: int,
    lane: int,
    tickets: Array,
    inputs: Array,
) -> None:
    teacher, carry, head_start = settings.teachers[lane], 0.0, 0.0
    if teacher != NO_TEACHER:
        # An edge that is spent early is diluted by the later noise, which grows as the root of time.
        carry = np.sqrt(min(tickets[teacher].span / tickets[lane].span, 1.0))
        head_start = carry * clip(settings.log_odds[teacher], SUREST)
    nodes = settings.nodes[lane]
    if np.isnan(state.by_nodes[slot, lane]):  # while the price rests, they say the same
        state.by_nodes[slot, lane] = node_output(networks, lane, settings.learning, inputs) if nodes else 0.0
    # The weights have a long memory. The echo's weight lets them follow a market that has changed of late.
    linear, errors = networks.weights[lane, nodes:], state.errors[slot, lane]
    by_inputs = echo = np.float32(0)
    for j in range(len(inputs)):
        by_inputs += linear[j] * inputs[j]
        echo += errors[j] * inputs[j]
    by_own_terms = (1 + linear[HEAD_START]) * head_start + linear[ECHO] * echo
    settings.log_odds[lane] = state.by_nodes[slot, lane] + by_inputs + by_own_terms
    state.carries[slot, lane] = carry
    if tickets[lane].study >= 0:
        own_terms = state.own_terms[slot, tickets[lane].study]
        own_terms[0], own_terms[1] = head_start, echo


@inline
def _mind_terms(state: State, networks: NetworkState, settings: Settings, step: Record, row: Array) -> None:
    """Gives new inputs their terms, and starts those of a seat afresh when it changes hands."""
    layout, order, placed = state.layout[step.slot], state.order[step.slot], state.placed[step.slot]
    if has_newcomer(row, placed):
        for index in range(len(placed)):
            if row[index] and not placed[index] and layout.terms < len(order):
                order[layout.terms], placed[index] = index, True
                for lane in range(len(settings.priors)):
                    prior = settings.priors[lane, index]
                    open_term(networks, lane, settings.nodes[lane] + layout.terms, prior.variance, prior.pool)
                layout.terms += 1
    for seat in range(SEATS if step.members > 1 else 0):
        if layout.seats[seat] != step.seats[seat]:
            layout.seats[seat] = step.seats[seat]
            for term in range(layout.terms):
                if settings.origins[order[term]] == seat - SEATS:
                    for lane in range(len(settings.priors)):
                        prior, nodes = settings.priors[lane, order[term]], settings.nodes[lane]
                        learning = with_nodes(settings.learning, nodes)
                        remove(fit_of(networks, lane, learning, layout.terms), nodes + term)
                        state.by_nodes[step.slot, lane] = np.nan
                        open_term(networks, lane, nodes + term, prior.variance, prior.pool)


@inline
def _record(state: State, settings: Settings, step: Record, lane: int, order: Array) -> None:
    """Splits the lane's log odds by origin. Its teacher's are split already."""
    teacher, pushes, errors = settings.teachers[lane], settings.pushes[lane], state.errors[step.slot, lane]
    linear, inputs = state.weights[step.slot, lane, settings.nodes[lane] :], state.latest[step.slot]
    passed_on = state.carries[step.slot, lane] * (1 + linear[HEAD_START])
    for origin in range(len(pushes)):
        pushes[origin] = passed_on * settings.pushes[teacher, origin] if passed_on else 0.0
    pushes[settings.origins[order[0]]] += state.by_nodes[step.slot, lane]  # they see returns
    for term in range(len(order)):
        origin, weight = settings.origins[order[term]], linear[term] + linear[ECHO] * errors[term]
        pushes[origin if origin >= 0 else FIRST_MEMBER + step.seats[origin]] += weight * inputs[term]
    state.recorded[step.slot, lane] += 1
    for origin in range(len(pushes)):
        state.record[step.slot, lane, origin] += abs(pushes[origin])
