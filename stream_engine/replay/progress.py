"""Tells the user, on standard error, how far a replay has got."""

import logging
import time
from collections.abc import Generator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from stream_connectors.files import TickReader
from stream_connectors.ticks import TickBatch

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5  # where there is no terminal to draw a bar in


class Meter:
    def __init__(self, reader: TickReader) -> None:
        self.ticks = 0
        self._reader = reader
        self._started = time.monotonic()

    def batches(self) -> Generator[TickBatch, None, None]:
        """The reader's batches. Closing the generator takes the bar away."""
        console = Console(stderr=True)
        parts = BarColumn(), TaskProgressColumn(), "{task.description}", TimeRemainingColumn()
        last_line = self._started
        with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("reading", total=1)
            for batch in self._reader:
                yield batch
                self.ticks += len(batch.rows)
                done = self._reader.progress
                bar.update(task, completed=done, description=f"{self.ticks:,} ticks")
                if bar.disable and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                    last_line = time.monotonic()
                    log.info("%s ticks%s", f"{self.ticks:,}", f", {done:.0%}" if done else "")

    def summary(self, duplicates: int) -> str:
        left_out = {
            "bad rows skipped": self._reader.skipped,
            "messages that are not ticks": self._reader.ignored,
            "trades dropped for a repeated id": duplicates,
        }
        counts = "".join(f"; {what}: {count:,}" for what, count in left_out.items() if count)
        return f"Replayed {self.ticks:,} ticks in {time.monotonic() - self._started:.1f} s{counts}."
