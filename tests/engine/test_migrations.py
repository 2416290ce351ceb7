"""The fixtures were saved by the release whose format they have, after the first part of `ticks`."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from stream_engine import Engine
from stream_engine.engine.snapshot import Snapshot
from tests.series import market, skill

FIXTURES = Path(__file__).with_name("fixtures")
CASES = json.loads((FIXTURES / "format-1.json").read_text())
LEARNED, NEXT = 8000, 1000


def ticks(symbols):
    parts = [market(LEARNED + 3 * NEXT, symbol, seed) for seed, symbol in enumerate(symbols)]
    return pd.concat(parts).sort_values("ts", kind="stable", ignore_index=True)


@pytest.mark.parametrize("name", CASES)
def test_format_1_opens_with_its_record_and_forecasts_as_well_as_before(name):
    case = CASES[name]
    snapshot = Snapshot.from_bytes(gzip.decompress((FIXTURES / f"{name}.state.gz").read_bytes()))
    engine, count = Engine.restore(snapshot), len(case["symbols"])
    assert snapshot.format == 1
    card = engine.card("A")
    assert {figure: card[figure] for figure in case["card"]} == pytest.approx(case["card"])
    assert (card["round_trips"], card["total_bps"], card["net_bps"]) == (0, 0, None)

    signals = engine.replay(ticks(case["symbols"])[LEARNED * count : (LEARNED + NEXT) * count])
    signals = signals[signals["symbol"] == "A"]
    assert signals["seq"].iloc[0] == case["card"]["steps"] + 1
    assert skill(signals) >= 0.9 * case["next_skill"] > 0
    assert engine.card("A")["scored"] == case["scored_by_then"]
    assert Engine.restore(Snapshot.from_bytes(engine.snapshot().to_bytes())).scorecard() == engine.scorecard()


def test_ticks_that_a_format_1_state_has_learned_are_repeats():
    name = next(name for name, case in CASES.items() if len(case["symbols"]) == 1)
    snapshot = Snapshot.from_bytes(gzip.decompress((FIXTURES / f"{name}.state.gz").read_bytes()))
    table = ticks(CASES[name]["symbols"])[: LEARNED + 100]
    overlapping, new = (Engine.restore(snapshot).replay(table[start:]) for start in (LEARNED - 5000, LEARNED))
    pd.testing.assert_frame_equal(overlapping, new)


def test_the_windows_of_a_wide_basket_keep_their_first_members():
    snapshot = Snapshot.from_bytes(gzip.decompress((FIXTURES / "format-1-wide.state.gz").read_bytes()))
    closest = Engine.restore(snapshot).explain("A")["neighbours"]["matches"][0]
    as_released = [[0, -1.24, 0, 1.92, 0], [0.31, 0, 0, 0, 0], [-0.65, 0, 0.31, 0.65, 0]]
    assert closest["ts"] == "2024-01-02T01:06:41.568000Z"
    assert closest["window"] == [pytest.approx(returns, rel=0.1) for returns in as_released]
