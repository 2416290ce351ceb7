"""A report from its first tick to its file, which is kept whole or not at all."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from stream_connectors.errors import InputError
from stream_connectors.files.outputs import replacing
from stream_engine.engine.core import Engine
from stream_engine.evaluation.card import Card
from stream_engine.report.cautions import Cautions, overhearing
from stream_engine.report.history import History
from stream_engine.report.page import render_report

MOST_SOURCES = 5


class Report(NamedTuple):
    file: IO[bytes]
    history: History
    cautions: Cautions

    def write(self, engine: Engine, cards: Mapping[str, Card], title: str, counts: Mapping[str, int]) -> None:
        """`counts` says how often each kind of fault in the input was met."""
        self.file.write(render_report(engine, self.history, cards, title, counts, self.cautions.lines()))


@contextlib.contextmanager
def report_file(path: Path) -> Iterator[Report]:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page; end the name {path} in .html")
    with replacing(path) as file, overhearing() as cautions:
        yield Report(file, History(), cautions)


def replay_title(sources: Sequence[str]) -> str:
    more = f" and {len(sources) - MOST_SOURCES:,} more" if len(sources) > MOST_SOURCES else ""
    return f"Replay of {', '.join(sources[:MOST_SOURCES])}{more}"
