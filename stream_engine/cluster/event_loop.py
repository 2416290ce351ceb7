"""Runs a coroutine in a process that Ray may have set up."""

import asyncio
from collections.abc import Coroutine
from typing import Any


def run_on_plain_loop(job: Coroutine[Any, Any, None]) -> None:
    """Ray may have made uvloop the default, under which the MQTT client fails."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(job)
