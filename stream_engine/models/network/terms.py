"""Which inputs a symbol's networks have weights for. An input gets one when it is first not 0.

The linear terms lie packed in that order, so a feed pays only for the inputs that it has.
"""

import numpy as np

from stream_engine.compiled.kernel import Array, inline
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN, CONSTANT, PREVIOUS_RETURN, RETURN, inputs_of
from stream_engine.models.network.learning import LINEAR, NetworkState
from stream_engine.records.lanes import FIRST_RUNG, Lanes

# The nodes see only the last two returns, since Gaussians blur in many dimensions. The next three terms are
# each lane's own, and no inputs: the head start from its teacher, the echo of its recent errors, and what the
# weights of the basket's other members make of this symbol's inputs. The first and the last count in full to
# begin with, so their weights are corrections.
FIRST_TERMS = (RETURN, PREVIOUS_RETURN, CONSTANT, CONSTANT, CONSTANT)
DIMENSIONS = 2
OWN_TERMS = HEAD_START, ECHO, PEERS = 2, 3, 4

# Prior variances, in units of 1 / ridge.
PLAIN_BREADTH, COLUMN_BREADTH, NODE_BREADTH = 0.35, 0.5, 0.1
HEAD_START_BREADTH, ECHO_BREADTH, PEERS_BREADTH = 10.0, 2.0, 10.0
NARROWING = 0.4  # where a head start has done most of the work
COLUMN_POOL, HEAD_START_POOL, ECHO_POOL, PEERS_POOL, FIRST_LONE_POOL = range(LINEAR + 1, LINEAR + 6)

PRIOR = np.dtype([("variance", "f8"), ("pool", "i8")])


def nodes_of(config: Config, lanes: Lanes) -> list[int]:
    """Each lane's places for nodes. The shortest rungs learn most often, and are cheaper with none."""
    steps = [rung.length / config.bar_ns if rung.on_clock else rung.length for rung in lanes.rungs]
    bare = [length <= FIRST_RUNG and not config.network.literal for length in steps]
    return [config.network.max_nodes * (not none) for none in [False] * len(lanes.horizons) + bare]


def priors_of(config: Config, taught: list[bool]) -> Array:
    """Lanes × inputs. `taught` says of each lane whether it has a head start."""
    inputs = inputs_of(config)
    priors = np.zeros((len(taught), len(inputs)), PRIOR)
    for index, each in enumerate(inputs):
        if each.breadth:
            priors[:, index] = each.breadth, FIRST_LONE_POOL + index
        else:
            priors[:, index] = (
                (COLUMN_BREADTH, COLUMN_POOL) if each.source == COLUMN else (PLAIN_BREADTH, LINEAR)
            )
    priors["variance"] *= np.where(taught, NARROWING, 1)[:, None] / config.network.ridge
    return priors


@inline
def open_term(networks: NetworkState, lane: int, term: int, variance: float, pool: int) -> None:
    """Gives a weight that is out of use its prior."""
    networks.covariance[lane, term, term] = networks.priors[lane, term] = variance
    networks.ridges[lane, term], networks.pools[lane, term] = 1 / variance, pool
