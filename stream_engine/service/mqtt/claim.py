"""Before an engine opens its session, makes sure that no other engine on the broker has its name."""

import asyncio
import contextlib
import time

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import BrokerLost, BrokerRefused
from stream_engine.service.health.monitor import OFFLINE
from stream_engine.service.mqtt.probes import NameTaken, Probes
from stream_engine.service.settings import ServiceConfig

LISTEN_SECONDS = 1.5  # a running engine gives its status every second


async def claim_name(settings: ServiceConfig, started_ns: int) -> bool:
    """Raises `NameTaken`, or says whether the broker lets the engine read its own topics.

    It uses a connection of its own, without a will, since some brokers hang up on a forbidden subscription.
    """
    probes = Probes(settings, started_ns)
    async with mqtt.connect(settings.endpoint()) as connection:
        with contextlib.suppress(TimeoutError, BrokerLost, BrokerRefused):
            async with asyncio.timeout(5 * LISTEN_SECONDS):
                await connection.subscribe([settings.engine_topic("status"), probes.topic], qos=0)
                await connection.publish([probes.make(time.time_ns())._replace(qos=0)])
            async with asyncio.timeout(LISTEN_SECONDS):
                await _listen(connection, probes, settings.name)
    return probes.latest_ns is not None


async def _listen(connection: mqtt.Connection, probes: Probes, name: str) -> None:
    """Returns as soon as it is plain that the name is free."""
    may_be_taken = not connection.can_retain
    async for message in connection.messages():
        if message.topic in probes.topics:
            probes.hear(message.payload)
        elif message.payload and message.payload != OFFLINE:
            if not message.retained:
                raise NameTaken(name)
            may_be_taken = True  # or else that engine has died, and the broker has yet to notice
        if probes.latest_ns and not may_be_taken:
            return
