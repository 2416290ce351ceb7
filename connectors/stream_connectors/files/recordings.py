"""JSON files: messages, one a line, read by the code that reads them live. Flat ones are a table too."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import text_array
from stream_connectors.files.rows import FAULTS_SHOWN, Block, read_rows
from stream_connectors.files.sources import Source, check_expansion
from stream_connectors.files.tables import SAMPLE_ROWS, Table
from stream_connectors.files.text import TextFile
from stream_connectors.meaning.columns import Layout, is_numeric
from stream_connectors.meaning.layouts import has_price, meanings_of
from stream_connectors.messages.exchanges import unwrapped, vendor_ticks
from stream_connectors.messages.payloads import MAX_PAYLOAD_BYTES, PayloadDecoder
from stream_connectors.ticks import ALL_FIELDS

_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}


def is_json(text: TextFile) -> bool:
    lines = [line.lstrip() for line in text.head.splitlines()[:20] if line.strip()]
    return any(line.startswith(("{", "[{", "[[")) or re.match(r'\[\d+, ?[\[{"]', line) for line in lines) or (
        lines[:1] == ["["]
    )


def holds_rows(text: TextFile) -> bool:
    """Whether it is an array of arrays, as ccxt and freqtrade save candles."""
    return re.match(r'\s*\[\s*\[\s*"?\d', text.head) is not None


def write_rows(source: Source, out: Path) -> None:
    """Writes such an array as CSV, since it may be too long to parse whole."""
    with source.open() as (stream, _), out.open("wb") as file:
        last, unpacked = b"", 0
        while chunk := stream.read(2**20):
            text = (last + chunk.translate(bytes.maketrans(b"]", b"\n"), b'[" \t\r\n')).replace(b"\n,", b"\n")
            file.write(text[:-1])
            last = text[-1:]
            check_expansion(unpacked := unpacked + len(chunk), source.packed_size)


class Recording:
    first_line = 1

    def __init__(
        self, text: TextFile, symbol: str, decoder: PayloadDecoder, features: Sequence[str] | None
    ) -> None:
        """With no `features` at all, the messages are not looked at as a table."""
        self._text, self._symbol, self._decoder = text, symbol, decoder
        self._document = _as_lines(text, features is not None)
        self._schema: pa.Schema | None = None
        self.table: Table | None = None
        self._sample = sample = _objects(next(self.jobs(2**17), (b"", 0))[0])[:SAMPLE_ROWS]
        self._keys = keys = list(dict.fromkeys(key for message in sample for key in message))
        if (
            features is None
            or not sample
            or len(keys) > 256
            or not {"p_up", "bids", "asks"}.isdisjoint(keys)
            or not has_price(meanings_of(keys))
        ):
            return
        own = set(keys) <= {*ALL_FIELDS, *features}
        if all(
            (len(it) == len(keys) or (own and ("ts" in it) == ("ts" in keys)))
            and unwrapped(it)[0] is it
            and vendor_ticks(it) is None
            for it in sample
        ):
            columns = [_texts(sample, key) for key in keys]
            self.table = Table(
                keys, lambda: [it[0].as_py() for it in columns], columns.__getitem__, self._scan
            )

    def prepare(self, layout: Layout, symbol: str) -> None:
        self._layout, keys = layout, self._keys
        roles = {
            role: keys[column] for role, column in layout.roles.items() if not role.startswith("feature ")
        }
        for timing, name in ((layout.timing, "ts"), (layout.closing, "close_ts")):
            found = timing.roles().items() if timing else ()
            roles |= {"date" if role == "date" else name: keys[column] for column, role in found}
        if layout.signed_sizes:
            roles["signed_size"] = roles.pop("size")
        for seen in {tuple(message) for message in self._sample}:
            self._decoder.known_keys[seen] = {role: key for role, key in roles.items() if key in seen}
        kinds = [{type(message.get(key)) for message in self._sample} - {type(None)} or {str} for key in keys]
        kinds = [
            {float} if it <= {int, float} and (is_numeric(layout.used.get(c, "")) or float in it) else it
            for c, it in enumerate(kinds)
        ]
        if layout.timing and all(len(it) == 1 and it <= _ARROW_TYPES.keys() for it in kinds):
            self._schema = pa.schema(
                [(key, _ARROW_TYPES[kind]) for key, (kind,) in zip(keys, kinds, strict=True)]
            )

    def jobs(self, size: int) -> Iterator[tuple[bytes, float]]:
        return iter([(self._document, 1.0)]) if self._document else self._text.blocks(size)

    def read(self, block: bytes) -> Block | Callable[[], Block]:
        """Lines that each hold one flat object go to Arrow, which is much faster."""
        if self._schema is not None and (length := _object_lines(block)):
            with suppress(pa.ArrowException):
                table = pyarrow.json.read_json(
                    pa.BufferReader(block),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                    pyarrow.json.ParseOptions(self._schema, False, "error"),
                )
                table.validate(full=True)
                columns = {
                    place: _quickest(table.column(place), role) for place, role in self._layout.used.items()
                }
                read = read_rows(columns, self._layout, self._symbol)
                if len(read.batch.rows) + read.ignored == length == len(table):
                    return read
        return partial(self._decode, block)

    def _decode(self, block: bytes) -> Block:
        decoder, now, topic = self._decoder, time.time_ns(), quote(self._symbol, safe="")
        lines, decoder.ignored = block.split(b"\n")[:-1], 0
        faults = [
            (row, it)
            for row, line in enumerate(lines)
            if line.strip()
            for it in decoder.add(topic, _without_last_comma(line), now)
        ]
        return Block(decoder.take(), len(lines), faults[:FAULTS_SHOWN], len(faults), decoder.ignored)

    def _scan(self, column: int) -> Iterator[pa.Array]:
        return (_texts(_objects(block), self._keys[column]) for block, _ in self.jobs(2**20))


def _as_lines(text: TextFile, splits: bool) -> bytes | None:
    """An ordinary JSON document as one line, or if it `splits` and is an array, as a line for each object."""
    first, _, rest = text.head.strip().replace("\r", "\n").partition("\n")
    if first.strip() not in ("[", "{", "[{") and (rest or not first.startswith("[{")):
        return None
    document = bytearray()
    for block, _ in text.blocks(2**20):
        document += block
        if len(document) > MAX_PAYLOAD_BYTES:
            if len(first) > 2 and document.count(b"\n") > 1:
                return None
            raise InputError(
                "a JSON document may be 16 MiB long; save it as JSON Lines, with an object on each line"
            )
    try:
        parsed = json.loads(document)
    except (ValueError, RecursionError) as error:
        if len(first) > 2:  # the first of several long lines
            return None
        raise InputError(f"not valid JSON: {error}") from None
    splits &= type(parsed) is list and all(type(it) is dict for it in parsed)
    return "".join(f"{json.dumps(it)}\n" for it in (parsed if splits else [parsed])).encode()


def _without_last_comma(line: bytes) -> bytes:
    """Lines that are cut from an array end in one, and those that a loop prints have one before the brace."""
    line = line.rstrip(b", \t\r") or line
    return line[:-1].rstrip(b", ") + b"}" if line.endswith((b",}", b", }")) else line


def _object_lines(block: bytes) -> int:
    """The number of lines, if each after the first starts an object, and otherwise 0."""
    letters = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(letters == ord("\n"))
    return len(ends) if (letters[ends[:-1] + 1] == ord("{")).all() else 0


def _quickest(column: Any, role: str) -> Any:
    if role in ("ts", "id") and column.type == pa.float64() and (pc.max(column).as_py() or 0) >= 2**53:
        raise pa.ArrowInvalid("whole numbers among floats have been rounded")
    if role == "ts" and column.type == pa.string():
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("ns", "UTC"))  # only ISO 8601 that names its zone
    return column


def _objects(block: bytes) -> list[dict[str, Any]]:
    found = []
    for line in filter(bytes.strip, block.split(b"\n")):
        with suppress(ValueError, RecursionError):
            message = msgspec.json.decode(_without_last_comma(line))
            found += [it for it in (message if type(message) is list else [message]) if type(it) is dict]
    return found


def _texts(messages: Sequence[dict[str, Any]], key: str) -> pa.Array:
    return text_array(
        ["" if (value := message.get(key)) is None else str(value)[:256] for message in messages]
    )
