"""How often a fair game is taken for an edge, and the verdicts on the real markets."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks.engine import MARKETS
from scripts.benchmarks.pairs import Row
from stream_connectors import read_ticks
from stream_engine import Engine
from stream_engine.evaluation.scores import ranked
from tests.evaluation.markets import crashes, ever_an_edge, fair_game

GAMES = 1000
HIDDEN_CRASHES = 100


def rows(data: Path) -> Iterator[Row]:
    yield from game_rows()
    yield from market_rows(data)


def game_rows() -> Iterator[Row]:
    fooled = sum(ever_an_edge(*fair_game(seed)) for seed in range(GAMES))
    yield Row(f"of {GAMES:,} fair games, those that ever reach the top verdict", "games", fooled, target=10)
    games = (crashes(seed, every=1000, noise=1) for seed in range(HIDDEN_CRASHES))
    fooled = sum(ever_an_edge(ticks, {"horizon": 1}) for ticks in games)
    yield Row(f"of {HIDDEN_CRASHES} with ordinary losses and one crash in 1,000 trades", "games", fooled)


def market_rows(data: Path) -> Iterator[Row]:
    """At the default latency and no cost. A case is one symbol at one horizon."""
    for name, settings in MARKETS.items():
        engine = Engine(**settings)
        engine.replay(read_ticks(data / "markets" / f"{name}.parquet"))
        cards = [card for _, card in ranked(engine.scorecard())]
        for verdict, count in Counter(card["verdict"] for card in cards).items():
            yield Row(f"{name}: {verdict}", "cases", count)
        trades = sum(card["round_trips"] for card in cards)
        net = sum(card["total_bps"] for card in cards) / max(trades, 1)
        yield Row(f"{name}: the mean of {trades:,} trades", "bps net", net)
