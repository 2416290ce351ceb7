"""Shows a genetic search's progress: a bar on a terminal, and a line now and then elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5


@contextmanager
def search_progress(fitness_name: str) -> Iterator[Callable[[int, int, float], None]]:
    """Gives the `progress` that `research.genetic.search` takes. Fitness is shown as a percentage."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    parts = BarColumn(), "{task.description}", TimeRemainingColumn()
    last_line = time.monotonic()
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=None)

        def report(done: int, total: int, best: float) -> None:
            nonlocal last_line
            text = f"{done} of {total} candidates; best {fitness_name} {best:.2%}"
            bar.update(task, completed=done, total=total, description=text)
            if bar.disable and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info(text)

        yield report
