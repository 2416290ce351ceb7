"""One connection of the engine's lasting MQTT session, from subscribing to saying goodbye."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from stream_connectors.mqtt.broker import BrokerLost
from stream_connectors.mqtt.client import Connection
from stream_engine.service.core import Core
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.mqtt.receiver import Receiver
from stream_engine.service.mqtt.source import MqttSource
from stream_engine.service.outputs import Output
from stream_engine.service.pump import Pump
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)


class Session:
    def __init__(
        self,
        connection: Connection,
        settings: ServiceConfig,
        core: Core,
        monitor: Monitor,
        outputs: Sequence[Output],
    ) -> None:
        self._connection, self._settings, self._core, self._monitor = connection, settings, core, monitor
        self._pump = Pump(core, monitor, connection, outputs)

    async def run(self, on_online: Callable[[], None], stopping: asyncio.Event) -> None:
        """Works until it is told to stop, or raises what ended the connection."""
        pump, source = self._pump, await self._resume()

        async def report() -> None:
            await self._subscribe()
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

    async def _resume(self) -> MqttSource:
        core, connection, pump = self._core, self._connection, self._pump
        await pump.when_disk_allows(core.reconnect)
        if not connection.resumed:
            await pump.when_disk_allows(core.journal.forget_marks)
            if "subscriptions" in core.journal.notes:
                core.counters.sessions_lost += 1
                log.warning("the broker has kept no session for this engine; ticks sent meanwhile are lost")
        receiver = Receiver(core.journal.marks(core.outbox.confirmed), core.counters)
        return MqttSource(connection, receiver, core.counters, pump.work_to_do)

    async def _subscribe(self) -> None:
        journal, wanted = self._core.journal, self._settings.subscriptions
        unwanted = [name for name in journal.notes.get("subscriptions", []) if name not in wanted]
        if unwanted and self._connection.resumed:
            await self._connection.unsubscribe(unwanted)
        if await self._connection.subscribe(wanted) < 1:
            log.warning("the broker grants only QoS 0, so ticks sent while the engine is away are lost")
        await self._pump.when_disk_allows(lambda: journal.note(subscriptions=wanted))
