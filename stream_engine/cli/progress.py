"""Shows a genetic search's progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def search_progress(fitness_name: str) -> Iterator[Callable[[int, int, float], None]]:
    """Gives the `progress` that `research.genetic.search` takes. Fitness is shown as a percentage."""
    from stream_engine.progress import progress

    with progress() as show:

        def report(done: int, total: int, best: float) -> None:
            show(done / total, f"{done} of {total} candidates; best {fitness_name} {best:.2%}")

        yield report
