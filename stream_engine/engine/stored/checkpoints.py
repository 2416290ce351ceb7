"""Snapshots of the engine in a state folder, each named by the journal position that it reaches."""

import contextlib
import errno
import functools
import gc
import logging
import os
import re
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NoReturn

from stream_connectors.errors import InputError
from stream_engine.engine.snapshot import DamagedState, Snapshot
from stream_engine.engine.stored.journal import Unwritable
from stream_engine.engine.stored.packing import pack, unpack

log = logging.getLogger(__name__)

DRAFT = ".checkpoint-draft-"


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
                return position, unpack(path.read_bytes())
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
        with self._plain_errors():
            draft = self._new_draft()
            self._complete(position, draft, lambda: draft.write(pack(snapshot)))

    def begin_in_child(self, position: int, snapshot: Snapshot) -> Callable[[], None]:
        """Forks, so that a large state is written as it stands now while this process goes on.

        Gives the job of waiting for the child. Only that job names the file, so an orphan does no harm.
        """
        with self._plain_errors(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            draft = self._new_draft()
            if not (child := os.fork()):  # it takes no lock that another thread could hold
                _write_and_exit(draft, snapshot)

        def wait() -> None:
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                raise OSError(status, os.strerror(status) if status > 0 else "its writer was killed")

        return functools.partial(self._complete, position, draft, wait)

    def remove(self, positions: Iterable[int]) -> None:
        for position in positions:
            self.path(position).unlink(missing_ok=True)

    def thin_out(self, keep: int, most_bytes: float) -> None:
        """Keeps the newest two, and as far as there is room the oldest and others evenly spaced."""
        held = self.positions()
        while len(held) > keep:
            crowded = min(range(1, len(held) - 2), key=lambda i: held[i + 1] - held[i - 1])
            self.remove([held.pop(crowded)])
        with contextlib.suppress(FileNotFoundError):  # trimming the journal also lets old ones go
            while len(held) > 2 and sum(self.path(one).stat().st_size for one in held) > most_bytes:
                self.remove([held.pop(0)])

    def _new_draft(self) -> IO[bytes]:
        for abandoned in self.folder.glob(f"{DRAFT}*"):
            abandoned.unlink()
        return (self.folder / f"{DRAFT}{os.getpid()}").open("xb")

    def _complete(self, position: int, draft: IO[bytes], fill: Callable[[], object]) -> None:
        with self._plain_errors(), contextlib.ExitStack() as stack:
            stack.callback(Path(draft.name).unlink, missing_ok=True)
            with draft:
                fill()
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(self.path(position))
            stack.callback(os.close, folder := os.open(self.folder, os.O_RDONLY))
            os.fsync(folder)

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unwritable(f"cannot write a checkpoint in {self.folder}: {error.strerror}") from None


def _write_and_exit(draft: IO[bytes], snapshot: Snapshot) -> NoReturn:
    """The exit status is an error number."""
    status = errno.ENOMEM
    try:
        gc.disable()  # the parent's objects are not to be finalised here
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        # The folder's lock and the broker's connection must end when the parent does.
        os.closerange(3, draft.fileno())
        os.closerange(draft.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        os.nice(5)
        draft.write(pack(snapshot))
        draft.flush()
        status = 0
    except OSError as error:
        status = error.errno or errno.EIO
    finally:
        os._exit(status)
