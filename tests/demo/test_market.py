from stream_engine import Engine
from stream_engine.demo import market
from tests.live import START_NS


def test_the_demos_patterns_are_called_soon_and_its_walk_never():
    ticks = next(market.generated_ticks())
    seconds = ticks.rows["ts"] / 1e9
    ticks.rows["ts"] = START_NS + (seconds // 0.02).astype(int) * 20 * 10**6
    rows = Engine(horizon=market.HORIZON).process(ticks).rows
    called = rows["direction"] != 0
    assert seconds[called][0] < 30
    assert set(rows["slot"][called]) == {market.SYMBOLS.index("PATTERNS")}
