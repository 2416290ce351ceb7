"""What every writer of files needs: times as text, and a file that appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from stream_connectors.errors import InputError
from stream_connectors.files.arrays import Array, text_bytes, text_from_bytes, to_arrow


def iso_times(nanoseconds: Array) -> pa.Array:
    """ISO 8601 in UTC, with six decimals, or nine where the time has them."""
    _, digits = text_bytes(to_arrow(nanoseconds, kind=pa.timestamp("ns")).cast(pa.string()))
    digits = digits.reshape(-1, len("2024-01-02 03:04:05.123456789"))
    fine = nanoseconds % 1000 != 0
    letters = np.empty((len(digits), 30 if fine.any() else 27), np.uint8)
    letters[:, :-1] = digits[:, : letters.shape[1] - 1]
    letters[:, 10], letters[:, -1] = ord("T"), ord("Z")
    if fine.any():
        kept = np.ones(letters.shape, bool)
        kept[~fine, 26:29] = False
        letters = letters[kept]
    return text_from_bytes(np.append(0, np.cumsum(27 + 3 * fine)), letters.ravel())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a draft that takes the place of `path` only if the block ends well."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only; give another name")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}; make it first")
        draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.draft")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def refuse_overwriting(output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Links count, and so does the file that standard input (`-`) is redirected from."""
    for source in inputs:
        if output and source and _same_file(output, source):
            raise InputError(f"{output} is also an input, and would be overwritten; give another name")


def _same_file(output: Path, source: Path) -> bool:
    try:
        return os.path.samestat(output.stat(), os.fstat(0) if str(source) == "-" else source.stat())
    except OSError:
        return False
