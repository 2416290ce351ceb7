"""A broker as the service's sink. A connection has one last will, so each further will gets its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerLost, Publication
from stream_connectors.mqtt.embedded import hosted_here
from stream_engine.service.mqtt.probes import NameTaken

_LAST_WORD_SECONDS = 0.3


class MqttSink:
    """A message goes by the connection whose will has its topic, so that it cannot overtake the will."""

    def __init__(self, main: mqtt.Connection, by_topic: Mapping[str, mqtt.Connection]) -> None:
        self.main, self._by_topic = main, by_topic
        self._hosted = hosted_here(main.broker)

    async def publish(self, publications: Iterable[Publication]) -> mqtt.Receipts:
        if self._hosted:
            self._hosted.publish(publications)
            return []
        if not self._by_topic:
            return await self.main.publish(publications)
        receipts: mqtt.Receipts = []
        for one in publications:
            receipts += await self._by_topic.get(one.topic, self.main).publish([one])
        return receipts

    async def confirm(self, receipts: mqtt.Receipts) -> None:
        await (self._hosted.confirm() if self._hosted else self.main.confirm(receipts))


@contextlib.asynccontextmanager
async def connect_with_wills(
    broker: Broker, session: str, will: Publication, further_wills: Sequence[Publication]
) -> AsyncIterator[MqttSink]:
    """However the block or the process ends, each will is published."""
    async with contextlib.AsyncExitStack() as connections:
        main = await connections.enter_async_context(_connect(broker, session, will))
        by_topic = {
            one.topic: await connections.enter_async_context(_connect(broker, None, one))
            for one in further_wills
        }
        yield MqttSink(main, by_topic)


@contextlib.asynccontextmanager
async def _connect(broker: Broker, session: str | None, will: Publication) -> AsyncIterator[mqtt.Connection]:
    async with mqtt.connect(broker, session=session, will=will) as connection:
        last_word = [will._replace(qos=0)]  # a polite disconnection voids the will
        try:
            yield connection
        except NameTaken:
            last_word = []  # the topics are the other engine's
            raise
        finally:
            with contextlib.suppress(BrokerLost, TimeoutError):
                async with asyncio.timeout(_LAST_WORD_SECONDS):
                    await connection.publish(last_word)
