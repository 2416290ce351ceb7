"""Lets kernels take a NamedTuple of arrays by reference, and lets one call run many kernels.

On each call numba would turn every array into a native struct, and copy that from function to function. One
tick passes over a hundred arrays, which would cost more than all its arithmetic.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import NamedTuple
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from stream_engine.compiled.kernel import Array, inline

_VALUE, _NATIVE = range(2)


class Pinned(list[Any]):
    """A NamedTuple, and its native form once a kernel has made that. Kernels read its fields by name.

    Kernels count no references, so holding the arrays here is what keeps the native form valid.
    """

    @property
    def value(self) -> Any:
        return self[_VALUE]

    @property
    def native(self) -> Array:
        """The bytes that a kernel is pointed to. Some kernel must have been called with this."""
        return np.frombuffer(self[_NATIVE], np.uint8)

    def __reduce_ex__(self, _: Any) -> Any:
        return pin, (self.value,)  # a copy must not point into the original's arrays


def pin(value: Any) -> Any:
    return Pinned((value, None)) if hasattr(value, "_fields") else value


def address_of(function: Any, *examples: object) -> int:
    """Where the code of a kernel starts, as it was compiled for arguments typed like these."""
    compiled = function.overloads[tuple(map(numba.typeof, examples))]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@inline
def call_each(calls: Array) -> None:
    """Each row is the address of a kernel that returns nothing, and its three arguments as words."""
    for i in range(len(calls)):
        _call(calls[i, 0], calls[i, 1], calls[i, 2], calls[i, 3])


class _PinnedType(types.Type):
    """A pointer to the native form. A field is read where it is used, not on the way into the kernel."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain
        super().__init__(f"pinned({plain.instance_class.__module__}.{plain})")


register_model(_PinnedType)(models.OpaqueModel)


@typeof_impl.register(Pinned)  # type: ignore[untyped-decorator]
def _type_of(pinned: Pinned, _: Any) -> Any:
    return _PinnedType(_plain_type(pinned.value))


def _plain_type(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return NamedTuple(list(map(_plain_type, value)), type(value))
    if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.flags.writeable:
        return _array_type(value.dtype, value.ndim)
    return numba.typeof(value)


@functools.cache
def _array_type(kind: Any, dimensions: int) -> Any:
    """Typing the same records again and again took most of the time of making an engine."""
    return numba.typeof(np.zeros((1,) * dimensions, kind))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _PinnedType

    def generic_resolve(self, kind: _PinnedType, name: str) -> Any:
        return dict(zip(kind.plain.fields, kind.plain.types, strict=True)).get(name)


@lower_getattr_generic(_PinnedType)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, kind: _PinnedType, address: Any, name: str) -> Any:
    native = builder.bitcast(address, context.get_value_type(kind.plain).as_pointer())
    field = builder.load(cgutils.gep_inbounds(builder, native, 0, kind.plain.fields.index(name)))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # no kernel writes there
    return field


@unbox(_PinnedType)  # type: ignore[untyped-decorator]
def _unbox(kind: _PinnedType, pinned: Any, compiler: Any) -> Any:
    builder, python = compiler.builder, compiler.pyapi

    def item(place: int) -> Any:
        return python.list_getitem(pinned, place)

    with builder.if_then(builder.icmp_unsigned("==", item(_NATIVE), python.borrow_none()), likely=False):
        native = cgutils.alloca_once_value(builder, compiler.unbox(kind.plain, item(_VALUE)).value)
        size = python.py_ssize_t(compiler.context.get_abi_sizeof(native.type.pointee))
        stored = python.bytes_from_string_and_size(builder.bitcast(native, python.cstring), size)
        python.list_setitem(pinned, python.py_ssize_t(_NATIVE), stored)
    return NativeValue(python.bytes_as_string(item(_NATIVE)))


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointers = [types.voidptr] * 3
        kind = context.call_conv.get_function_type(types.none, pointers)
        callee = builder.inttoptr(values[0], ir.PointerType(kind))
        arguments = [builder.inttoptr(value, cgutils.voidptr_t) for value in values[1:]]
        result = cgutils.alloca_once(builder, kind.args[0].pointee)
        raised = cgutils.alloca_once(builder, kind.args[1].pointee)
        code = builder.call(callee, [result, raised, *arguments])
        status = context.call_conv._get_return_status(builder, code, builder.load(raised))
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(function, first, second, third), write
