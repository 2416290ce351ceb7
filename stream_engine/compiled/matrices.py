"""The two loops over a matrix that recursive least squares spends its time in.

LLVM unrolls its own vector loops for rows of hundreds, and ours have a few dozen. So these are written as
loops over one cache line of each row. A matrix has rows of whole lines, and so has the array behind a vector.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from stream_engine.compiled.kernel import Array, inline

LINE = 64  # bytes
_FUSED = ("contract",)
_SUMS = 4  # kept apart, so that no addition waits for the one before


def in_lines(array: Array) -> Array:
    """The array with zeros that fill its last axis to whole lines."""
    missing = -array.shape[-1] % (LINE // array.itemsize)
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)])


@inline
def multiply(product: Array, vector: Array, matrix: Array) -> None:
    """product = vector·matrix, over as many rows and columns as the product has entries."""
    for start in range(0, len(product), LINE // product.itemsize):
        _multiply_line(product, vector, matrix, start)


@inline
def add_outer(matrix: Array, sign: float, vector: Array) -> None:
    """matrix += sign·vector·vectorᵀ. Past its end, the vector's last line must hold zeros."""
    for start in range(0, len(vector), LINE // vector.itemsize):
        _add_outer_line(matrix, vector.dtype.type(sign), vector, start)


class _Lines:
    """Writes LLVM instructions on the line of each row that begins at column `start`."""

    def __init__(self, context: Any, builder: Any, dtype: Any, start: Any) -> None:
        self.context, self.builder, self.start = context, builder, start
        self.kind = ir.VectorType(context.get_value_type(dtype), 8 * LINE // dtype.bitwidth)

    def array(self, kind: Any, value: Any) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def line(self, array: Any, row: Any = None) -> Any:
        builder, offset = self.builder, self.start
        if row is not None:
            offset = builder.add(offset, builder.mul(row, builder.extract_value(array.shape, 1)))
        return builder.bitcast(builder.gep(array.data, [offset]), self.kind.as_pointer())

    def times(self, number: Any, line: Any) -> Any:
        index = ir.IntType(32)
        first = self.builder.insert_element(self.kind(None), number, index(0))
        spread = self.builder.shuffle_vector(first, first, ir.VectorType(index, self.kind.count)(None))
        return self.builder.fmul(spread, line, flags=_FUSED)

    def add(self, target: Any, vector: Any, row: Any, line: Any) -> None:
        """target += vector[row]·line."""
        builder = self.builder
        term = self.times(builder.load(builder.gep(vector.data, [row])), line)
        builder.store(builder.fadd(builder.load(target, align=4), term, flags=_FUSED), target, align=4)


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_line(_: Any, product: Any, vector: Any, matrix: Any, start: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lines = _Lines(context, builder, matrix.dtype, values[3])
        result, factors, rows = map(lines.array, signature.args[:3], values)
        sums = [cgutils.alloca_once_value(builder, lines.kind(None)) for _ in range(_SUMS)]
        count, whole = result.nitems, builder.and_(result.nitems, result.nitems.type(-_SUMS))
        for begin, end, stride in ((count.type(0), whole, _SUMS), (whole, count, 1)):
            with cgutils.for_range_slice(builder, begin, end, count.type(stride)) as (first, _):
                for ahead in range(stride):
                    row = builder.add(first, count.type(ahead))
                    lines.add(sums[ahead], factors, row, builder.load(lines.line(rows, row), align=4))
        builder.store(functools.reduce(builder.fadd, map(builder.load, sums)), lines.line(result), align=4)

    return numba.void(product, vector, matrix, start), write


@intrinsic  # type: ignore[untyped-decorator]
def _add_outer_line(_: Any, matrix: Any, sign: Any, vector: Any, start: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lines = _Lines(context, builder, matrix.dtype, values[3])
        rows, factors = map(lines.array, signature.args[::2], values[::2])
        line = lines.times(values[1], builder.load(lines.line(factors), align=4))
        with cgutils.for_range(builder, factors.nitems) as loop:
            lines.add(lines.line(rows, loop.index), factors, loop.index, line)

    return numba.void(matrix, sign, vector, start), write
