"""Moves ticks from a source through the core, and signals from there to a sink, for one connection."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tenacity

from stream_engine.engine.stored.journal import Unwritable
from stream_engine.service.core import Core
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.outputs import Output
from stream_engine.service.transport import SignalSink, TickSource

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.1
MOST_UNCONFIRMED = 20_000  # signals; past this, ticks wait at the broker
_BEHIND_NS = 500 * 10**6
_FLUSH_SECONDS = 1.5
_DISK_RETRY_SECONDS = 0.5

T = TypeVar("T")


class Pump:
    """`learn`, `send`, `confirm` and `report` are to run side by side. The source sets `work_to_do`."""

    def __init__(self, core: Core, monitor: Monitor, sink: SignalSink, outputs: Sequence[Output]) -> None:
        self.work_to_do = asyncio.Event()
        self._core, self._monitor, self._sink, self._outputs = core, monitor, sink, outputs
        self._signals_to_send = asyncio.Event()
        self._unconfirmed: asyncio.Queue[tuple[int, Any]] = asyncio.Queue(1024)
        self._bars_due_ns: int | None = None
        self._held_up = False  # by signals that are not confirmed yet

    async def learn(self, source: TickSource) -> None:
        core = self._core
        while True:
            await self.work_to_do.wait()
            self.work_to_do.clear()
            # A full source stops the socket from being read, confirmations too, so it must be served.
            self._held_up = core.outbox.backlog >= MOST_UNCONFIRMED and not source.full
            if source.waiting_since_ns and not self._held_up:
                for batch in source.take():
                    core.take(batch, time.time_ns())
                await self._commit()
                await source.acknowledge()
                if source.waiting_since_ns:
                    self.work_to_do.set()
                    await asyncio.sleep(0)
            # Ticks that came before the timer's beat go before it.
            waiting_since = source.waiting_since_ns
            if self._bars_due_ns and (not waiting_since or waiting_since > self._bars_due_ns):
                self._bars_due_ns = None
                core.close_bars(time.time_ns())
                await self._commit()

    async def send(self) -> None:
        while True:
            while outgoing := self._core.outbox.next():
                position, publications = outgoing
                await self._unconfirmed.put((position, await self._sink.publish(publications)))
            self._signals_to_send.clear()
            await self._signals_to_send.wait()

    async def confirm(self) -> None:
        while True:
            position, receipts = await self._unconfirmed.get()
            await self._sink.confirm(receipts)
            self._core.outbox.confirm(position)
            if self._held_up:
                self.work_to_do.set()

    async def report(self, source: TickSource, on_online: Callable[[], None]) -> None:
        """Goes online, and then does what is due at each beat."""
        sink, monitor, timer = self._sink, self._monitor, self._core.timer
        await sink.publish([monitor.go_online()])
        for output in self._outputs:
            await sink.publish(output.on_connect(time.time_ns()))
        on_online()
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            now = time.time_ns()
            monitor.behind = now - (source.waiting_since_ns or now) > _BEHIND_NS
            if timer.in_use:
                timer.beat(now, listening=not (monitor.behind or monitor.disk_full))
                self._bars_due_ns = now
                self.work_to_do.set()
            if not monitor.disk_full:
                await sink.publish(self._core.outbox.renewals(now))
            await sink.publish(monitor.reports())
            for output in self._outputs:
                await sink.publish(output.on_time(time.time_ns()))

    async def flush(self) -> None:
        """Sends what it can before a clean stop. `send` and `confirm` must still be running."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                self._signals_to_send.set()
                last_words = [one for output in self._outputs for one in output.on_stop(time.time_ns())]
                await self._sink.confirm(await self._sink.publish(last_words))
                while self._core.outbox.confirmed < self._core.journal.last:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    async def when_disk_allows(self, write: Callable[[], T]) -> T:
        try:
            return write()  # the usual case does not pay for tenacity
        except Unwritable as error:
            log.error("%s Ticks are no longer acknowledged, and wait at the broker.", error)

        async def write_again() -> T:
            return write()

        self._monitor.disk_full = True
        result: T = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Unwritable), wait=tenacity.wait_fixed(_DISK_RETRY_SECONDS)
        )(write_again)
        self._monitor.disk_full = False
        log.info("the journal can be written to again")
        return result

    async def _commit(self) -> None:
        entries = await self.when_disk_allows(self._core.commit)
        if not entries:
            return
        self._signals_to_send.set()
        await asyncio.sleep(0)  # the signals leave first, and the bookkeeping follows
        for entry in entries:
            self._monitor.saw(entry, time.time_ns())
            for output in self._outputs if len(entry.signals) else ():
                await self._sink.publish(output.on_signals(entry.signal_batch(), time.time_ns()))
