import copy

import pandas as pd
import pytest

from stream_engine import Engine
from stream_engine.models.registry import MODELS
from tests.models.last_move import LastMove
from tests.series import autocorrelated, walk


@pytest.mark.parametrize("horizons", [[1, 30], ["1s", "5s"]])
def test_a_fourth_model_takes_one_file_and_one_line(monkeypatch, horizons):
    monkeypatch.setitem(MODELS, "last_move", LastMove)

    ticks, engine = walk(autocorrelated(3000)), Engine(horizon=horizons)
    engine.replay(ticks[:2000])
    assert abs(engine.explain("A")["opinions"]["last_move"]["p_up"] - 0.5) > 0.2
    assert engine.scorecard()["A"]["shares"]["last_move"] > 0
    restored = copy.deepcopy(engine)
    pd.testing.assert_frame_equal(restored.replay(ticks[2000:]), engine.replay(ticks[2000:]))
