"""How a view ends."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from typing import Any


async def until_stopped(jobs: Iterable[Coroutine[Any, Any, None]], seconds: float | None) -> None:
    """Runs the jobs until one ends or fails, the time is up, or Ctrl-C or SIGTERM comes."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop_signal, signalled.set)
    tasks: list[asyncio.Task[Any]] = [asyncio.create_task(job) for job in (*jobs, signalled.wait())]
    try:
        done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
