"""Small formulas that several kernels use."""

import numpy as np

from stream_engine.compiled.kernel import Array, inline

_TINY = 1e-100  # keeps an idle average out of the subnormal numbers, which are slow


@inline
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inline
def sign(value: float) -> float:
    return float((value > 0) - (value < 0))


@inline
def sigmoid(log_odds: float) -> float:
    return float(1 / (1 + np.exp(-log_odds)))


@inline
def logit(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


@inline
def follow(average: float, value: float, rate: float) -> float:
    """The next value of an exponential moving average."""
    return average + rate * (value + _TINY - average)


@inline
def settling_rate(count: int, memory: float) -> float:
    """The rate at which an average is a plain mean at first, and exponential from `memory` values on."""
    return 1 / min(count, memory)


@inline
def dot(left: Array, right: Array) -> float:
    total = left.dtype.type(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@inline
def copy_into(target: Array, source: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def balance(left: float, right: float) -> float:
    """How two amounts compare, from -1 (all on the right) to 1."""
    return (left - right) / (left + right) if left != right else 0.0
