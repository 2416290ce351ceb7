"""Sessions, their subscriptions and the retained messages: who gets what. There is no I/O here."""

import logging
import re
from collections import deque
from typing import Protocol

from stream_connectors.mqtt.embedded.packets import DUP, Published, publish_packet
from stream_connectors.mqtt.topics import filter_pattern

log = logging.getLogger(__name__)

BACKLOG_BYTES = 128 * 2**20  # the most that may wait for one client
WINDOW = 20_000  # messages that a client may have yet to acknowledge

_BYTES_BESIDE_PAYLOAD = 200  # of memory, for each message that waits
_ROUTES_REMEMBERED = 10_000


class Client(Protocol):
    def send(self, packet: bytes) -> None: ...

    def hang_up(self) -> None: ...


class ClientSession:
    """A client's subscriptions, and the QoS 1 messages that it has not acknowledged."""

    def __init__(self, client_id: bytes, clean: bool) -> None:
        self.client_id, self.clean = client_id, clean
        self.client: Client | None = None
        self.subscriptions: dict[str, tuple[re.Pattern[str], int]] = {}
        self.unreleased: set[bytes] = set()  # the ids of QoS 2 messages from it, which must not count twice
        self._in_flight: dict[bytes, Published] = {}
        self._queue: deque[Published] = deque()
        self._last_id, self._room, self._has_dropped = 0, BACKLOG_BYTES, False

    def attach(self, client: Client) -> None:
        self.client = client
        for packet_id, message in self._in_flight.items():
            client.send(publish_packet(message, packet_id, DUP))
        self._send_queued()

    def granted_qos(self, topic: str) -> int | None:
        """The highest among the subscriptions that match. A wildcard at the start matches no $ topic."""
        return max(
            (
                qos
                for topic_filter, (pattern, qos) in self.subscriptions.items()
                if pattern.fullmatch(topic) and not (topic[0] == "$" and topic_filter[0] in "+#")
            ),
            default=None,
        )

    def deliver(self, message: Published, granted_qos: int) -> None:
        if not (message.qos and granted_qos):
            if self.client:
                self.client.send(publish_packet(message))
        elif self._room > 0:
            self._room -= len(message.payload) + _BYTES_BESIDE_PAYLOAD
            self._queue.append(message)
            self._send_queued()
        elif self.clean and self.client:
            self.client.hang_up()  # so that the client knows that it has missed messages
        elif not self._has_dropped:
            self._has_dropped = True
            log.warning("the broker is dropping messages for %.60r, which is too far behind", self.client_id)

    def acknowledge(self, packet_id: bytes) -> None:
        if message := self._in_flight.pop(packet_id, None):
            self._room += len(message.payload) + _BYTES_BESIDE_PAYLOAD
            self._send_queued()

    def _send_queued(self) -> None:
        while self._queue and self.client and len(self._in_flight) < WINDOW:
            self._last_id = self._last_id % 65_535 + 1
            if (packet_id := self._last_id.to_bytes(2)) not in self._in_flight:
                self._in_flight[packet_id] = message = self._queue.popleft()
                self.client.send(publish_packet(message, packet_id))


class Router:
    def __init__(self) -> None:
        self._sessions: dict[bytes, ClientSession] = {}
        self._retained: dict[bytes, Published] = {}
        self._routes: dict[bytes, list[tuple[ClientSession, int]]] = {}

    def open_session(self, client_id: bytes, clean: bool) -> tuple[ClientSession, bool]:
        """The client's session, and whether it was there already. Whoever holds it is turned out."""
        if (held := self._sessions.get(client_id)) and held.client:
            held.client.hang_up()
        if not clean and client_id in self._sessions:
            return self._sessions[client_id], True
        self._sessions[client_id], self._routes = ClientSession(client_id, clean), {}
        return self._sessions[client_id], False

    def leave(self, session: ClientSession) -> None:
        session.client = None
        if session.clean:
            del self._sessions[session.client_id]
            self._routes = {}

    def subscribe(self, session: ClientSession, topic_filter: str, qos: int) -> None:
        pattern = filter_pattern(topic_filter)
        session.subscriptions[topic_filter], self._routes = (pattern, qos), {}
        for message in list(self._retained.values()):
            if pattern.fullmatch(topic := message.topic.decode()) and session.granted_qos(topic) is not None:
                session.deliver(message, qos)

    def unsubscribe(self, session: ClientSession, topic_filter: str) -> None:
        session.subscriptions.pop(topic_filter, None)
        self._routes = {}

    def publish(self, message: Published) -> None:
        """Raises ValueError for a topic that cannot be published to."""
        route = self._routes.get(message.topic)
        if route is None:
            route = self._route(message.topic)
        if message.retain:
            if message.payload:
                self._retained[message.topic] = message
            else:
                self._retained.pop(message.topic, None)
            message = message._replace(retain=False)  # the flag tells a new subscriber that it is old
        for session, qos in route:
            session.deliver(message, qos)

    def _route(self, topic: bytes) -> list[tuple[ClientSession, int]]:
        if not re.fullmatch(r"[^+#\0]+", name := topic.decode()):
            raise ValueError("a topic is empty, or holds a wildcard")
        if len(self._routes) >= _ROUTES_REMEMBERED:
            self._routes = {}
        granted = [(session, session.granted_qos(name)) for session in self._sessions.values()]
        route = self._routes[topic] = [(session, qos) for session, qos in granted if qos is not None]
        return route
