"""Messages that an engine sends to itself through the broker, behind any ticks that wait there.

A probe that comes back shows how long the ticks after it can have waited. Its packet id shows whether the
broker has dropped anything before it, even if no further tick comes.
"""

import secrets

import msgspec

from stream_connectors.errors import InputError, quoted
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.topics import spellings
from stream_engine.service.settings import ServiceConfig

PROBE_SECONDS = 0.5


class NameTaken(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"another engine named {quoted(name)} is running on this broker, and their signals would clash; "
            "stop it, or give this one its own --name, and its own --symbols or --signals-topic"
        )


class _Probe(msgspec.Struct):
    started_ns: int  # when its engine did
    connection: str
    sent_ns: int


class Probes:
    """Those of one connection."""

    def __init__(self, settings: ServiceConfig, started_ns: int) -> None:
        self.topic = settings.engine_topic("probe")
        self.topics = spellings(self.topic)
        self.latest_ns: int | None = None  # when the latest probe that has come back was sent
        self._name, self._started_ns, self._connection = settings.name, started_ns, secrets.token_hex(4)

    def make(self, now_ns: int) -> Publication:
        probe = _Probe(self._started_ns, self._connection, now_ns)
        return Publication(self.topic, msgspec.json.encode(probe))

    def hear(self, payload: bytes) -> None:
        """Of two engines with one name that started too close together to notice, the later one gives way."""
        try:
            probe = msgspec.json.decode(payload, type=_Probe)
        except (ValueError, RecursionError):
            return
        if probe.connection == self._connection:
            self.latest_ns = probe.sent_ns
        elif self.latest_ns and probe.started_ns < self._started_ns < probe.sent_ns:
            raise NameTaken(self._name)
