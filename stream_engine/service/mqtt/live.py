"""The live engine: keeps a connection to the broker, and the state folder in order."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import BrokerLost
from stream_connectors.mqtt.reconnecting import Reconnector
from stream_engine.config import Config
from stream_engine.engine.stored.journal import Unwritable
from stream_engine.service.core import Core
from stream_engine.service.health.monitor import Monitor
from stream_engine.service.hummingbot import Hummingbot
from stream_engine.service.mqtt.claim import claim_name
from stream_engine.service.mqtt.probes import Probes
from stream_engine.service.mqtt.session import Session
from stream_engine.service.mqtt.sink import connect_with_wills
from stream_engine.service.outputs import Output
from stream_engine.service.pump import BEAT_SECONDS
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)

_QUIET_SECONDS = 3.0
_DISCONNECT_SECONDS = 2.5
_EXIT_SECONDS = 3.5
_NO_CHECKPOINT = "%s; the journal still holds everything, and grows until a checkpoint is written"


class Service:
    """Making one opens the state folder and compiles the kernels. Then `await run()`, once."""

    def __init__(
        self,
        settings: ServiceConfig,
        config: Config,
        fields: Mapping[str, Any] | None = None,
        outputs: Sequence[Output] = (),
    ) -> None:
        self.settings, self._outputs = settings, list(outputs)
        self._hummingbot: Hummingbot | None = None
        if settings.hummingbot:
            self._hummingbot = Hummingbot(settings.hummingbot, settings.hummingbot_topic, settings.max_age)
            self._outputs.append(self._hummingbot)
        self._started_ns = time.time_ns()
        self._hears_itself = False
        self._probes: Probes | None = None
        self._broker = settings.endpoint()
        self.core = Core(settings, config, fields)
        self.engine, self._session = self.core.engine, self.core.folder.session(settings.name)
        self.monitor = Monitor(settings, self.core)
        self.ready = asyncio.Event()  # set once the engine has first subscribed
        self._stopping = asyncio.Event()
        self._writer: threading.Thread | None = None
        self._reconnector = Reconnector(self._broker, self._stopping)

    @property
    def caught_up(self) -> bool:
        """Whether it has learned all that waited at the broker when it connected."""
        if self._probes:
            return self._probes.latest_ns is not None
        status = self.monitor.status()
        return self.ready.is_set() and (status["silent_seconds"] or status["uptime_seconds"]) > _QUIET_SECONDS

    def stop(self) -> None:
        """Makes `run` end within five seconds. Call it on the event loop."""
        self._stopping.set()

    async def run(self) -> None:
        """Raises `InputError` for what only a person can mend, such as refused credentials."""
        with contextlib.closing(self.core.folder), self._metrics():
            jobs = self._reconnector.keep_running(self._connect), self._tidy_folder()
            tasks = [asyncio.create_task(job) for job in jobs]
            stopped = asyncio.create_task(self._stopping.wait())
            try:
                await asyncio.wait([*tasks, stopped], return_when=asyncio.FIRST_COMPLETED)
                deadline = time.monotonic() + _EXIT_SECONDS
                if self.monitor.connected:
                    await asyncio.wait(
                        tasks, timeout=_DISCONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
            finally:
                for task in (*tasks, stopped):
                    task.cancel()
                outcomes = await asyncio.gather(*tasks, return_exceptions=True)
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
            await self._save(deadline)

    async def _connect(self) -> None:
        if not self._hears_itself:
            self._hears_itself = await claim_name(self.settings, self._started_ns)
            if not self._hears_itself and not self.ready.is_set():
                log.warning(
                    "the broker does not let the engine read %s; until it does, a second engine of this name "
                    "goes unnoticed, and a loss shows only at the next tick",
                    self.settings.engine_topic("#"),
                )
        self._probes = Probes(self.settings, self._started_ns) if self._hears_itself else None
        offline = self.monitor.offline_message()
        wills = self._hummingbot.last_wills(time.time_ns()) if self._hummingbot else []
        async with connect_with_wills(self._broker, self._session, offline, wills) as sink:
            self._reconnector.let_in()
            session = Session(sink, self._probes, self.settings, self.core, self.monitor, self._outputs)
            try:
                await session.run(lambda: self._on_ready(sink.main), self._stopping)
            except BrokerLost:
                self.core.counters.disconnects += 1
                raise

    def _on_ready(self, connection: mqtt.Connection) -> None:
        settings, version = self.settings, connection.version
        if not self.ready.is_set():
            _warn_of_limits(connection)
        log.info(
            "online at %s (MQTT %s): ticks from %s, signals to %s, state in %s",
            *(self._broker, version, settings.ticks_topic, settings.signals_topic, settings.state),
        )
        self.ready.set()

    async def _tidy_folder(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            with contextlib.suppress(Unwritable):  # the next commit will say so
                self.core.tidy()
            if self.core.folder.checkpoint_due and not self._writing:
                self._start_checkpoint()

    async def _save(self, deadline: float) -> None:
        """A last checkpoint only makes the next start quicker, so it is not waited for past the deadline."""
        with contextlib.suppress(Unwritable):
            self.core.tidy()
        await self._until_written(deadline)
        if self.core.folder.has_news and time.monotonic() < deadline:
            self._start_checkpoint()
            await self._until_written(deadline)

    @property
    def _writing(self) -> bool:
        return self._writer is not None and self._writer.is_alive()

    async def _until_written(self, deadline: float) -> None:
        if self._writer:
            await asyncio.to_thread(self._writer.join, deadline - time.monotonic())

    def _start_checkpoint(self) -> None:
        try:
            write = self.core.begin_checkpoint()
        except Unwritable as error:
            log.error(_NO_CHECKPOINT, error)
            return
        if write:
            self._writer = threading.Thread(target=_try_to, args=[write], name="checkpoint", daemon=True)
            self._writer.start()

    def _metrics(self) -> contextlib.AbstractContextManager[None]:
        if self.settings.metrics_port is None:
            return contextlib.nullcontext()
        from stream_engine.service.health.metrics import serve_metrics

        return serve_metrics(self.settings.metrics_host, self.settings.metrics_port, self.monitor.status)


def _warn_of_limits(connection: mqtt.Connection) -> None:
    if not connection.can_retain:
        log.warning("the broker retains no messages, so a new subscriber waits for the status and scores")
    if not connection.most_qos:
        log.warning("the broker takes only QoS 0, so a signal is lost if the connection breaks as it is sent")
    if connection.session_seconds is not None and connection.session_seconds < mqtt.SESSION_SECONDS:
        log.warning(
            "the broker keeps the engine's session for only %d seconds; a longer outage loses its ticks",
            connection.session_seconds,
        )


def _try_to(write: Callable[[], None]) -> None:
    try:
        write()
    except Unwritable as error:
        log.error(_NO_CHECKPOINT, error)
