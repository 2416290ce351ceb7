"""Compiles kernels with numba, and caches them where an edit cannot leave them stale."""

import functools
import hashlib
import importlib.util
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numpy.typing import NDArray

from stream_engine.compiled.parts import PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one row of a record array; kernels read its fields as attributes

CORES: int = numba.config.NUMBA_NUM_THREADS  # those that this process may run on

_OWN_IMPORT = re.compile(r"^from (stream_(?:engine|connectors)\.[\w.]+) import", re.MULTILINE)
_NOT_KEPT = "%s cannot be written to; to keep them, set STREAM_ENGINE_CACHE to a folder that can."
_OPTIONS = {
    # Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    # Without reference counts an array view is free. The price: a kernel cannot allocate.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It works in arrays that it is given, and allocates none."""
    return _cached(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """One that is over too soon for other threads to be let in meanwhile."""
    return _cached(function, nogil=False)


def _cached(function: Function, nogil: bool) -> Function:
    compiled = numba.njit(**_OPTIONS, nogil=nogil)(function)
    users_folder = numba.config.CACHE_DIR
    checked = "-checked" if numba.config.BOUNDSCHECK else ""  # numba's cache would mix the two builds up
    numba.config.CACHE_DIR = str(_cache_root() / (_fingerprint(function.__module__) + checked))
    with suppress(OSError):  # where nothing is writable, run uncached
        Path(numba.config.CACHE_DIR).mkdir(parents=True, exist_ok=True)
        if os.access(numba.config.CACHE_DIR, os.W_OK):
            compiled.enable_caching()
    numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compiles a part of a kernel, which only kernels call."""
    part = numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True, pipeline_class=PartCompiler)
    return cast(Function, part(function))


def view(function: Function) -> Function:
    """A part that returns a view of an array, which numba allows only by pasting it into its caller."""
    return cast(Function, numba.njit(**_OPTIONS, inline="always")(function))


def uncompiled(function: Function) -> Function:
    """A part of a kernel as Python can call it. It must not call other parts."""
    return cast(Function, getattr(function, "py_func", function))


def bind(function: Function, *examples: object) -> Function:
    """The kernel compiled now for arguments typed exactly like these, with no dispatch left to pay a call."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, examples))))


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. Numba sends no event for a kernel that it finds in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("stream_engine."):
            self.given = True
            fate = "They are kept in %s." if os.access(_cache_root(), os.W_OK) else _NOT_KEPT
            notice = f"Compiling kernels for this processor, about half a minute. {fate}"
            logging.getLogger(__name__).warning(notice, _cache_root())

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def _cache_root() -> Path:
    return Path(os.environ.get("STREAM_ENGINE_CACHE") or platformdirs.user_cache_dir("stream-engine"))


@functools.cache
def _fingerprint(module: str) -> str:
    """Hashes a module and all of ours that it imports: numba itself watches only a kernel's own file."""
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    source = Path(spec.origin).read_text(encoding="utf-8")
    parts = [source, *map(_fingerprint, _OWN_IMPORT.findall(source))]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
