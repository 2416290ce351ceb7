"""Streams ticks through an engine, with reading, forecasting and writing going on at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from stream_connectors.ticks import TickBatch
from stream_engine.records.signals import SignalBatch

Item = TypeVar("Item")
Result = TypeVar("Result")


def stream(
    batches: Iterable[TickBatch],
    process: Callable[[TickBatch], SignalBatch],
    write: Callable[[SignalBatch], object],
) -> None:
    """Each job takes the batches in order, and none gets more than two ahead of the next."""
    with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(1) as forecaster:
        for _ in _map_ahead(writer, write, _map_ahead(forecaster, process, batches)):
            pass


def _map_ahead(
    thread: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Works on one item while the next is fetched and the last one's result is used."""
    previous: Future[Result] | None = None
    for item in items:
        current = thread.submit(work, item)
        if previous:
            yield previous.result()
        previous = current
    if previous:
        yield previous.result()
