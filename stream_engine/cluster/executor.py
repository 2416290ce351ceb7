"""Ray behind the executor interface that a search uses for local cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, TypeVar

import ray

T = TypeVar("T")


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


class RayExecutor(Executor):
    """Has only `map`. The function, with whatever data it holds, reaches each node once a map."""

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **_: Any) -> Iterator[T]:
        shared, call = ray.put(fn), ray.remote(_call)
        tasks = [call.remote(shared, *arguments) for arguments in zip(*iterables, strict=False)]
        return (_result(task) for task in tasks)


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
