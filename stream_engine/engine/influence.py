"""What pushed the forecasts: which inputs, which other symbols and which of the user's columns.

A push is in the network's log odds of up. The mixer passes those on with the weight that `explain` gives.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from stream_engine.market.inputs import COLUMN, PRICE, SEAT, SOURCES
from stream_engine.market.leaders import Leaders
from stream_engine.models.network.model import Network
from stream_engine.models.network.state import FIRST_MEMBER

Pushes = dict[str, dict[str, float]]


def latest_pushes(network: Network, slot: int, horizon: int, basket: Sequence[str]) -> Pushes:
    """`inputs` sum to the network's log odds, and so do the other three together."""
    by_nodes, by_input = network.pushes(slot, horizon)
    seats = network.state.layout["seats"][slot]
    pushes: dict[str, list[tuple[str, float]]] = {
        "inputs": [("nodes", by_nodes)],
        "sources": [(PRICE, by_nodes)],
        "symbols": [],
        "features": [],
    }
    for each, push in zip(network.inputs, by_input.tolist(), strict=True):
        name = each.name
        if push and each.source == SEAT:
            member = basket[seats[each.owner]]
            name = f"{member}.{name.partition('.')[2]}"
            pushes["symbols"].append((member, push))
        elif each.source == COLUMN:
            pushes["features"].append((network.config.features[each.owner], push))
        else:
            pushes["sources"].append((each.source, push))
        pushes["inputs"].append((name, push))
    return {kind: _largest_first(pairs) for kind, pairs in pushes.items()}


def recorded_pushes(network: Network, slot: int, horizon: int, basket: Sequence[str]) -> Pushes:
    """The mean size of each origin's push, over a sample of all the symbol's steps."""
    sizes = (network.state.record[slot, horizon] / max(network.state.recorded[slot, horizon], 1)).tolist()
    features = network.config.features
    return {
        "sources": _largest_first(zip(SOURCES, sizes, strict=False)),
        "symbols": _largest_first(zip(basket, sizes[FIRST_MEMBER:], strict=False)),
        "features": _largest_first(zip(features, sizes[len(sizes) - len(features) :], strict=True)),
    }


def leads_of(leaders: Leaders, slot: int, basket: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {"leader": leader, "follower": basket[0], "correlation": correlation, "sure": sure}
        for leader, (correlation, sure) in zip(basket[1:], leaders.leads(slot), strict=False)
    ]


def _largest_first(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for name, push in pairs:
        sums[name] = sums.get(name, 0.0) + push
    return {name: sums[name] for name in sorted(sums, key=lambda name: -abs(sums[name])) if sums[name]}
