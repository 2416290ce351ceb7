"""An engine's whole state as named arrays, and its stored form.

Stored: a line that names the format, a CRC-32 of all that follows, the header's length, a JSON header
(settings, symbols, and each array's name, type and shape), then the arrays' bytes in that order.
"""

import math
import os
import struct
import zlib
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_engine.compiled.kernel import Array
from stream_engine.config.engine import Config

FORMAT = 1

_MAGIC = b"stream-engine state\n"
_WORD = struct.Struct("<I")
_FREE_SETTINGS = ("cost_bps", "min_confidence", "max_symbols")  # nothing learned depends on them


class DamagedState(InputError):
    """Stored state that is cut short or changed."""


class _Header(msgspec.Struct):
    format: int
    config: dict[str, Any]
    symbols: list[str]
    arrays: list[tuple[str, str, tuple[int, ...]]]


class Snapshot(NamedTuple):
    config: Config
    symbols: list[str]
    arrays: dict[str, Array]  # a row for each symbol

    def to_bytes(self) -> bytes:
        return b"".join(self._parts())

    def _parts(self) -> list[Any]:
        arrays = {name: np.ascontiguousarray(array) for name, array in by_field(self.arrays).items()}
        layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
        header = msgspec.json.encode(_Header(FORMAT, msgspec.to_builtins(self.config), self.symbols, layout))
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
            raise DamagedState("the state is damaged: its checksum does not match; use an earlier copy")
        offset = _WORD.size + _WORD.unpack_from(body)[0]
        plain = msgspec.json.decode(body[_WORD.size : offset])
        if plain["format"] > FORMAT:
            raise InputError("the state was saved by a later version of stream-engine; upgrade to open it")
        header = msgspec.convert(plain, _Header)
        arrays = {}
        for name, dtype, shape in header.arrays:
            arrays[name] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        return cls(Config.build(header.config), header.symbols, arrays)

    def write(self, file: BinaryIO) -> None:
        """Returns once the disk has it."""
        file.writelines(self._parts())
        file.flush()
        os.fsync(file.fileno())

    def check_fits(self, config: Config) -> None:
        stored, given = _learned_settings(self.config), _learned_settings(config)
        changes = [
            f"{name} {stored[name]!r}, not {given[name]!r}" for name in stored if stored[name] != given[name]
        ]
        if changes:
            raise InputError(
                f"the stored state was learned with {' and '.join(changes)}; "
                "go on with the stored settings, or start afresh with another --state"
            )


def by_field(arrays: dict[str, Array]) -> dict[str, Array]:
    """Views with each field of a record under its own name, so that stored state has no memory layout."""
    views: dict[str, Array] = {}
    for name, array in arrays.items():
        fields = array.dtype.names
        views |= by_field({f"{name}.{field}": array[field] for field in fields}) if fields else {name: array}
    return views


def _learned_settings(config: Config) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in (msgspec.to_builtins(config) | {"basket": config.baskets}).items():
        if isinstance(value, dict):
            settings |= {f"{name}.{inner}": item for inner, item in value.items()}
        elif name not in _FREE_SETTINGS:
            settings[name] = value
    return settings
