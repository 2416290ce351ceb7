"""The cards as one table, for ranking."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from stream_engine.evaluation.card import VERDICTS, Card, HorizonCard, Interval, Recent

if TYPE_CHECKING:
    import pyarrow as pa


def ranked(cards: Mapping[str, Card]) -> list[tuple[str, Card]]:
    """Each symbol's card at each horizon: by verdict, best first, then edges by earnings and all by skill."""

    def rank(pair: tuple[str, Card]) -> tuple[int, float, float]:
        card = pair[1]
        place = VERDICTS.index(card["verdict"])
        return place, 0 if place else -card["total_bps"], -(card["skill"] or 0)

    return sorted(((symbol, each) for symbol, card in cards.items() for each in at_horizons(card)), key=rank)


def at_horizons(card: Card) -> list[Card]:
    return list(card["by_horizon"].values()) if "by_horizon" in card else [card]


def score_table(cards: Mapping[str, Card], horizons: Sequence[int | str]) -> "pa.Table":
    """The figures of `ranked`. An interval becomes two columns, and `recent` one for each of its figures."""
    import pyarrow as pa

    pairs = ranked(cards)
    rows: list[Any] = [card for _, card in pairs]
    kinds: dict[Any, Any] = {int: pa.int64(), float: pa.float64(), float | None: pa.float64()}
    columns = {
        "symbol": pa.array([symbol for symbol, _ in pairs], pa.string()),
        "horizon": pa.array([row["horizon"] for row in rows], kinds.get(type(horizons[0]), pa.string())),
        **{name: pa.array([row[name] for row in rows], pa.string()) for name in ("verdict", "spread_source")},
    }
    for prefix, fields, parts in (
        ("", HorizonCard, rows),
        ("recent_", Recent, [row["recent"] for row in rows]),
    ):
        for name, kind in get_type_hints(fields).items():
            if kind in kinds:
                columns[prefix + name] = pa.array([part[name] for part in parts], kinds[kind])
            for index, end in enumerate(("low", "high") if kind == Interval else ()):
                ends = [part[name] and part[name][index] for part in parts]
                columns[prefix + name.replace("interval", end)] = pa.array(ends, pa.float64())
    return pa.table(columns)


@contextmanager
def score_file(path: Path, horizons: Sequence[int | str]) -> Iterator[Callable[[Mapping[str, Card]], object]]:
    from stream_engine.records.table_files import table_file

    with table_file(path, score_table({}, horizons).schema) as write:
        yield lambda cards: write(score_table(cards, horizons))
