"""What `export`, `verify` and `report` share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from stream_engine.service.store.record import Record

DEFAULT_FOLDER = Path(".stream-engine")
StateDir = Annotated[Path, Option(metavar="DIR", help="The live engine's state folder.")]


@contextlib.contextmanager
def reading_record(folder: Path) -> Iterator["Record"]:
    """The folder's record, with a progress bar where there is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    from stream_engine.service.store.record import open_record

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("reading the journal", total=1)
        with open_record(folder, lambda share: progress.update(task, completed=share)) as record:
            yield record
