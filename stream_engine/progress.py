"""Shows on standard error how far a job has got: a bar on a terminal, and a line now and then elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeRemainingColumn

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress() -> Iterator[Callable[[float, str], None]]:
    """A function that takes the share that is done, 0 if unknown, and a few words of our own."""
    console = Console(stderr=True)
    parts = BarColumn(), "{task.description}", TimeRemainingColumn()
    last_line = time.monotonic()
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=None)

        def show(done: float, text: str) -> None:
            nonlocal last_line
            bar.update(task, completed=done, total=1 if done else None, description=text)
            if bar.disable and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info(text)

        yield show
