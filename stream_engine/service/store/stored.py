"""Signals as the journal stores them, and as they are published from there."""

import itertools
from collections.abc import Sequence

import numpy as np

from stream_connectors.files.outputs import iso_times
from stream_engine.compiled.kernel import Array
from stream_engine.records.signals import Signal, SignalBatch, make_signal
from stream_engine.records.steps import REASONS, STEP

_MANY = 128
_FORECASTS = ("p_up", "p_move", "expected_bps")
_OPINIONS = ("p_receptors", "p_network", "p_neighbours")

# Spelt out, so that no change to the engine's own records can alter what is on disk.
SIGNAL = np.dtype(
    [
        ("slot", "<i4"),
        ("seq", "<i8"),
        ("ts", "<i8"),
        *[(name, "<f8") for name in ("price", *_OPINIONS, *_FORECASTS)],
        ("direction", "i1"),
        ("reason", "i1"),
    ]
)
_IN_STEP = STEP[list(SIGNAL.names or ())]


def to_stored(signals: SignalBatch) -> Array:
    return signals.rows.getfield(_IN_STEP).astype(SIGNAL)


def from_stored(stored: Array, symbols: Sequence[str], horizon: int) -> SignalBatch:
    rows = np.zeros(len(stored), STEP)
    rows.getfield(_IN_STEP)[:] = stored
    return SignalBatch(symbols, horizon, rows)


def for_json(stored: Array, symbols: Sequence[str], horizon: int) -> list[Signal]:
    """Many are built a column at a time, for speed. An abstention then stays NaN: null in JSON."""
    if len(stored) < _MANY:
        return [make_signal(symbols, horizon, row) for row in stored.tolist()]
    columns = (
        map(symbols.__getitem__, stored["slot"].tolist()),
        stored["seq"].tolist(),
        iso_times(np.ascontiguousarray(stored["ts"])).to_pylist(),
        stored["price"].tolist(),
        itertools.repeat(horizon),
        *(stored[name].tolist() for name in (*_FORECASTS, "direction")),
        map(REASONS.__getitem__, stored["reason"].tolist()),
        *(stored[name].tolist() for name in _OPINIONS),
    )
    return list(map(Signal, *columns))
