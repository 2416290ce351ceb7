"""Lets kernels take a NamedTuple of arrays many times over for the price of unpacking it once.

On each call numba turns every array into a native struct. One tick passes over a hundred arrays, which
would cost more than all its arithmetic.
"""

from typing import Any

import numba
from numba.core import cgutils
from numba.core.types.containers import NamedTuple
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

_VALUE, _NATIVE = range(2)


class Pinned(list[Any]):
    """A NamedTuple, and its native form once a kernel has made that. Kernels see just the NamedTuple.

    Kernels count no references, so holding the arrays here is what keeps the native form valid.
    """

    @property
    def value(self) -> Any:
        return self[_VALUE]

    def __reduce_ex__(self, _: Any) -> Any:
        return pin, (self.value,)  # a copy must not point into the original's arrays


def pin(value: Any) -> Any:
    return Pinned((value, None)) if hasattr(value, "_fields") else value


class _PinnedType(NamedTuple):  # type: ignore[misc]
    pass


register_model(_PinnedType)(models.TupleModel)


@typeof_impl.register(Pinned)  # type: ignore[untyped-decorator]
def _type_of(pinned: Pinned, _: Any) -> Any:
    return _PinnedType(list(map(numba.typeof, pinned.value)), type(pinned.value))


@unbox(_PinnedType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, pinned: Any, compiler: Any) -> Any:
    builder, python, struct = compiler.builder, compiler.pyapi, compiler.context.get_value_type(kind)

    def item(place: int) -> Any:
        return python.list_getitem(pinned, place)

    with builder.if_then(builder.icmp_unsigned("==", item(_NATIVE), python.borrow_none()), likely=False):
        plain = NamedTuple(kind.types, kind.instance_class)
        native = cgutils.alloca_once_value(builder, compiler.unbox(plain, item(_VALUE)).value)
        size = python.py_ssize_t(compiler.context.get_abi_sizeof(struct))
        stored = python.bytes_from_string_and_size(builder.bitcast(native, python.cstring), size)
        python.list_setitem(pinned, python.py_ssize_t(_NATIVE), stored)
    return NativeValue(
        builder.load(builder.bitcast(python.bytes_as_string(item(_NATIVE)), struct.as_pointer()))
    )
