"""Keeps what the terminal is told about the input, so that the page can say it too."""

import contextlib
import logging
from collections.abc import Iterator

MOST_CAUTIONS = 40
_LOGGERS = (
    "stream_connectors",
    "stream_engine.engine",
    "stream_engine.replay.hints",
    "stream_engine.service",
)


class Cautions(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: dict[str, None] = {}  # a file that has to be sorted is read twice
        self._more = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.add(record.getMessage())

    def add(self, caution: str) -> None:
        if len(self._said) < MOST_CAUTIONS:
            self._said[caution] = None
        else:
            self._more += 1

    def lines(self) -> list[str]:
        return [*self._said, *([f"{self._more:,} more were shown in the terminal"] if self._more else [])]


@contextlib.contextmanager
def overhearing() -> Iterator[Cautions]:
    cautions = Cautions()
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            logger.addHandler(cautions)
            stack.callback(logger.removeHandler, cautions)
        yield cautions
