"""State with a good checksum but wrong contents is refused, or else is safe to run on."""

import contextlib

import numpy as np
import pandas as pd
import pytest

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.engine.snapshot import DamagedState, Snapshot
from tests.series import market

TICKS = pd.concat([market(700, "A"), market(700, "B", 1)]).sort_values("ts", kind="stable")


def stored(**settings):
    engine = Engine(basket=["A", "B"], **settings)
    engine.replay(TICKS[:1000])
    return Snapshot.from_bytes(engine.snapshot().to_bytes())


def with_array(snapshot, name, array):
    return snapshot._replace(arrays=snapshot.arrays | {name: array})


def test_wrong_shapes_types_and_names_are_refused():
    snapshot = stored()
    weights = snapshot.arrays["mixer.weights"]
    for wrong in [
        with_array(snapshot, "mixer.weights", weights[:1]),
        with_array(snapshot, "mixer.weights", weights[..., :1]),
        with_array(snapshot, "mixer.weights", weights.astype(int)),
        with_array(snapshot, "mixer.unknown", weights),
        snapshot._replace(arrays={}),
        snapshot._replace(symbols=["A"]),
        snapshot._replace(symbols=["A", "A"]),
        snapshot._replace(format=1),
    ]:
        with pytest.raises(DamagedState, match="earlier copy"):
            Engine.restore(Snapshot.from_bytes(wrong.to_bytes()))


@pytest.mark.parametrize("settings", [{"horizon": [2, 30]}, {"horizon": "1s,5s", "bar": "500ms"}], ids=str)
def test_no_stored_number_leads_a_kernel_out_of_its_arrays(settings):
    """CI runs this with bounds checks on. Without them, a stray index crashes the process."""
    snapshot, refused = stored(**settings), 0
    engine, batches = Engine(snapshot.config), list(frame_batches(TICKS[1000:]))
    for name, array in snapshot.arrays.items():
        if array.dtype.kind == "i":
            most = np.iinfo(array.dtype).max
            values = [-1, 0, min(most, 100_000), most // 2]
        else:
            values = [np.nan, -1e30, 1e30] if array.dtype.kind == "f" else []
        for value in values:
            engine.forget(engine.symbols)
            with contextlib.suppress(DamagedState):
                refused += 1
                engine.adopt(with_array(snapshot, name, np.full_like(array, value)))
                refused -= 1
                assert sum(len(engine.process(batch).signals()) for batch in batches) < 2000, name
    assert refused > 50
