"""The networks as a model of the engine."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_engine.compiled.kernel import Array, uncompiled
from stream_engine.compiled.lines import in_lines
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN, SEAT, SOURCES, inputs_of, seat_count
from stream_engine.models.model import Model
from stream_engine.models.network.forecasts import advance
from stream_engine.models.network.learning import network_settings
from stream_engine.models.network.state import (
    FIRST_MEMBER,
    LadderSettings,
    LadderState,
    blank_state,
    keep_terms,
    lay_out,
    spread_weights,
)
from stream_engine.models.network.terms import (
    DIMENSIONS,
    ECHO,
    FIRST_TERMS,
    HEAD_START,
    OWN_TERMS,
    PEERS,
    nodes_of,
    priors_of,
)
from stream_engine.records.lanes import NO_TEACHER, Lanes
from stream_engine.records.stage import ANY_NUMBER, Limits
from stream_engine.records.steps import SEATS

LEAST_RIDGE = 0.1  # wider priors than this gives are lost in the rounding of 32-bit covariances


class Network(Model[LadderState]):
    """One network for each lane. Each but the shortest corrects the head start that its teacher gives it."""

    first_weight, weight_variance = 1.0, 0.025

    def __init__(self, config: Config, column: int) -> None:
        config = replace(
            config, network=replace(config.network, ridge=max(config.network.ridge, LEAST_RIDGE))
        )
        lanes, self.inputs, self.config = Lanes(config), inputs_of(config), config
        priors = priors_of(config, [teacher != NO_TEACHER for teacher in lanes.teachers])
        nodes = nodes_of(config, lanes)
        blank = blank_state(config, lanes, priors, nodes)
        starts = {SEAT: -SEATS, COLUMN: FIRST_MEMBER + config.basket_width}
        starts |= {source: i for i, source in enumerate(SOURCES)}
        settings = LadderSettings(
            network_settings(config.network, blank.weights.shape[1], True, np.float32),
            column,
            np.array(lanes.climb),
            np.array(lanes.teachers),
            np.array(nodes),
            priors,
            np.array([starts[each.source] + each.owner for each in self.inputs]),
            in_lines(np.array([each.source != SEAT for each in self.inputs], np.float32)),
            np.zeros(len(nodes)),
            np.zeros_like(blank.weights[0]),
            np.zeros_like(blank.record),
        )
        super().__init__(advance, blank, settings)

    def limits(self) -> Limits:
        return {
            "layout.terms": (len(FIRST_TERMS), len(self.blank.order)),
            "layout.seats": (0, self.config.basket_width - 1),
            "order": (0, len(self.inputs) - 1),
            **dict.fromkeys(["pools", "basket", "layout.ts"], ANY_NUMBER),
        }

    def size(self, slot: int, horizon: int = 0) -> int:
        return int(np.count_nonzero(self.state.widths[slot, horizon]))

    def terms(self, slot: int) -> dict[int, int]:
        """The input of each linear term that has one."""
        order = self.state.order[slot, : self.state.layout["terms"][slot]].tolist()
        return {term: index for term, index in enumerate(order) if term not in OWN_TERMS}

    def explain(self, slot: int, horizon: int) -> dict[str, Any]:
        own, names = (slot, horizon), [each.name for each in self.inputs]
        centres, widths = self.state.centres[own].T.tolist(), self.state.widths[own].tolist()
        weights = self.state.weights[own].tolist()
        linear = weights[self.settings.nodes[horizon] :]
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
        own = LadderState(*(part[slot] for part in self.state))
        lane, share, by_nodes, weights = horizon, 1.0, 0.0, np.zeros(len(own.latest))
        while lane != NO_TEACHER:
            linear = own.weights[lane, self.settings.nodes[lane] :].astype(float)
            on_peers = own.layout["leans_on_peers"] + linear[PEERS]
            by_nodes += share * own.by_nodes[lane]
            weights += share * (
                own.slopes[lane] + linear[ECHO] * own.errors[lane] + on_peers * own.peers[lane]
            )
            share *= own.carries[lane] * (1 + linear[HEAD_START])
            lane = self.settings.teachers[lane]
        return float(by_nodes), (weights * own.latest)[: len(self.inputs)]

    def spread(self, slot: int) -> None:
        """Call it once a symbol's fits have been set from outside."""
        self.state.slopes[slot] = 0
        for lane, nodes in enumerate(self.settings.nodes):
            uncompiled(spread_weights)(self.state, slot, lane, nodes)

    def carry_from(self, old: Any, slots: range, shared: dict[str, Array], rebasketed: list[bool]) -> None:
        """Weights follow their inputs by name. Those of an input that is gone are solved away."""
        for source, (slot, moved) in enumerate(zip(slots, rebasketed, strict=True)):
            indexes = {
                each.name: i for i, each in enumerate(self.inputs) if not (moved and each.source == SEAT)
            }
            names = {term: old.inputs[index].name for term, index in old.terms(source).items()}
            staying = {term: indexes[name] for term, name in names.items() if name in indexes}
            own, was = (
                LadderState(*(part[slot, ...] for part in self.state)),
                LadderState(*(part[source] for part in old.state)),
            )
            lay_out(
                own,
                self.blank,
                self.settings.priors,
                self.settings.nodes,
                list(staying.values())[DIMENSIONS:],
            )
            keep_terms(own, was, shared["lane"], self.settings.nodes, list(staying)[DIMENSIONS:])
            own.layout["seats"][0 if moved else seat_count(self.config) :] = 0
            self.spread(slot)
            if moved:
                for part in (own.errors, own.input_pulls, own.latest):
                    part[..., np.flatnonzero(self.settings.origins < 0)] = 0

            members = FIRST_MEMBER + (0 if moved else min(self.config.basket_width, old.config.basket_width))
            own.record[:, members:] = 0
            here, there = shared["column"] - [[len(self.config.features)], [len(old.config.features)]]
            for lane, old_lane in shared["lane"].T:
                own.record[lane, here] = was.record[old_lane, there]
