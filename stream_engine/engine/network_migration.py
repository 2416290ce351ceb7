"""Reads format 1's networks, which had 24 features each and at most one shorter horizon under them."""

from collections.abc import Callable

import numpy as np

from stream_engine.compiled.kernel import Array
from stream_engine.engine.snapshot import unsound
from stream_engine.market.inputs import IMBALANCE, PRICE, QUOTES, TRADES, VOLUME_TREND
from stream_engine.models.network.model import Network
from stream_engine.models.network.state import RECENT, LadderState, lay_out
from stream_engine.models.network.terms import DIMENSIONS, ECHO, FIRST_TERMS, HEAD_START

FEATURES = (
    *("return", "previous_return", "trend_4", "trend_2", "trend_16", "trend_128"),
    *("clock_trend_fast", "clock_trend_slow", "volume_trend", "signed_volume", "basket_return"),
    *("range_8", "range_32", "last_move", "last_move_by_age", "last_move_by_gap", "last_move_by_size"),
    *("flow", "imbalance", "imbalance_change", "last_move_by_spread", "trend_by_spread", "spread_change"),
    "constant",
)
LONG_HORIZON, CARRY, KEPT_SAMPLES = 20, 1.25, 128
_OWN_TERMS = len(FIRST_TERMS) - DIMENSIONS
WORTH = 0.5  # how much each old lesson counts towards that
HEAD_START_VARIANCE = 0.005  # the other weights were learned beside this one, so it is as good as known


def migrate_networks(stored: Callable[[str], Array], network: Network, slots: range, horizon: int) -> None:
    nodes, names = network.config.network.max_nodes, [each.name for each in network.inputs]
    # The shorter horizon is today's longest rung. A network that had no head start has learned all by itself,
    # so its weight on the new one starts where it cancels that.
    lanes = {"network": (0, -1.0)}
    if horizon >= LONG_HORIZON:
        lanes = {"network": (0, CARRY - 1), "near_network": (network.settings.teachers[0], -1.0)}
    size = nodes + (0 if network.config.network.literal else len(FEATURES))
    if any(stored(f"{old}.covariance").shape != (len(slots), size, size) for old in lanes):
        raise unsound("network.covariance has the wrong shape")

    for source, slot in enumerate(slots):
        own = LadderState(*(part[slot, ...] for part in network.state))
        used = [
            DIMENSIONS + j for j in np.flatnonzero(stored("network.weights")[source, nodes + DIMENSIONS :])
        ]
        kept = [names.index(FEATURES[j]) for j in used]
        new = _newcomers(network, kept) if kept else []
        lay_out(own, network.blank, network.settings.priors, network.settings.nodes, kept + new)
        there = np.r_[: nodes + DIMENSIONS, np.add(used, nodes)].astype(int)[:size]
        here = np.where(np.arange(len(there)) < nodes + DIMENSIONS, 0, _OWN_TERMS) + np.arange(len(there))
        for old, (lane, head_start) in lanes.items():
            for name in ("samples", "founded", "deleted"):
                own.counts[name][lane] = stored(f"{old}.counts.{name}")[source]
            for name in ("centres", "widths", "births"):
                getattr(own, name)[lane, ..., :nodes] = stored(f"{old}.{name}")[source]
            for name in ("weights", "ridges"):
                getattr(own, name)[lane, here] = stored(f"{old}.{name}")[source, there]
            # Each old weight goes on from the prior that it had, in a pool of its own.
            linear = here[nodes:]
            own.priors[lane, :nodes] = 1 / network.config.network.ridge
            own.priors[lane, linear], own.pools[lane, linear] = 1 / own.ridges[lane, linear], -linear
            # New weights start as if the old lessons had shown them to be 0, or their noise would cost skill.
            fresh = len(here) + _OWN_TERMS + np.arange(len(new))
            known = WORTH * own.counts["samples"][lane] / horizon**0.5
            own.covariance[lane, fresh, fresh] = 1 / (own.ridges[lane, fresh] + known)
            if size > nodes:
                term = nodes + HEAD_START
                own.weights[lane, term], own.covariance[lane, term, term] = head_start, HEAD_START_VARIANCE
                own.covariance[lane, nodes + ECHO, nodes + ECHO] /= 10
            own.covariance[lane][np.ix_(here, here)] = stored(f"{old}.covariance")[source][
                np.ix_(there, there)
            ]

            latest = own.counts["samples"][lane] - 1 - np.arange(RECENT)
            rows, old_rows = latest % RECENT, latest % KEPT_SAMPLES
            terms = stored(f"{old}.recent_terms")[source]
            own.recent_terms[lane][np.ix_(rows, here)] = terms[np.ix_(old_rows, there)]
            for name in ("recent_points", "recent_weights", "recent_targets"):
                getattr(own, name)[lane, rows] = stored(f"{old}.{name}")[source, old_rows]
        network.spread(slot)


def _newcomers(network: Network, kept: list[int]) -> list[int]:
    """The inputs that format 1 lacked and that a feed with these features will have."""
    present = {PRICE: True, TRADES: VOLUME_TREND in kept, QUOTES: IMBALANCE in kept}
    return [
        i for i, each in enumerate(network.inputs) if present.get(each.source) and each.name not in FEATURES
    ]
