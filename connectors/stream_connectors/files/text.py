"""A text file as UTF-8, in blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator

import charset_normalizer
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.files.sources import Source, check_expansion
from stream_connectors.messages.payloads import MAX_PAYLOAD_BYTES

_HEAD_BYTES = 2**16
_MOST_LINES = 2**18
_ENCODINGS = [
    "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "gb18030", "cp932", "cp949",
]  # fmt: skip


class TextFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        head = source.head(_HEAD_BYTES)
        # Whole lines, so that no character is cut in two; in UTF-16 and UTF-32, whole units.
        lines = head if len(head) < _HEAD_BYTES or b"\0" in head else head[: head.rfind(b"\n") + 1] or head
        self.encoding = _encoding_of(lines)
        self._late_encoding = None if head.isascii() and self.encoding == "utf_8" else "utf_8"
        self.head = head.decode(self.encoding, errors="replace").removeprefix("\ufeff")
        if self.head.count("\0") + self.head.count("\ufffd") > len(self.head) // 10:
            raise InputError("not a CSV, JSON Lines, Parquet, Feather or xlsx file")

    def blocks(self, size: int, quoted: bool = False) -> Iterator[tuple[bytes, float]]:
        """Blocks that end in a line end, each with the share of the file read so far."""
        unpacked = 0
        for block, share in self._pieces(size, quoted):
            check_expansion(unpacked := unpacked + len(block), self.source.packed_size)
            if self._late_encoding != "utf_8" and not block.isascii():
                # After an ASCII start, the first other letters tell the encoding. One alone may be damage.
                lines = [line for line in block.split(b"\n") if not line.isascii()]
                if self._late_encoding is None and len(lines) > 1:
                    self._late_encoding = _encoding_of(b"\n".join(lines[:1000]))
                block = block.decode(self._late_encoding or "utf_8", errors="replace").encode()
            # Each line takes room as a row however short it is, so a block of very many is cut up.
            start, step = 0, size if block[::61].count(b"\n") < _MOST_LINES // 61 else _MOST_LINES
            while step < size and (end := block.find(b"\n", start + step, -1) + 1):
                yield block[start:end], share
                start = end
            yield block[start:], share

    def _pieces(self, size: int, quoted: bool) -> Iterator[tuple[bytes, float]]:
        with self.source.open() as (stream, share_read):
            text = None
            if self.encoding != "utf_8" or "\r" in self.head[:-1].replace("\r\n", ""):
                text = io.TextIOWrapper(stream, self.encoding, errors="replace")  # mends line ends too

            def read(size: int) -> bytes:
                return text.read(size).encode() if text else stream.read(size)

            rest = read(3).removeprefix(codecs.BOM_UTF8)
            while more := read(size):
                end = more.rfind(b"\n") + 1
                if quoted and b'"' in more:
                    end = _outside_quotes(more, end, rest.count(b'"'))
                if end:
                    yield b"".join((rest, memoryview(more)[:end])), share_read()
                    rest = b""
                rest += more[end:]
                if len(rest) > MAX_PAYLOAD_BYTES:
                    raise InputError(f"a line is longer than {MAX_PAYLOAD_BYTES >> 20} MiB")
            if rest:
                yield rest if rest.endswith(b"\n") else rest + b"\n", 1.0


def _encoding_of(lines: bytes) -> str:
    if "\0" not in (text := lines.decode(errors="replace")) and "\ufffd" not in text:
        return "utf_8"
    match = charset_normalizer.from_bytes(lines, cp_isolation=_ENCODINGS).best()
    return match.encoding if match else "utf_8"


def _outside_quotes(data: bytes, end: int, quotes_before: int) -> int:
    """Moves a cut back before a quoted cell of several lines, should it fall inside one."""
    if (quotes_before + _count(memoryview(data)[:end], '"')) % 2:
        cut = end
        for line in reversed(data[max(0, end - 2**14) : end].splitlines(keepends=True)[1:]):
            cut -= len(line)
            if line.count(b'"') % 2:
                return cut
    return end


def _count(data: bytes | memoryview, letter: str) -> int:
    letters = np.frombuffer(data, np.uint8)  # in pieces that fit the processor's cache
    return sum(
        int(np.count_nonzero(letters[at : at + 2**17] == ord(letter))) for at in range(0, len(data), 2**17)
    )


def count_lines(block: bytes) -> int:
    return _count(block, "\n")
