"""Snapshots compressed with Zstandard. A young symbol's state is mostly zeros."""

import pyarrow as pa

from stream_engine.engine.snapshot import Snapshot, unsound

_MAGIC = b"stream-engine state, compressed\n"


def pack(snapshot: Snapshot) -> bytes:
    packed = pa.BufferOutputStream()
    packed.write(_MAGIC)
    with pa.CompressedOutputStream(packed, "zstd") as stream:
        for part in snapshot.parts():
            stream.write(part)
    return bytes(packed.getvalue())


def unpack(data: bytes) -> Snapshot:
    """Also takes a snapshot as `Engine.save` writes it."""
    if not data.startswith(_MAGIC):
        return Snapshot.from_bytes(data)
    try:
        plain = pa.CompressedInputStream(pa.BufferReader(memoryview(data)[len(_MAGIC) :]), "zstd").read()
    except OSError:
        raise unsound("it cannot be decompressed") from None
    return Snapshot.from_bytes(plain)
