"""One connection to an MQTT broker. Only this file and failures.py know the client library, mqttium.

A connection is never revived: when it is lost its methods raise `BrokerLost`, and the caller makes another.
"""

import asyncio
import contextlib
import secrets
import struct
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

import mqttium
from mqttium.api import AsyncClient, Properties, PublishMessage, PublishReceipt
from mqttium.packets import _publish
from mqttium.protocol.effects import EffectKind
from mqttium.types import _decoded_message

from stream_connectors.mqtt.broker import (
    Broker,
    BrokerLost,
    BrokerRefused,
    Message,
    Publication,
)
from stream_connectors.mqtt.failures import explain

WINDOW = 20_000  # unacknowledged messages that an MQTT 5 broker is asked to stay within
SESSION_SECONDS = 7 * 86400

Receipts = list[PublishReceipt]

_PROTOCOLS = {"3.1.1": mqttium.MQTTProtocolVersion.MQTTv311, "5": mqttium.MQTTProtocolVersion.MQTTv5}
_LARGEST_PACKET = 268_435_455  # with less, one oversized message would stall the session for good
_WILL_CHANGES: dict[int, dict[str, Any]] = {0x9A: {"retain": False}, 0x9B: {"qos": 0}}  # by reason code
_PUBACK = struct.Struct(">HH")

# RabbitMQ delivers a * in a topic as +. mqttium would hang up on that message each time it was sent again.
_publish.validate_received_publish_topic = lambda *_, **__: None  # type: ignore[attr-defined]


@contextlib.asynccontextmanager
async def connect(
    broker: Broker, *, session: str | None = None, will: Publication | None = None
) -> AsyncIterator["Connection"]:
    """Connects, and disconnects on leaving.

    With `session`, a client id, the broker keeps messages for us while we are away, and each message
    received must be acknowledged.
    """
    connection = await _open(broker, session, will)
    try:
        yield connection
    finally:
        await connection.close()


async def end_session(broker: Broker, session: str) -> None:
    """Makes the broker drop a lasting session, with all that it has queued."""
    async with connect(broker) as trial:
        await (await Connection(broker, trial.version, session, None, lasting=False).open()).close()


async def _open(broker: Broker, session: str | None, will: Publication | None) -> "Connection":
    *preferred, last = broker.versions
    for version in preferred:
        try:
            return await _open_within_limits(broker, version, session, will)
        except BrokerLost as error:
            # Older brokers meet MQTT 5 with a refusal, by hanging up, or with silence.
            if isinstance(error.__cause__, mqttium.ConnectError):
                raise
    return await _open_within_limits(broker, last, session, will)


async def _open_within_limits(
    broker: Broker, version: str, session: str | None, will: Publication | None
) -> "Connection":
    """A broker without retained messages, or without QoS 1, turns down a will that needs them."""
    try:
        return await Connection(broker, version, session, will).open()
    except BrokerLost as error:
        if will is None:
            raise
        if version == "5":
            change = _WILL_CHANGES.get(getattr(error.__cause__, "reason_code", 0))
            if change is None or will._replace(**change) == will:
                raise
            return await _open_within_limits(broker, version, session, will._replace(**change))
        if isinstance(error.__cause__, mqttium.ConnectError):
            raise
    # MQTT 3.1.1 gives no reason, so each limit is tried. First a plain will shows that the broker is up.
    await (await Connection(broker, version, None, will._replace(qos=0, retain=False)).open()).close()
    can_retain = await _takes(broker, will._replace(qos=0, retain=True))
    most_qos = int(await _takes(broker, will._replace(qos=1, retain=False)))
    will = will._replace(qos=min(will.qos, most_qos), retain=will.retain and can_retain)
    connection = await Connection(broker, version, session, will).open()
    connection.can_retain, connection.most_qos = can_retain, most_qos
    return connection


async def _takes(broker: Broker, will: Publication) -> bool:
    try:
        await (await Connection(broker, "3.1.1", None, will).open()).close()
    except BrokerLost as error:
        if isinstance(error.__cause__, mqttium.ConnectError):
            raise
        return False
    return True


