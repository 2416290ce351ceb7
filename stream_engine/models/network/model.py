"""The network's opinion of each step."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.compiled.kernel import Array, Record, inline, kernel
from stream_engine.compiled.maths import clip, sigmoid
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN, SEAT, SOURCES, inputs_of
from stream_engine.models.least_squares import remove
from stream_engine.models.model import Model
from stream_engine.models.network.learning import (
    NetworkSettings,
    NetworkState,
    fit_of,
    learn,
    network_settings,
    output,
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
    FIRST_TERMS,
    HEAD_START,
    has_newcomer,
    open_term,
    pack,
    padded,
    priors_of,
    room_for,
)
from stream_engine.records.lanes import NO_TEACHER, Lanes
from stream_engine.records.stage import ANY_NUMBER, Limits
from stream_engine.records.steps import SEATS, Piece, lessons_of, step_count

SUREST = 12.0  # log odds of a head start
RECORD_EVERY = 17  # steps between those whose pushes go into the record


class Settings(NamedTuple):
    learning: NetworkSettings
    column: int
    climb: Array  # the lanes, shortest first
    teachers: Array
    priors: Array  # lanes × inputs
    origins: Array  # of each input, in the record; a seat's is negative
    log_odds: Array  # scratch, as are the rest
    packed: Array
    pushes: Array


class Network(Model[State]):
    """One network for each lane. Each but the shortest corrects the head start that its teacher gives it."""

    first_weight, weight_variance = 1.0, 0.05

    def __init__(self, config: Config, column: int) -> None:
        lanes, room, self.inputs = Lanes(config), room_for(config), inputs_of(config)
        count, self.config = len(lanes.table), config
        priors = priors_of(config, [teacher != NO_TEACHER for teacher in lanes.teachers])
        networks = blank_networks(config, room, priors)
        order, placed = np.zeros(room, np.int16), np.zeros(len(self.inputs), bool)
        order[: len(FIRST_TERMS)], placed[list(FIRST_TERMS[:DIMENSIONS])] = FIRST_TERMS, True
        placed |= config.network.literal
        layout = np.zeros((), LAYOUT)
        layout["terms"] = len(FIRST_TERMS)
        first_column = FIRST_MEMBER + config.basket_width
        record = np.zeros((count, first_column + len(config.features)))
        explaining = (np.zeros(room, np.float32), np.zeros(count), np.zeros(count, np.int64), record)
        blank = State(*networks, layout, order, placed, np.zeros(lanes.studies, np.float32), *explaining)

        starts = {SEAT: -SEATS, COLUMN: first_column} | {source: i for i, source in enumerate(SOURCES)}
        settings = Settings(
            network_settings(config.network, networks.weights.shape[1], True, np.float32),
            column,
            np.array(lanes.climb),
            np.array(lanes.teachers),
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

    def is_sound(self, state: State) -> bool:
        return bool((state.layout["terms"] + (~state.placed).sum(axis=1) <= state.order.shape[1]).all())

    def size(self, slot: int, horizon: int = 0) -> int:
        return int(np.count_nonzero(self.state.widths[slot, horizon]))

    def terms(self, slot: int) -> dict[int, int]:
        """The input of each linear term, by the term's place among all weights."""
        order = self.state.order[slot, : self.state.layout["terms"][slot]].tolist()
        nodes = self.config.network.max_nodes
        return {
            nodes + term: index
            for term, index in enumerate(order)
            if term != HEAD_START and not self.config.network.literal
        }

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        own, names = (slot, horizon), [each.name for each in self.inputs]
        centres, widths = self.state.centres[own].T.tolist(), self.state.widths[own].tolist()
        weights = self.state.weights[own].tolist()
        return {
            "nodes": [
                {"centre": dict(zip(names, centre, strict=False)), "width": width, "weight": weight}
                for centre, width, weight in zip(centres, widths, weights, strict=False)
                if width
            ],
            "deleted": int(self.state.counts[own]["deleted"]),
            "linear_weights": {names[index]: weights[term] for term, index in self.terms(slot).items()},
        }

    def pushes(self, slot: int, horizon: int) -> tuple[float, Array]:
        """How much the nodes, and each input, added to the latest log odds, here and down the ladder."""
        own, nodes = State(*(part[slot] for part in self.state)), self.config.network.max_nodes
        terms, by_nodes, by_input = self.terms(slot), 0.0, np.zeros(len(self.inputs))
        lane, share = horizon, 1.0
        while lane != NO_TEACHER:
            weights, alive = own.weights[lane].astype(float), own.widths[lane] > 0
            squares = np.mean((own.centres[lane].T - own.latest[:DIMENSIONS]) ** 2, axis=1)
            by_nodes += (
                share * weights[:nodes][alive] @ np.exp(-squares[alive] / (2 * own.widths[lane, alive]) ** 2)
            )
            for term, index in terms.items():
                by_input[index] += share * weights[term] * own.latest[term - nodes]
            share *= own.carries[lane] * (1 + weights[nodes + HEAD_START :][:1].sum())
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
            lay_out(own, self.blank, self.settings.priors, list(staying.values())[DIMENSIONS:])
            keep_terms(own, was, shared["lane"], list(staying)[DIMENSIONS:])
            own.layout["seats"] *= not moved

            members = FIRST_MEMBER + (0 if moved else min(self.config.basket_width, old.config.basket_width))
            own.record[:, members:] = 0
            here, there = shared["column"] - [[len(self.config.features)], [len(old.config.features)]]
            for lane, old_lane in shared["lane"].T:
                own.record[lane, here] = was.record[old_lane, there]


