"""The broker's end of one client's connection."""

import asyncio
import contextlib
import secrets
import socket
from typing import Any

from stream_connectors.errors import InputError
from stream_connectors.mqtt.embedded import packets
from stream_connectors.mqtt.embedded.packets import Published, packet
from stream_connectors.mqtt.embedded.routing import BACKLOG_BYTES, ClientSession, Router
from stream_connectors.mqtt.topics import check_filter

_WRONG_VERSION, _BAD_CLIENT_ID, _REFUSED = 1, 2, 0x80
_CONNECT_SECONDS = 10.0


class ClientConnection(asyncio.Protocol):
    def __init__(self, router: Router, transports: set[asyncio.Transport]) -> None:
        self._router, self._transports = router, transports
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._unsent: list[bytes] = []
        self._session: ClientSession | None = None
        self._will: Published | None = None
        self._heard_at, self._patience = self._loop.time(), _CONNECT_SECONDS

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._transports.add(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._check_silence()

    def data_received(self, data: bytes) -> None:
        self._heard_at = self._loop.time()
        self._received += data
        try:
            for first, body in packets.split(self._received):
                if not self._transport.is_closing():
                    self._handle(first, body)
        except (ValueError, IndexError):  # MQTT's only answer to a malformed packet
            self.hang_up()

    def connection_lost(self, _: Exception | None) -> None:
        self._transports.discard(self._transport)
        self._silence_timer.cancel()
        self._leave()

    def send(self, packet: bytes) -> None:
        """Packets gather until the event loop's next turn, so that a burst takes one system call."""
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(packet)

    def hang_up(self) -> None:
        self._transport.abort()
        self._leave()

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if self._transport.get_write_buffer_size() > BACKLOG_BYTES:
            self.hang_up()
        elif not self._transport.is_closing():
            self._transport.write(b"".join(unsent))

    def _close(self) -> None:
        self._flush()
        self._transport.close()
        self._leave()

    def _leave(self) -> None:
        session, will, self._session, self._will = self._session, self._will, None, None
        if session:
            self._router.leave(session)
        if will:
            with contextlib.suppress(ValueError):
                self._router.publish(will)

    def _check_silence(self) -> None:
        left = self._heard_at + self._patience - self._loop.time()
        self._silence_timer = self._loop.call_later(left, self._check_silence if left > 0 else self.hang_up)

    def _handle(self, first: int, body: bytes) -> None:
        kind, session = first >> 4, self._session
        if session is None:
            if kind != packets.CONNECT:
                raise ValueError("the first packet is not CONNECT")
            self._connect(packets.read_connect(body))
        elif kind == packets.PUBLISH:
            self._publish(session, *packets.read_publish(first, body))
        elif kind == packets.PUBACK:
            session.acknowledge(body)
        elif kind == packets.PUBREL:
            session.unreleased.discard(body)
            self.send(packet(packets.PUBCOMP, body))
        elif kind == packets.SUBSCRIBE:
            self._subscribe(session, body[:2], packets.read_filters(body, with_qos=True))
        elif kind == packets.UNSUBSCRIBE:
            for topic_filter, _ in packets.read_filters(body, with_qos=False):
                self._router.unsubscribe(session, topic_filter)
            self.send(packet(packets.UNSUBACK, body[:2]))
        elif kind == packets.PINGREQ:
            self.send(packet(packets.PINGRESP))
        elif kind == packets.DISCONNECT:
            self._will = None
            self._close()
        else:
            raise ValueError("a packet that no client may send")

    def _connect(self, request: packets.Connect | None) -> None:
        if request is None or not (request.client_id or request.clean):
            self.send(packet(packets.CONNACK, bytes([0, _BAD_CLIENT_ID if request else _WRONG_VERSION])))
            self._close()
            return
        client_id = request.client_id or secrets.token_bytes(16)
        self._session, resumed = self._router.open_session(client_id, request.clean)
        self._will, self._patience = request.will, 1.5 * request.keep_alive_seconds
        self._silence_timer.cancel()
        if self._patience:
            self._check_silence()
        self.send(packet(packets.CONNACK, bytes([resumed, 0])))
        self._session.attach(self)

    def _publish(self, session: ClientSession, message: Published, packet_id: bytes) -> None:
        if message.qos < 2 or packet_id not in session.unreleased:
            self._router.publish(message)
        if message.qos == 1:
            self.send(packet(packets.PUBACK, packet_id))
        elif message.qos == 2:
            session.unreleased.add(packet_id)
            self.send(packet(packets.PUBREC, packet_id))

    def _subscribe(self, session: ClientSession, packet_id: bytes, filters: list[tuple[str, int]]) -> None:
        granted = [min(qos, 1) if _is_filter(topic_filter) else _REFUSED for topic_filter, qos in filters]
        self.send(packet(packets.SUBACK, packet_id + bytes(granted)))
        for (topic_filter, _), qos in zip(filters, granted, strict=True):
            if qos != _REFUSED:
                self._router.subscribe(session, topic_filter, qos)


def _is_filter(text: str) -> bool:
    try:
        check_filter(text, "a subscription")
    except InputError:
        return False
    return True
