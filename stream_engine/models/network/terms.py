"""Which inputs a symbol's networks have weights for. An input gets one when it is first not 0.

The linear terms lie packed in that order, so a feed pays only for the inputs that it has.
"""

import numpy as np

from stream_engine.compiled.kernel import Array, inline, uncompiled
from stream_engine.config.engine import Config
from stream_engine.market.inputs import COLUMN, CONSTANT, PREVIOUS_RETURN, RETURN, inputs_of
from stream_engine.models.network.learning import LINEAR, NetworkState

# The nodes see only the last two returns, since Gaussians blur in many dimensions. The head start follows
# them; it is no input, and only holds a place here.
FIRST_TERMS = (RETURN, PREVIOUS_RETURN, CONSTANT)
DIMENSIONS, HEAD_START = 2, 2
BLOCK = 8  # terms are padded to whole vectors

# Prior variances, in units of 1 / ridge.
PLAIN_BREADTH, COLUMN_BREADTH, HEAD_START_BREADTH = 0.5, 0.5, 18.0
NARROWING = 0.4  # where a head start has done most of the work
COLUMN_POOL, HEAD_START_POOL, FIRST_LONE_POOL = range(LINEAR + 1, LINEAR + 4)

PRIOR = np.dtype([("variance", "f8"), ("pool", "i8")])


def room_for(config: Config) -> int:
    """The most linear terms."""
    return uncompiled(padded)(len(inputs_of(config)) + 1, config.network.max_nodes)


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


@inline
def has_newcomer(row: Array, placed: Array) -> bool:
    found = False
    for j in range(len(placed)):
        found |= (row[j] != 0) & ~placed[j]
    return found


@inline
def padded(terms: int, nodes: int) -> int:
    return (nodes + terms + BLOCK - 1) // BLOCK * BLOCK - nodes


@inline
def pack(row: Array, order: Array, packed: Array) -> None:
    """The inputs that `order` lists, and then zeros."""
    for j in range(len(order)):
        packed[j] = row[np.uint16(order[j])]
    for j in range(len(order), len(packed)):
        packed[j] = 0
