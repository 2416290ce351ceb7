"""Snapshots of the engine in a state folder, each named by the journal position that it reaches."""

import logging
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from stream_connectors.errors import InputError
from stream_engine.engine.snapshot import DamagedState, Snapshot
from stream_engine.service.store.journal import Unwritable

log = logging.getLogger(__name__)

DRAFTS = ".checkpoint-drafts"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: list[int] = []

    def positions(self) -> list[int]:
        names = (re.fullmatch(r"checkpoint-(\d{12})\.state", path.name) for path in self.folder.iterdir())
        return sorted(int(name[1]) for name in names if name)

    def path(self, position: int) -> Path:
        return self.folder / f"checkpoint-{position:012d}.state"

    def first_sound(self, positions: Iterable[int]) -> tuple[int, Snapshot]:
        for position in positions:
            path = self.path(position)
            try:
                return position, Snapshot.from_bytes(path.read_bytes())
            except FileNotFoundError:
                continue  # a running engine has just let it go
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
            except DamagedState:
                log.warning("%s is damaged; passing over it", path)
                self.damaged.append(position)
        raise DamagedState(
            f"no checkpoint in {self.folder} is sound; restore the folder from a backup, "
            "or start afresh with another --state"
        )

    def write(self, position: int, snapshot: Snapshot) -> None:
        """Safe on another thread. A crash leaves the whole checkpoint or none."""
        drafts = self.folder / DRAFTS
        try:
            drafts.mkdir(exist_ok=True)
            with (drafts / "checkpoint").open("wb") as file:
                snapshot.write(file)
            (drafts / "checkpoint").replace(self.path(position))
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise Unwritable(f"cannot write a checkpoint in {self.folder}: {error.strerror}") from None
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def remove(self, positions: Iterable[int]) -> None:
        for position in positions:
            self.path(position).unlink(missing_ok=True)

    def thin_out(self, keep: int) -> None:
        """Keeps the oldest, the newest two, and others as evenly spaced as can be."""
        held = self.positions()
        while len(held) > keep:
            crowded = min(range(1, len(held) - 2), key=lambda i: held[i + 1] - held[i - 1])
            self.remove([held.pop(crowded)])
