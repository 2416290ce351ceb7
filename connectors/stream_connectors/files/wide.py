"""Tables with a set of columns for each symbol, side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from stream_connectors.files.arrays import as_text, text_array, to_arrow
from stream_connectors.files.number_columns import read_numbers
from stream_connectors.files.rows import Block, read_rows
from stream_connectors.files.tables import plain
from stream_connectors.meaning.columns import Layout
from stream_connectors.ticks import PRICES

_SYMBOLS = -1  # a place for the column that the header's symbols become


def read_table(columns: Mapping[int, Any], layout: Layout, symbol: str, escaped: bool = False) -> Block:
    """`read_rows`, after giving each symbol of a wide table a row of its own wherever it has a price."""
    if not layout.by_symbol:
        return read_rows(columns, layout, symbol, escaped)
    length = len(next(iter(columns.values())))
    priced = np.zeros((length, len(layout.by_symbol)), bool)
    for place, roles in enumerate(layout.by_symbol.values()):
        for column in (roles[field] for field in PRICES if field in roles):
            priced[:, place] |= ~np.isnan(read_numbers(plain(columns[column]), layout.decimals[column]))
    rows, places = np.nonzero(priced)
    long = {column: plain(columns[column]).take(to_arrow(rows)) for column in columns}
    long[_SYMBOLS] = text_array(list(layout.by_symbol)).take(to_arrow(places))
    for role, column in next(iter(layout.by_symbol.values())).items():
        parts = [plain(columns[roles[role]]) for roles in layout.by_symbol.values()]
        if len({part.type for part in parts}) > 1:
            parts = list(map(as_text, parts))
        long[column] = pa.concat_arrays(parts).take(to_arrow(places * length + rows))
    block = read_rows(long, layout._replace(roles={**layout.roles, "symbol": _SYMBOLS}), symbol, escaped)
    return block._replace(length=length, faults=[(int(rows[row]), fault) for row, fault in block.faults])
