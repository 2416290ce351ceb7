"""Packs a page's numbers, compressed, into the room that there is for them."""

import base64
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from markupsafe import Markup


class Packed(NamedTuple):
    text: Markup  # Base64, so that no user's text can end the element that holds it
    lines: int


def pack(values: Iterable[object], room: float = float("inf"), level: int = 1) -> Packed:
    """A line of JSON for each value, up to and including the first that overflows `room` characters."""
    encode = msgspec.json.Encoder(enc_hook=str.__str__).encode  # Markup is written as the text that it is
    packer, parts = zlib.compressobj(level), []
    for value in values:
        parts.append(packer.compress(encode(value) + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        room -= len(parts[-1]) * 4 / 3
        if room < 0:
            break
    return Packed(Markup(base64.b64encode(b"".join([*parts, packer.flush()])).decode()), len(parts))