class Connection:
    """What is published keeps within the broker's limits: it is unretained, or at QoS 0, where it must be."""

    def __init__(
        self,
        broker: Broker,
        version: str,
        session: str | None,
        will: Publication | None,
        lasting: bool = True,
    ) -> None:
        self.broker, self.version = broker, version
        self.resumed = False  # whether the broker still had our session
        self.can_retain, self.most_qos = True, 1
        self.session_seconds: int | None = None  # how long the broker keeps the session, if it says
        self._durable, self._let_in = lasting and session is not None, False
        self._unacknowledged: deque[int] = deque()  # packet ids
        self._runs: deque[list[Message]] = deque()
        self._run_token: object = None
        self._ended: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()
        username, password = broker.credentials()
        expires = self._durable and version == "5"
        self._client = AsyncClient(
            session or f"stream-engine-{secrets.token_hex(4)}",
            protocol=_PROTOCOLS[version],
            clean_start=not self._durable,
            connect_properties=Properties({"session_expiry_interval": SESSION_SECONDS}) if expires else None,
            keepalive=15,
            username=username,
            password=password,
            will=PublishMessage(will.topic, will.payload, will.qos, will.retain) if will else None,
            maximum_packet_size=_LARGEST_PACKET,
            max_inbound_inflight=WINDOW if expires else 65_535,
            max_iterator_messages=64 if self._durable else 1024,
            max_iterator_bytes=_LARGEST_PACKET,
            max_unacknowledged_messages=2048,
            connect_timeout=5,
        )
        self._client.on_disconnect = self._on_disconnect
        if self._durable:
            # mqttium's own manual acknowledgement hands over an earlier message in place of one with its id,
            # hangs up on a broker that overruns its window, and takes a third of a live engine's time.
            self._client._engine.inbound._on_qos1 = self._deliver_unacknowledged

    async def open(self) -> "Connection":
        broker, client = self.broker, self._client
        try:
            with self._plain_errors():
                if broker.websocket_url:
                    answer = await client.connect_ws(broker.websocket_url, ssl=broker.tls())
                else:
                    answer = await client.connect(broker.host, broker.port, ssl=broker.tls())
        except asyncio.CancelledError:
            await self.close()
            raise
        self._let_in, self.resumed = True, answer.session_present
        granted = client.negotiated
        self.can_retain, self.most_qos = granted.retain_available, min(granted.maximum_qos, 1)
        self.session_seconds = granted.session_expiry_interval
        return self

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await self._client.disconnect()

    async def subscribe(self, filters: Sequence[str], qos: int = 1) -> int:
        """Gives the lowest QoS granted. A resumed session must be reading `messages` meanwhile."""
        try:
            with self._plain_errors():
                return min((await self._client.subscribe(filters, qos=qos)).reason_codes)
        except BrokerLost as error:
            if not isinstance(error.__cause__, mqttium.SubscribeError):
                raise
            codes = error.__cause__.result.reason_codes
            refused = next(name for name, code in zip(filters, codes, strict=True) if code >= 0x80)
            raise BrokerRefused(
                f"{self.broker} refused the subscription to {refused!r}; allow it in the broker's access list"
            ) from None

    async def unsubscribe(self, filters: Sequence[str]) -> None:
        with self._plain_errors():
            await self._client.unsubscribe(filters)

    async def messages(self) -> AsyncIterator[Message]:
        """What arrives, until the connection is lost. While this is not read, nor is the socket."""
        async for delivery in self._client.messages():
            if self._durable and delivery.qos == 1:
                for message in self._runs.popleft():
                    self._unacknowledged.append(message.packet_id)
                    yield message
            else:
                packet_id = (delivery.mid or 0) if delivery.qos == 1 else 0
                yield Message(
                    delivery.topic, delivery.payload, time.time_ns(), packet_id, delivery.dup, delivery.retain
                )
        await asyncio.wait([self._ended], timeout=0.5)
        raise self._explain(self._ended.result() if self._ended.done() else None)

    @property
    def overrun(self) -> bool:
        """Whether the broker has sent more unacknowledged messages than it was asked to."""
        return self.version == "5" and len(self._unacknowledged) > WINDOW

    async def acknowledge(self, count: int) -> None:
        """Acknowledges the oldest `count` messages that have a packet id."""
        if count and self._client.is_connected:
            packets = [_PUBACK.pack(0x4002, self._unacknowledged.popleft()) for _ in range(count)]
            with self._plain_errors():
                self._client._engine._send_ack(b"".join(packets))
                self._client._finalize_loop_commands()

    async def publish(self, publications: Iterable[Publication]) -> Receipts:
        """Queues messages in order, waiting while the queue is full. `confirm` takes the receipts."""
        client, receipts = self._client, []
        with self._plain_errors():
            for topic, payload, qos, retain in publications:
                qos, retain = qos and self.most_qos, retain and self.can_retain
                try:
                    receipts.append(client.publish_nowait(topic, payload, qos=qos, retain=retain))
                except mqttium.FlowControlError:
                    receipts.append(await client.publish(topic, payload, qos=qos, retain=retain))
        return receipts

    async def confirm(self, receipts: Receipts) -> None:
        """Waits until the broker has taken each of those messages."""
        with self._plain_errors():
            for receipt in reversed(receipts):  # the last is confirmed last, so there is one wait
                await receipt.wait()

    def _deliver_unacknowledged(
        self, *, topic: str, payload: bytes, mid: int, retain: bool, dup: bool, **_: Any
    ) -> None:
        """Messages that are read together pass mqttium's queue as one, which stands for their whole run."""
        engine = self._client._engine
        if not engine._effects or engine._effects[-1].data is not self._run_token:
            self._run_token = _decoded_message(
                topic, payload, mqttium.QoS.AT_LEAST_ONCE, retain, dup, mid, None
            )
            self._runs.append([])
            engine._emit(EffectKind.MESSAGE, self._run_token)
        self._runs[-1].append(Message(topic, payload, time.time_ns(), mid, dup, retain))

    def _on_disconnect(self, cause: BaseException | None) -> None:
        if not self._ended.done():
            self._ended.set_result(cause)

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            yield
        except (mqttium.MQTTError, OSError) as error:
            if task.cancelling() <= cancellations:
                raise self._explain(error) from error
        # mqttium uses `wait_for`, which in Python 3.11 loses a cancellation that comes with the answer.
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError

    def _explain(self, error: BaseException | None) -> Exception:
        return explain(error, self.broker, self._let_in)
