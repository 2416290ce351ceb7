"""Joins a Ray cluster, or starts one on this machine."""

import contextlib
import importlib.util
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import Executor

from stream_connectors.errors import InputError, quoted


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise InputError(
            "--ray needs the ray extra; in the project's folder, run: pip install '.[ray]' "
            "(for scripts/run: scripts/environment.py ray)"
        )


@contextlib.contextmanager
def ray_cluster(address: str) -> Iterator[None]:
    require_ray()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Despite its name, this is what keeps a one-machine Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    try:
        if address not in ("local", "auto"):  # Ray would keep trying a wrong one for many minutes
            host, _, port = address.rpartition(":")
            if not (host and port.isdecimal()):
                raise ValueError("that is no address")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, include_dashboard=False, logging_level=logging.WARNING)
    except (OSError, OverflowError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot join Ray at {quoted(address)}: {cause}; give the head node's HOST:PORT, or local"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def ray_executor(address: str) -> Iterator[Executor]:
    with ray_cluster(address):
        from stream_engine.cluster.executor import RayExecutor

        yield RayExecutor()
