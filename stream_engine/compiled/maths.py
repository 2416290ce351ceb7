"""Small formulas that several kernels use."""

import numpy as np

from stream_engine.compiled.kernel import Array, inline

NEVER = 2**63 - 1  # the last time that fits
_TINY = 1e-100  # keeps an idle average out of the subnormal numbers, which are slow
SCALE_MEMORY = 500.0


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


@inline
def squash(value: float, scale: float) -> float:
    """value / scale, bent into ±1. What is too small to be more than rounding is 0."""
    value = clip(value, 1e100)
    return float(value / np.sqrt(scale * scale + value * value)) if abs(value) > 1e-12 else 0.0


@inline
def standardise(values: Array, squares: Array, count: int) -> None:
    """Squashes each value by 1.5 times the root of its running mean square. All are 32-bit numbers."""
    narrow = np.float32
    rate = narrow(settling_rate(count, SCALE_MEMORY))
    for j in range(len(squares)):
        value = values[j] if abs(values[j]) > narrow(1e-7) else narrow(0)
        squares[j] += rate * (value * value + narrow(1e-20) - squares[j])
        values[j] = value / np.sqrt(value * value + narrow(2.25) * squares[j] + narrow(1e-20))


@inline
def fading(spans: float) -> float:
    """Nearly exp(-spans), at a small part of its cost."""
    return 1 / (1 + spans * (1 + spans * (1 / 2 + spans / 6)))


@inline
def after(ts: int, length: int) -> int:
    """The time so much later, or NEVER if that does not fit."""
    return min(ts, NEVER - length) + length
