"""JSON Lines: messages kept in a file, one a line, read by the code that reads them live."""

import time
from collections.abc import Iterator, Mapping
from urllib.parse import quote

import msgspec

from stream_connectors.payloads import MAX_PAYLOAD_BYTES, PayloadDecoder
from stream_connectors.rows import FAULTS_SHOWN, Block
from stream_connectors.text import TextFile


def is_json(text: TextFile) -> bool:
    lines = text.head.split("\n", 20)[:20]
    return any(line.lstrip().startswith(("{", "[{", "[[")) for line in lines) or lines[0].strip() == "["


class Recording:
    first_line = 1

    def __init__(self, text: TextFile, symbol: str, fields: Mapping[str, object] | None, tz: str) -> None:
        self._text, self._topic, self._fields, self._tz = text, quote(symbol, safe=""), fields, tz

    def jobs(self, size: int) -> Iterator[tuple[bytes | list[bytes], float]]:
        # An ordinary JSON document, spread over many lines, is one message.
        if self._text.head.lstrip().partition("\n")[0].strip() in ("[", "{", "[{"):
            document = b""
            for block, _ in self._text.blocks(size):
                document += block
                if len(document) > MAX_PAYLOAD_BYTES:
                    break
            try:
                msgspec.json.decode(document, type=msgspec.Raw)
            except (ValueError, RecursionError):
                pass
            else:
                yield [document], 1.0
                return
        yield from self._text.blocks(size)

    def read(self, block: bytes | list[bytes]) -> Block:
        lines = block.split(b"\n")[:-1] if isinstance(block, bytes) else block
        decoder, now = PayloadDecoder(self._fields, self._tz, recorded=True), time.time_ns()
        faults = []
        for number, line in enumerate(lines):
            found = decoder.add(self._topic, line, now)
            if found and line.strip():
                faults += [(number, fault) for fault in found]
        return Block(decoder.take(), len(lines), faults[:FAULTS_SHOWN], len(faults), decoder.ignored)
