"""Arithmetic on a cache line of numbers at once.

LLVM builds its own vector loops for rows of thousands. Ours have a few dozen entries, so they spent most of
their time on getting started and on the remainder. `lines(array)` views an array's last axis as whole lines,
which kernels add, multiply and compare like numbers. A plain number stands for a line full of it, and a
comparison gives ones and zeros.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from stream_engine.compiled.kernel import Array, inline, view

Line: TypeAlias = Any

_BYTES = 64
_FUSED = ("contract",)  # but never reordered, so that a symmetric matrix stays so to the last bit
_INDEX = ir.IntType(32)


def whole_lines(count: int, kind: Any = np.float32) -> int:
    """The least length from `count` on that fills whole lines."""
    return count + -count % (_BYTES // int(np.dtype(kind).itemsize))


def in_lines(array: Array) -> Array:
    """The array with zeros that fill its last axis to whole lines."""
    missing = whole_lines(array.shape[-1], array.dtype) - array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)])


def aligned(shape: tuple[int, ...], kind: Any) -> Array:
    """Zeros that start on a line. Others will do, but each load would straddle two."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    raw = np.zeros(size + _BYTES, np.uint8)
    start = -raw.ctypes.data % _BYTES
    array: Array = raw[start : start + size].view(kind)
    return array.reshape(shape)


class _LineType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"line({dtype})")

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, _: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


@register_model(_LineType)
class _Vector(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LineType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count))


@intrinsic  # type: ignore[untyped-decorator]
def lines(_: Any, array: Any) -> Any:
    """The array must be made `in_lines`. The view never reaches past it, and bounds checks refuse a rest."""
    kind = types.Array(_LineType(array.dtype), array.ndim, "C", aligned=False)

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        plain, lined = context.make_array(array)(context, builder, values[0]), context.make_array(kind)
        *shape, last = cgutils.unpack_tuple(builder, plain.shape)
        word, count = last.type, last.type(kind.dtype.count)
        if context.enable_boundscheck:
            with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.urem(last, count))):
                context.call_conv.return_user_exc(builder, IndexError, ("the array ends inside a line",))
        shape.append(builder.udiv(last, count))
        strides = [*cgutils.unpack_tuple(builder, plain.strides)[:-1], word(_BYTES)]
        result = lined(context, builder)
        data = builder.bitcast(plain.data, result.data.type)
        return populate_array(result, data, shape, strides, word(_BYTES), None)._getvalue()

    return (kind(array), write) if array.layout == "C" else None


@view
def first_lines(array: Array, count: int) -> Array:
    """The first `count` numbers, and the rest of the line that they end in."""
    start: Array = array[: count + -count % _numbers_in_a_line(array)]
    return start


@intrinsic  # type: ignore[untyped-decorator]
def _numbers_in_a_line(_: Any, array: Any) -> Any:
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, _LineType(array.dtype).count
    )


@intrinsic  # type: ignore[untyped-decorator]
def total(_: Any, line: Any) -> Any:
    """The sum of a line's numbers."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            places = ir.VectorType(_INDEX, half)
            parts = (
                builder.shuffle_vector(value, value, places(list(range(at, at + half)))) for at in (0, half)
            )
            value = _arithmetic("add")(builder, *parts)
        return context.cast(
            builder, builder.extract_element(value, _INDEX(0)), line.dtype, signature.return_type
        )

    return (types.float64(line), write) if isinstance(line, _LineType) else None


@inline
def dot_lines(left: Array, right: Array) -> float:
    """Over the lines of `left`."""
    these, those, products = lines(left), lines(right), 0.0
    for k in range(len(these)):
        products += these[k] * those[k]
    return float(total(products))


@inline
def add_times(target: Array, factor: float, source: Array) -> None:
    """target += factor·source, over the lines of `target`."""
    these, those = lines(target), lines(source)
    for k in range(len(these)):
        these[k] += factor * those[k]


@inline
def copy_lines(target: Array, source: Array) -> None:
    these, those = lines(target), lines(source)
    for k in range(len(these)):
        these[k] = those[k]


@inline
def clear_lines(array: Array, first: int) -> None:
    """Sets the lines from the `first` on to 0."""
    these = lines(array)
    for k in range(first, len(these)):
        these[k] = 0


@lower_cast(types.Number, _LineType)  # type: ignore[untyped-decorator]
def _spread(context: Any, builder: Any, source: Any, target: _LineType, number: Any) -> Any:
    blank = context.get_value_type(target)(None)
    first = builder.insert_element(blank, context.cast(builder, number, source, target.dtype), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, target.count)(None))


def _is_whole(value: Any) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    def write(builder: Any, left: Any, right: Any) -> Any:
        if _is_whole(left):
            return getattr(builder, name)(left, right)
        return getattr(builder, f"f{name}")(left, right, flags=_FUSED)

    return write


def _less(builder: Any, left: Any, right: Any) -> Any:
    return (builder.icmp_signed if _is_whole(left) else builder.fcmp_ordered)("<", left, right)


def _ones_where_less(builder: Any, left: Any, right: Any) -> Any:
    return (builder.zext if _is_whole(left) else builder.uitofp)(_less(builder, left, right), left.type)


def _define(write: Callable[..., Any], *operations: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        kinds = {each for each in (left, right) if not isinstance(each, types.Number)}
        line = kinds.pop() if len(kinds) == 1 else None
        return line(line, line) if isinstance(line, _LineType) else None

    for operation in operations:
        type_callable(operation)(lambda _: typer)
        lower_builtin(operation, _LineType, _LineType)(lambda _, builder, __, values: write(builder, *values))


@type_callable(abs)  # type: ignore[untyped-decorator]
def _type_of_size(_: Any) -> Any:
    return lambda line: line if isinstance(line, _LineType) else None


@lower_builtin(abs, _LineType)  # type: ignore[untyped-decorator]
def _size(_: Any, builder: Any, __: Any, values: Any) -> Any:
    line, zeros = values[0], values[0].type(None)
    return builder.select(_less(builder, line, zeros), _arithmetic("sub")(builder, zeros, line), line)


_define(_arithmetic("add"), operator.add, operator.iadd)
_define(_arithmetic("sub"), operator.sub, operator.isub)
_define(_arithmetic("mul"), operator.mul, operator.imul)
_define(_arithmetic("div"), operator.truediv)
_define(_ones_where_less, operator.lt)
_define(lambda builder, left, right: builder.select(_less(builder, left, right), left, right), min)
