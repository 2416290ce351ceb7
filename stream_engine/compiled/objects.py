"""Lets a kernel return text, and items of Python's sequences, so that its caller has nothing left to look up.

Both are read when the kernel returns.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, box, intrinsic, models, register_model, typeof_impl, unbox


class AnySequence:
    """The example to `bind` a kernel with, for an argument that it only passes to `item_of`."""


class _SequenceType(types.Type):
    pass


class _MadeType(types.Type):
    """A pointer and a number. It is named for the function of Python's C API that makes an object of them."""


register_model(_SequenceType)(models.OpaqueModel)
typeof_impl.register(AnySequence)(lambda *_: _SequenceType("any_sequence"))
unbox(_SequenceType)(lambda _, sequence, __: NativeValue(sequence))


@register_model(_MadeType)
class _Arguments(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _MadeType) -> None:
        super().__init__(manager, kind, [("pointer", types.voidptr), ("number", types.intp)])


@box(_MadeType)  # type: ignore[untyped-decorator]
def _make(kind: _MadeType, arguments: Any, compiler: Any) -> Any:
    builder, signature = compiler.builder, ir.FunctionType(compiler.pyapi.pyobj, arguments.type.elements)
    function = cgutils.get_or_insert_function(builder.module, signature, kind.name)
    return builder.call(function, cgutils.unpack_tuple(builder, arguments))


@intrinsic  # type: ignore[untyped-decorator]
def item_of(_: Any, sequence: Any, index: Any) -> Any:
    def write(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, values)

    made = _MadeType("PySequence_GetItem")
    return (made(sequence, types.intp), write) if isinstance(sequence, _SequenceType) else None


@intrinsic  # type: ignore[untyped-decorator]
def as_text(_: Any, letters: Any) -> Any:
    """From bytes. Numba's own text has four a letter, which Python must scan and narrow."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        return cgutils.make_anonymous_struct(builder, [array.data, array.nitems])

    return _MadeType("PyUnicode_FromStringAndSize")(types.Array(types.uint8, 1, "C")), write
