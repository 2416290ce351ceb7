"""One connection of the engine's lasting MQTT session, from subscribing to saying goodbye."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence

from stream_connectors.mqtt.broker import BrokerLost
from stream_engine.engine.stored.journal import Unwritable
from stream_engine.service.core import Core
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.mqtt.probes import PROBE_SECONDS, Probes
from stream_engine.service.mqtt.receiver import Receiver
from stream_engine.service.mqtt.sink import MqttSink
from stream_engine.service.mqtt.source import MqttSource
from stream_engine.service.outputs import Output
from stream_engine.service.pump import Pump
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        sink: MqttSink,
        probes: Probes | None,
        settings: ServiceConfig,
        core: Core,
        monitor: Monitor,
        outputs: Sequence[Output],
    ) -> None:
        self._connection, self._settings, self._core, self._monitor = sink.main, settings, core, monitor
        self._probes = probes
        self._pump = Pump(core, monitor, sink, outputs)

    async def run(self, on_online: Callable[[], None], stopping: asyncio.Event) -> None:
        """Works until it is told to stop, or raises what ended the connection."""
        pump, receiver = self._pump, await self._resume()
        source = MqttSource(self._connection, receiver, self._core.counters, pump.work_to_do)

        async def report() -> None:
            await self._subscribe()
            await self._probe()  # whatever is published once the engine is online comes after this one
            learning.append(group.create_task(self._keep_probing(receiver)))
            learning.append(group.create_task(source.acknowledge_when_idle()))
            await pump.report(source, on_online)

        try:
            async with asyncio.TaskGroup() as group:
                # A backlog may come before the answer to our subscription, so reading starts first.
                learning = [group.create_task(job) for job in (pump.learn(source), report())]
                others = [group.create_task(job) for job in (source.fill(), pump.send(), pump.confirm())]
                await stopping.wait()
                for task in learning:
                    task.cancel()
                await pump.flush()
                for task in others:
                    task.cancel()
        except ExceptionGroup as failures:
            raise min(failures.exceptions, key=lambda error: isinstance(error, BrokerLost)) from None
        finally:
            self._monitor.connected = False
            self._note_qos(receiver)

    async def _resume(self) -> Receiver:
        core, journal, resumed = self._core, self._core.journal, self._connection.resumed
        await self._pump.when_disk_allows(core.reconnect)
        if not resumed:
            await self._pump.when_disk_allows(journal.forget_marks)
            core.counters.sessions_lost += "subscriptions" in journal.notes
        if journal.notes.get("qos_0"):
            core.counters.qos_0_outages += 1
            await self._pump.when_disk_allows(lambda: journal.note(qos_0=False))
        self._monitor.session_seconds = self._connection.session_seconds
        return Receiver(journal.marks(), core.counters, self._probes, resumed, time.time_ns())

    async def _subscribe(self) -> None:
        journal, connection = self._core.journal, self._connection
        wanted = self._settings.subscriptions + ([self._probes.topic] if self._probes else [])
        unwanted = [name for name in journal.notes.get("subscriptions", []) if name not in wanted]
        if unwanted and connection.resumed:
            await connection.unsubscribe(unwanted)
        if await connection.subscribe(wanted) < 1:
            log.warning("the broker grants only QoS 0, so ticks sent while the engine is away are lost")
        await self._pump.when_disk_allows(lambda: journal.note(subscriptions=wanted))

    async def _probe(self) -> None:
        if self._probes:
            receipts = await self._connection.publish([self._probes.make(time.time_ns())])
            await self._connection.confirm(receipts)

    async def _keep_probing(self, receiver: Receiver) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            self._note_qos(receiver)
            if not self._monitor.disk_full:  # they would take the ticks' room at the broker
                await self._probe()

    def _note_qos(self, receiver: Receiver) -> None:
        """The next connection is to know that the broker has not kept this feed's ticks for it."""
        if receiver.saw_qos_0:
            with contextlib.suppress(Unwritable):
                self._core.journal.note(qos_0=True)
