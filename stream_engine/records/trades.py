"""The backtest's finished trades."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

TRADE = np.dtype(
    [
        ("tick", "i8"),  # the one at which it was booked, by its place in the batch
        ("slot", "i4"),
        ("horizon", "i2"),  # its place among the horizons
        ("direction", "i1"),
        ("signal_ts", "i8"),
        ("entry_ts", "i8"),
        ("entry_price", "f8"),  # both prices include their half of the spread
        ("exit_ts", "i8"),
        ("exit_price", "f8"),
        ("net_bps", "f8"),
    ],
    align=True,
)
NO_TRADES = np.zeros(0, TRADE)


def trade_table(symbols: Sequence[str], horizons: Sequence[int | str], trades: NDArray[Any]) -> "pa.Table":
    import pyarrow as pa

    from stream_connectors.files.arrays import text_array, to_arrow

    labels: Any = horizons
    named = to_arrow(np.array(labels)) if isinstance(labels[0], int) else text_array(labels)
    columns = {
        "symbol": text_array(symbols).take(to_arrow(trades["slot"])),
        "horizon": named.take(to_arrow(trades["horizon"])),
    }
    for name in (TRADE.names or ())[3:]:
        columns[name] = to_arrow(trades[name], kind=pa.timestamp("ns", "UTC") if "_ts" in name else None)
    return pa.Table.from_arrays(list(columns.values()), list(columns))