@kernel
def _advance(piece: Piece, state: State, settings: Settings) -> None:
    learning, log_odds = settings.learning, settings.log_odds
    nodes = len(learning.distances)
    for i in range(step_count(piece)):
        step, tickets = piece.steps[i], piece.tickets[i]
        slot = step.slot
        networks, head_starts = networks_of(state, slot), state.head_starts[slot]
        _mind_terms(state, networks, settings, step, piece.inputs[i])
        order = state.order[slot, : state.layout[slot].terms]
        size = padded(len(order), nodes)
        for number, lesson in enumerate(lessons_of(piece, step), step.first_lesson):
            if lesson.outcome and lesson.study >= 0:
                inputs = settings.packed[:size]
                pack(piece.past_inputs[number], order, inputs)
                inputs[HEAD_START] = head_start = head_starts[lesson.study]
                target = (lesson.outcome + 1) / 2
                learn(networks, lesson.lane, learning, inputs, target, head_start, lesson.study_weight)

        inputs = state.latest[slot, :size]
        pack(piece.inputs[i], order, inputs)
        for lane in settings.climb:
            teacher, carry = settings.teachers[lane], 0.0
            if teacher != NO_TEACHER:
                # An edge that is spent early is diluted by the later noise, which grows as the root of time.
                carry = np.sqrt(min(tickets[teacher].span / tickets[lane].span, 1.0))
            state.carries[slot, lane] = carry
            inputs[HEAD_START] = carry * clip(log_odds[teacher], SUREST) if carry else 0.0
            log_odds[lane] = inputs[HEAD_START] + output(networks, lane, learning, inputs)
            if tickets[lane].study >= 0:
                head_starts[tickets[lane].study] = inputs[HEAD_START]
            if step.seq % RECORD_EVERY == 0:
                _record(state, settings, step, lane, order)
        for horizon in range(piece.opinions.shape[1]):
            piece.opinions[i, horizon, settings.column] = sigmoid(log_odds[horizon])


@inline
def _mind_terms(state: State, networks: NetworkState, settings: Settings, step: Record, row: Array) -> None:
    """Gives new inputs their terms, and starts those of a seat afresh when it changes hands."""
    layout, order, placed = state.layout[step.slot], state.order[step.slot], state.placed[step.slot]
    nodes = len(settings.learning.distances)
    if has_newcomer(row, placed):
        for index in range(len(placed)):
            if row[index] and not placed[index]:
                order[layout.terms], placed[index] = index, True
                for lane in range(len(settings.priors)):
                    prior = settings.priors[lane, index]
                    open_term(networks, lane, nodes + layout.terms, prior.variance, prior.pool)
                layout.terms += 1
    for seat in range(SEATS if step.members > 1 else 0):
        if layout.seats[seat] != step.seats[seat]:
            layout.seats[seat] = step.seats[seat]
            for term in range(layout.terms):
                if settings.origins[order[term]] == seat - SEATS:
                    for lane in range(len(settings.priors)):
                        prior = settings.priors[lane, order[term]]
                        remove(fit_of(networks, lane, settings.learning, layout.terms), nodes + term)
                        open_term(networks, lane, nodes + term, prior.variance, prior.pool)


@inline
def _record(state: State, settings: Settings, step: Record, lane: int, order: Array) -> None:
    """Splits the lane's log odds by origin. Its terms are in scratch, and its teacher's split is done."""
    terms, weights, pushes = settings.learning.terms, state.weights[step.slot, lane], settings.pushes[lane]
    nodes, teacher = len(settings.learning.distances), settings.teachers[lane]
    passed_on = state.carries[step.slot, lane] * (
        1 + (weights[nodes + HEAD_START] if len(weights) > nodes else 0)
    )
    for origin in range(len(pushes)):
        pushes[origin] = passed_on * settings.pushes[teacher, origin] if passed_on else 0.0
    for term in range(min(nodes + len(order), len(weights))):
        origin = settings.origins[order[max(term - nodes, 0)]]  # the nodes count as the return that they see
        if term != nodes + HEAD_START:
            pushes[origin if origin >= 0 else FIRST_MEMBER + step.seats[origin]] += (
                weights[term] * terms[term]
            )
    state.recorded[step.slot, lane] += 1
    for origin in range(len(pushes)):
        state.record[step.slot, lane, origin] += abs(pushes[origin])
