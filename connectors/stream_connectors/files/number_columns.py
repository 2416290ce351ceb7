"""Columns of numbers as people write them: 1234.5, "1,234.5", 1.234,5, 1 234,5, $12, 3.4M."""

import itertools
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt, InputError
from stream_connectors.files.arrays import Array, as_text, text_array, to_numpy
from stream_connectors.files.tables import Table, is_text, label
from stream_connectors.ticks import PRICES
from stream_connectors.validation import BLANKS

DECIMAL_MARKS = {"point": ".", "comma": ","}
UNREADABLE = -np.inf

_BLANKS = text_array(sorted(BLANKS))
_IN_32NDS = r"^\d{2,3}'([0-2]\d|3[01])[0-35-8+]?$"  # the last digit is the first decimal of eighths
_EXPONENTS = {"k": "e3", "m": "e6", "b": "e9"}


def _number_pattern(decimal: str) -> str:
    group = "[,' ]" if decimal == "." else "[.' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d\d)*({group}\d{{3}})+"  # pairs, for India's lakhs
    return rf"^[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+|[kmb])?$"


def _tidy(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "’", "'")
    return pc.ascii_lower(pc.utf8_trim(text, " \t\r\n$€£¥₹₽"))


def read_numbers(column: pa.Array, decimal: str = ".", truths: bool = False) -> Array:
    """NaN where a cell is blank, and UNREADABLE where it is not a number. With `truths`, true is 1."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        wide = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
        return to_numpy(wide, np.float64, np.nan)
    encoded = as_text(column).dictionary_encode()  # prices repeat, and patterns are slow
    text = _tidy(encoded.dictionary)
    if truths:
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, "^true$", "1"), "^false$", "0")
    numbers = np.where(to_numpy(pc.is_in(text, _BLANKS), bool), np.nan, UNREADABLE)
    readable = pc.match_substring_regex(text, _number_pattern(decimal))
    text = text.filter(readable)
    for old, new in {
        "," if decimal == "." else ".": "",
        "'": "",
        " ": "",
        decimal: ".",
        **_EXPONENTS,
    }.items():
        if old != new and old.encode() in (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
            text = pc.replace_substring(text, old, new)
    numbers[to_numpy(readable, bool)] = to_numpy(text.cast(pa.float64()), np.float64)
    return numbers.take(to_numpy(encoded.indices, np.int32))


def likely_numbers(sample: pa.Array) -> Array:
    """A sample's numbers, before its decimal mark has been decided."""
    if is_text(sample):
        try:
            sample = sample.cast(pa.float64())
        except pa.ArrowException:
            return read_numbers(sample, "," if _evidence(sample)[0] < 0 else ".")
    return read_numbers(sample)


def _evidence(column: pa.Array) -> tuple[int, bool]:
    """How many more values need a decimal point than a decimal comma, and whether any has a comma at all."""
    text = _tidy(as_text(column).unique())
    point, comma = (to_numpy(pc.match_substring_regex(text, _number_pattern(mark)), bool) for mark in ".,")
    has_comma = to_numpy(pc.match_substring(text, ","), bool)
    return int(point.sum() - comma.sum()), bool((has_comma & point & comma).any())


def _is_in_32nds(column: pa.Array) -> bool:
    """The apostrophe marks thousands in Switzerland, but then any digits follow it."""
    text = _tidy(as_text(column).unique())
    text = text.filter(pc.invert(pc.is_in(text, _BLANKS))).drop_null()
    return len(text) > 3 and bool(pc.all(pc.match_substring_regex(text, _IN_32NDS)).as_py())


def decide_decimals(table: Table, roles: dict[int, str]) -> dict[int, str]:
    """Each column's decimal mark: by its own values, or else by the other columns', or else further down."""
    found = {column: _evidence(table.sample(column)) for column in roles if is_text(table.sample(column))}
    for column in found:
        if roles[column] in PRICES and _is_in_32nds(table.sample(column)):
            raise InputError(
                f"{label(table, column)} holds bond prices in 32nds, as in 110'165; write them as decimals"
            )
    overall = sum(lead for lead, _ in found.values())
    marks = dict.fromkeys(roles, ".")
    for column, (lead, has_comma) in found.items():
        # One odd cell is a bad row, and does not overturn what the other columns show.
        lead = lead if abs(lead) > 1 else overall
        if lead == 0 and has_comma:
            lead = _first_lead(itertools.chain.from_iterable(map(table.scan, found)))
            if lead == 0 and "size" not in roles[column] and " " not in roles[column]:
                raise Doubt(
                    f"the commas in {label(table, column)} may mark decimals or thousands",
                    {column: f"{roles[column]}:comma"},
                    {column: f"{roles[column]}:point"},
                )
        marks[column] = "," if lead < 0 else "."
    return marks


def _first_lead(parts: Iterable[pa.Array]) -> int:
    return next((lead for lead, _ in map(_evidence, parts) if lead), 0)
