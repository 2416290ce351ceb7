"""An engine's whole state as named arrays, and its stored form.

Stored: a line that names the format, a CRC-32 of all that follows, the header's length, a JSON header
(settings, symbols, each array's name, type and shape, and markets), then the arrays' bytes in that order.
"""

import math
import os
import struct
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config

FORMAT = 2

_MAGIC = b"stream-engine state\n"
_WORD = struct.Struct("<I")
_Type = Annotated[str, Meta(pattern="^[<|][biuf][1248]$")]


class DamagedState(InputError):
    """Stored state that is cut short or changed."""


def unsound(fault: str) -> DamagedState:
    return DamagedState(f"the state is damaged: {fault}; use an earlier copy")


class _Version(msgspec.Struct):
    format: Annotated[int, Meta(ge=1)]


class _Header(_Version):
    config: dict[str, Any]
    symbols: list[str]
    arrays: list[tuple[str, _Type, tuple[Annotated[int, Meta(ge=0)], ...]]]
    markets: dict[str, str] = {}


class Snapshot(NamedTuple):
    config: Config
    symbols: list[str]
    arrays: dict[str, Array]  # a row for each symbol
    format: int = FORMAT
    markets: Mapping[str, str] = {}  # the market that each symbol stands for, where ticks have said

    def to_bytes(self) -> bytes:
        return b"".join(self.parts())

    def parts(self) -> list[Any]:
        """The stored form, in pieces."""
        arrays = {name: np.ascontiguousarray(array) for name, array in by_field(self.arrays).items()}
        layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
        header = msgspec.json.encode(
            _Header(self.format, msgspec.to_builtins(self.config), self.symbols, layout, dict(self.markets))
        )
        parts: list[Any] = [_WORD.pack(len(header)), header, *arrays.values()]
        checksum = 0
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        return [_MAGIC, _WORD.pack(checksum), *parts]

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        if not data.startswith(_MAGIC):
            raise DamagedState("this is not state saved by stream-engine")
        stored = memoryview(data)[len(_MAGIC) :]
        checksum, body = stored[: _WORD.size], stored[_WORD.size :]
        if not body or checksum != _WORD.pack(zlib.crc32(body)):
            raise unsound("its checksum does not match")
        try:
            return cls._parse(body)
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError, struct.error, msgspec.MsgspecError):
            raise unsound("its header does not describe its contents") from None

    @classmethod
    def _parse(cls, body: memoryview) -> "Snapshot":
        offset = _WORD.size + _WORD.unpack_from(body)[0]
        if msgspec.json.decode(body[_WORD.size : offset], type=_Version).format > FORMAT:
            raise InputError("the state was saved by a later version of stream-engine; upgrade to open it")
        header = msgspec.json.decode(body[_WORD.size : offset], type=_Header)
        if len(set(header.symbols)) < len(header.symbols):
            raise unsound("a symbol is listed twice")
        arrays = {}
        for name, dtype, shape in header.arrays:
            arrays[name] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        return cls(Config.build(header.config), header.symbols, arrays, header.format, header.markets)

    def write(self, file: BinaryIO) -> None:
        """Returns once the disk has it."""
        file.writelines(self.parts())
        file.flush()
        os.fsync(file.fileno())


def by_field(arrays: dict[str, Array]) -> dict[str, Array]:
    """Views with each field of a record under its own name, so that stored state has no memory layout."""
    views: dict[str, Array] = {}
    for name, array in arrays.items():
        fields = array.dtype.names
        views |= by_field({f"{name}.{field}": array[field] for field in fields}) if fields else {name: array}
    return views
