"""Ctrl-C while kernels compile."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_AGAIN_SECONDS = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """An interrupt raised in one of LLVM's callbacks is lost; numba then fails, or goes on as if unasked."""
    retries: list[threading.Timer] = []
    usual_hook = sys.unraisablehook

    def notice(lost: "sys.UnraisableHookArgs") -> None:
        if issubclass(lost.exc_type, KeyboardInterrupt):
            retries.append(threading.Timer(_AGAIN_SECONDS, _thread.interrupt_main))
            retries[-1].start()
        else:
            usual_hook(lost)

    sys.unraisablehook = notice
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception:
        if not retries:
            raise
        sys.exit(INTERRUPTED)
    finally:
        sys.unraisablehook = usual_hook
        for retry in retries:
            retry.cancel()
