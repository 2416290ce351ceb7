"""JSON Lines: messages kept in a file, one a line, read by the code that reads them live."""

import time
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from stream_connectors.files.rows import FAULTS_SHOWN, Block, read_rows
from stream_connectors.files.text import TextFile, count_lines
from stream_connectors.meaning.columns import Layout
from stream_connectors.messages.payloads import MAX_PAYLOAD_BYTES, PayloadDecoder
from stream_connectors.ticks import FIELDS, NUMBERS
from stream_connectors.times.columns import TimeForm
from stream_connectors.times.timing import Timing

_LEAD_IN_BYTES = 2**15
_TYPES = dict.fromkeys(NUMBERS, pa.float64()) | {"symbol": pa.string(), "side": pa.string(), "id": pa.int64()}
_TIME_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string()}
_OWN_LAYOUT = Layout(
    Timing({0: TimeForm()}, UTC),
    {field: column for column, field in enumerate(FIELDS) if column},
    dict.fromkeys(range(len(FIELDS)), "."),
)


class Job(NamedTuple):
    lead_in: bytes  # the end of the block before, which sets the exchange's clock
    block: bytes | list[bytes]


def is_json(text: TextFile) -> bool:
    lines = [line.lstrip() for line in text.head.split("\n", 20)[:20] if line.strip()]
    return any(line.startswith(("{", "[{", "[[")) for line in lines) or lines[:1] in (["["], ["[\r"])


class Recording:
    first_line = 1

    def __init__(self, text: TextFile, symbol: str, fields: Mapping[str, object] | None, tz: str) -> None:
        self._text, self._symbol, self._fields, self._tz = text, symbol, fields, tz

    def jobs(self, size: int) -> Iterator[tuple[Job, float]]:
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
                yield Job(b"", [document]), 1.0
                return
        lead_in = b""
        for block, done in self._text.blocks(size):
            yield Job(lead_in, block), done
            lead_in = block[-_LEAD_IN_BYTES:]

    def read(self, job: Job) -> Block:
        lead_in, block = job
        if isinstance(block, bytes) and not self._fields and (clean := _read_clean(block, self._symbol)):
            return clean
        lines = block.split(b"\n")[:-1] if isinstance(block, bytes) else block
        decoder, now = PayloadDecoder(self._fields, self._tz, recorded=True), time.time_ns()
        faults, topic = [], quote(self._symbol, safe="")
        for line in lead_in.split(b"\n")[1:-1]:
            decoder.add(topic, line, now)
        decoder.take()
        decoder.ignored = 0
        for number, line in enumerate(lines):
            found = decoder.add(topic, line, now)
            if found and line.strip():
                faults += [(number, fault) for fault in found]
        return Block(decoder.take(), len(lines), faults[:FAULTS_SHOWN], len(faults), decoder.ignored)


def _read_clean(block: bytes, symbol: str) -> Block | None:
    """Lines that each hold one good tick in our own fields are a table, which Arrow reads much faster."""
    length = count_lines(block)
    try:
        types = _TYPES | {"ts": _TIME_TYPES[type(msgspec.json.decode(block[: block.index(b"\n")])["ts"])]}
        if block.count(b"\n{") != length - 1:
            return None
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(pa.schema([(field, types[field]) for field in FIELDS]), False, "error"),
        )
        table.validate(full=True)
        columns = dict(enumerate(table.columns))
        if types["ts"] == pa.string():
            columns[0] = columns[0].cast(pa.timestamp("ns", "UTC"))  # only ISO 8601 that names its zone
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if types["ts"] == pa.float64() and not pc.max(table["ts"]).as_py() < 2**53:
        return None  # whole nanoseconds among floats would be rounded
    read = read_rows(columns, _OWN_LAYOUT, symbol)
    return read if len(read.batch.rows) == length else None
