"""What `--state` may name: a state folder, or a file that `Engine.save` wrote."""

import contextlib
import logging
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec

from stream_connectors.errors import InputError
from stream_engine.config import Config
from stream_engine.engine.core import Engine
from stream_engine.engine.snapshot import DamagedState, Snapshot
from stream_engine.engine.stored.journal import JOURNAL, MARKETS_NOTE, Journal
from stream_engine.engine.stored.packing import unpack
from stream_engine.service.store.folder import StateFolder, tell_of_changes

log = logging.getLogger(__name__)


def folder_of(state: Path) -> Path:
    """A file cannot hold a journal, so an engine that starts from one keeps its folder beside it."""
    return state.with_name(f"{state.name}.live") if state.is_file() else state


def open_state(
    state: Path, config: Config, journal_bytes: int = 2**30, on_trial: bool = False
) -> StateFolder:
    if not state.is_file():
        return StateFolder(state, config, journal_bytes, None, on_trial)
    seed, checksum = _read(state)
    folder = StateFolder(folder_of(state), config, journal_bytes, seed, on_trial)
    if folder.journal.notes.get("seed", checksum) != checksum:
        folder.close()
        raise InputError(
            f"{state} has changed since {folder.path} was started from it; give that folder as --state to go "
            "on with what it has learned, or move it away to start from the file"
        )
    folder.journal.note(seed=checksum)
    log.info("%s stays as it is; what is learned from here on is kept in %s", state, folder.path)
    return folder


def stored_settings(state: Path) -> dict[str, Any]:
    """Those that it last ran with. Empty if it is new or unreadable; opening it will then say why."""
    return _stored(state, "settings", lambda snapshot: msgspec.to_builtins(snapshot.config))


def stored_markets(state: Path) -> dict[str, str]:
    """The market that each symbol stands for."""
    return _stored(state, MARKETS_NOTE, lambda snapshot: snapshot.markets)


def _stored(state: Path, note: str, of_snapshot: Callable[[Snapshot], Any]) -> dict[str, Any]:
    with contextlib.suppress(InputError, OSError):
        if (path := folder_of(state) / JOURNAL).exists():
            with contextlib.closing(Journal(path, read_only=True)) as journal:
                if note in journal.notes:
                    return dict(journal.notes[note])
        file = state if state.is_file() else max(state.glob("checkpoint-*.state"), default=state)
        return dict(of_snapshot(_read(file)[0]))
    return {}


@contextlib.contextmanager
def warm_start(
    path: Path | str, config: Config, symbols_to_come: Callable[[], Collection[str]] = tuple
) -> Iterator[Engine]:
    """The stored engine, to be taught from files. What it learns is kept if no error ends the block.

    Nothing is published for those ticks, now or later. `symbols_to_come` is asked only if some may have to
    be brought back, or others put away.
    """
    state = Path(path)
    if state.is_file() and not folder_of(state).exists():
        engine = Engine.restore(snapshot := _read(state)[0], config)
        tell_of_changes(snapshot.config, config)
        yield engine
        engine.save(state)
        return
    with contextlib.ExitStack() as undo, contextlib.ExitStack() as held:
        is_new, is_empty = not state.exists(), state.is_dir() and not any(state.glob("*"))
        folder = held.enter_context(contextlib.closing(open_state(state, config, on_trial=True)))
        if is_new:  # or the settings of a replay that failed would bind the next
            undo.callback(shutil.rmtree, state)
        elif is_empty:
            undo.callback(_empty, state)
        engine = folder.engine
        crowded = len(engine.symbols) == config.max_symbols or folder.journal.shelved_symbols()
        if crowded and (change := folder.shelf.change_for(engine, sorted(symbols_to_come()))):
            folder.apply(change)
        yield engine
        folder.start_from_here()
        undo.pop_all()


def _empty(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink()


def _read(file: Path) -> tuple[Snapshot, int]:
    try:
        data = file.read_bytes()
        return unpack(data), zlib.crc32(data)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}; choose another --state") from None
    except DamagedState as error:
        raise DamagedState(f"cannot start from {file}: {error}") from None
