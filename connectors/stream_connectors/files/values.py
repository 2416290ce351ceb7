"""The rules for a single tick's values, applied to a column."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors import ticks, validation
from stream_connectors.errors import InputError
from stream_connectors.files.arrays import Array, as_text, to_arrow, to_numpy
from stream_connectors.files.number_columns import UNREADABLE
from stream_connectors.meaning.words import NO_PRICES, stands_for_none
from stream_connectors.ticks import NO_ID

_NAN_BITS = np.array(np.nan).view(np.int64)


def checked_numbers(values: Array, role: str, names: Sequence[str]) -> Array:
    """NaN for what stands for no value, and UNREADABLE for what the role does not allow."""
    signed = role.startswith("feature ")
    least, most = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    nones = [none for none in NO_PRICES if least <= none <= most] if role in ticks.PRICES else []
    # As integers, the bits of the positive floats lie between those of zero and of NaN.
    bits, lowest = values.view(np.int64), 0 if "size" in role else 1
    if (
        most < validation.PLAIN
        and not nones
        and bits.min(initial=1) >= lowest
        and bits.max(initial=0) <= _NAN_BITS
    ):
        return values
    usual = np.isfinite(values) if signed else bits >= lowest
    if not signed and most >= validation.PLAIN:
        usual &= ~validation.is_placeholder(values) & (values < np.inf)
    for none in nones:
        usual &= values != none
    if (usual := usual | (bits == _NAN_BITS)).all():
        return values

    def read(number: float) -> float:
        try:
            return validation.read_number(
                role, None if stands_for_none(number, names, role) else number, signed
            )
        except InputError:
            return UNREADABLE

    values, (distinct, codes) = values.copy(), np.unique(values[~usual], return_inverse=True)
    values[~usual] = np.array(list(map(read, distinct.tolist())))[codes]
    return values


def read_book_side(name: str, text: str) -> list[float]:
    try:
        levels = [] if validation.is_blank(text) else msgspec.json.decode(text.replace("'", '"'))
    except (ValueError, RecursionError):
        levels = text
    numbers = validation.book_side(name, levels)
    return numbers + [np.nan] * (2 * ticks.LEVELS - len(numbers))


def read_ids(column: pa.Array) -> Array:
    if column.null_count == len(column) or column.type == pa.int64():
        return to_numpy(column, np.int64, NO_ID)
    if pa.types.is_floating(column.type):
        values = to_numpy(column.cast(pa.float64()), np.float64, np.nan)
        whole = (np.abs(values) < 1e16) & (values == np.floor(values))
        ids = np.where(whole, values, NO_ID).astype(np.int64)
        others = np.flatnonzero(~whole & (values == values))
        ids[others] = [validation.trade_id(value) for value in values[others].tolist()]
        return ids
    text = as_text(column)
    lengths = to_numpy(pc.binary_length(text), np.int32)
    whole = to_numpy(pc.ascii_is_decimal(text), bool) & (lengths < 19)
    ids = np.full(len(text), NO_ID)
    ids[whole] = to_numpy(text.take(to_arrow(np.flatnonzero(whole))).cast(pa.int64()), np.int64)
    others = np.flatnonzero(~whole & (lengths > 0))
    ids[others] = [validation.trade_id(given) for given in text.take(to_arrow(others)).to_pylist()]
    return ids
