"""What the service needs of whatever brings it ticks and carries its signals away."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from stream_connectors.mqtt.broker import Publication

STALE_NS = 2 * 10**9


class Delivery(Protocol):
    topic: str
    payload: bytes
    arrival_ns: int
    retained: bool


class Batch(NamedTuple):
    """Messages that are not in the journal yet, in arrival order."""

    messages: Sequence[Delivery]
    # Only the source can read these. They are committed with the ticks, so that after a crash it can tell
    # which messages it has handed over before.
    marks: bytes = b""
    stale: bool = False  # the messages waited while the engine was away, or for longer than STALE_NS
    after_loss: bool = False  # messages are known to be missing before these


class TickSource(Protocol):
    @property
    def waiting_since_ns(self) -> int | None:
        """When the oldest message that has not been taken arrived. None if there is no such message."""

    @property
    def full(self) -> bool:
        """Whether it has stopped reading for lack of room."""

    def take(self) -> list[Batch]:
        """Hands over the oldest of the messages that wait."""

    async def acknowledge(self) -> None:
        """Is called once everything that was taken is on disk."""


class SignalSink(Protocol):
    async def publish(self, publications: Iterable[Publication]) -> Any:
        """Queues messages in order, and gives their receipts."""

    async def confirm(self, receipts: Any) -> None:
        """Waits until those messages are safe with the receiver."""
