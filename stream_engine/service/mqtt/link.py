"""The work of one connection: ticks in, commit, acknowledge, signals out."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from stream_connectors.mqtt.broker import BrokerLost
from stream_connectors.mqtt.client import WINDOW, Connection, Receipts
from stream_engine.service.core import Core
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.mqtt.inbox import Inbox
from stream_engine.service.mqtt.outputs import Output
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.journal import Unwritable
from stream_engine.service.store.stored import from_stored

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.1
MOST_UNCONFIRMED = 20_000  # signals; past this, ticks wait at the broker
_BEHIND_NS = 500 * 10**6
_FAREWELL_SECONDS = 1.5

T = TypeVar("T")


class Link:
    def __init__(
        self,
        connection: Connection,
        settings: ServiceConfig,
        core: Core,
        monitor: Monitor,
        outputs: Sequence[Output],
    ) -> None:
        self._connection, self._settings, self._core = connection, settings, core
        self._monitor, self._outputs = monitor, outputs
        self._work_to_do, self._signals_to_send = asyncio.Event(), asyncio.Event()
        self._inbox = Inbox(core.counters, self._work_to_do)
        self._unconfirmed: asyncio.Queue[tuple[int, Receipts]] = asyncio.Queue(1024)
        self._bars_due_ns: int | None = None
        self._overrun = False

    async def run(self, on_ready: Callable[[], None], stopping: asyncio.Event) -> None:
        """Works until it is told to stop, or raises what ended the connection."""
        had_session = "subscriptions" in self._core.journal.notes
        await self._when_disk_allows(lambda: self._core.begin_session(self._connection.resumed))
        if had_session and not self._connection.resumed:
            self._core.counters.sessions_lost += 1
            log.warning("the broker has kept no session for this engine; any ticks sent meanwhile are lost")
        try:
            async with asyncio.TaskGroup() as group:
                # A backlog may come before the answer to our subscription, so reading starts first.
                learning = [group.create_task(job) for job in (self._learn(), self._report(on_ready))]
                jobs = self._inbox.fill(self._connection.messages()), self._send(), self._confirm()
                others = [group.create_task(job) for job in jobs]
                await stopping.wait()
                for task in learning:
                    task.cancel()
                await self._take_leave()
                for task in others:
                    task.cancel()
        except ExceptionGroup as failures:
            raise min(failures.exceptions, key=lambda error: isinstance(error, BrokerLost)) from None
        finally:
            self._monitor.connected = False

    async def _learn(self) -> None:
        core, inbox = self._core, self._inbox
        while True:
            await self._work_to_do.wait()
            self._work_to_do.clear()
            # A full inbox stops the socket from being read, confirmations too, so it must be served.
            if inbox.messages and (core.outbox.backlog < MOST_UNCONFIRMED or inbox.full):
                self._notice_overrun()
                messages = inbox.take()
                core.take(messages, time.time_ns())
                await self._commit(sum(message.packet_id > 0 for message in messages))
                if inbox.messages:
                    self._work_to_do.set()
                    await asyncio.sleep(0)
            # Ticks that came before the timer's beat go before it.
            if self._bars_due_ns and (not inbox.messages or inbox.messages[0].arrival_ns > self._bars_due_ns):
                self._bars_due_ns = None
                core.close_bars(time.time_ns())
                await self._commit(0)

    async def _commit(self, acknowledgements: int) -> None:
        entry = await self._when_disk_allows(self._core.commit)
        await self._connection.acknowledge(acknowledgements)
        if entry is None:
            return
        self._signals_to_send.set()
        await asyncio.sleep(0)  # signals leave before the books are kept
        self._monitor.saw(entry, time.time_ns())
        if self._outputs and len(entry.signals):
            engine = self._core.engine
            signals = from_stored(entry.signals, engine.symbols, engine.config.horizon)
            for output in self._outputs:
                await self._connection.publish(output.on_signals(signals, time.time_ns()))

    async def _send(self) -> None:
        while True:
            while outgoing := self._core.outbox.next():
                position, publications = outgoing
                await self._unconfirmed.put((position, await self._connection.publish(publications)))
            self._signals_to_send.clear()
            await self._signals_to_send.wait()

    async def _confirm(self) -> None:
        while True:
            position, receipts = await self._unconfirmed.get()
            await self._connection.confirm(receipts)
            self._core.outbox.confirm(position)
            if self._inbox.messages:
                self._work_to_do.set()

    async def _report(self, on_ready: Callable[[], None]) -> None:
        connection, monitor = self._connection, self._monitor
        await self._subscribe()
        await connection.publish([monitor.go_online()])
        for output in self._outputs:
            await connection.publish(output.on_connect(time.time_ns()))
        on_ready()
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            now, waiting = time.time_ns(), self._inbox.messages
            monitor.behind = bool(waiting) and now - waiting[0].arrival_ns > _BEHIND_NS
            if self._core.timer.in_use:
                self._core.timer.beat(now, listening=not (monitor.behind or monitor.disk_full))
                self._bars_due_ns = now
                self._work_to_do.set()
            await connection.publish(monitor.reports())
            for output in self._outputs:
                await connection.publish(output.on_time(time.time_ns()))

    async def _subscribe(self) -> None:
        journal, wanted = self._core.journal, self._settings.subscriptions
        stale = [name for name in journal.notes.get("subscriptions", []) if name not in wanted]
        if stale and self._connection.resumed:
            await self._connection.unsubscribe(stale)
        if await self._connection.subscribe(wanted) < 1:
            log.warning("the broker grants only QoS 0, so ticks sent while the engine is away are lost")
        await self._when_disk_allows(lambda: journal.note(subscriptions=wanted))

    async def _take_leave(self) -> None:
        connection, receipts = self._connection, []
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                self._signals_to_send.set()
                for output in self._outputs:
                    receipts += await connection.publish(output.on_stop(time.time_ns()))
                await connection.confirm(receipts)
                while self._core.outbox.confirmed < self._core.journal.last:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    async def _when_disk_allows(self, write: Callable[[], T]) -> T:
        while True:
            try:
                result = write()
            except Unwritable as error:
                if not self._monitor.disk_full:
                    log.error("%s Ticks are no longer acknowledged, and wait at the broker.", error)
                self._monitor.disk_full = True
                await asyncio.sleep(0.5)
                continue
            if self._monitor.disk_full:
                log.info("the journal can be written to again")
            self._monitor.disk_full = False
            return result

    def _notice_overrun(self) -> None:
        if not self._overrun and self._connection.overrun:
            self._overrun = True
            self._core.counters.broker_overruns += 1
            log.warning(
                "the broker breaks flow control: it has sent over %d unacknowledged messages, as "
                "Mosquitto 2.0.11 does; no tick is lost by that, but signals are delayed",
                WINDOW,
            )
