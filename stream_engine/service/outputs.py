"""The way to publish more than the signals themselves."""

from collections.abc import Iterable
from typing import Protocol

from stream_connectors.mqtt.broker import Publication
from stream_engine.records.signals import SignalBatch


class Output(Protocol):
    """Each method gives messages to publish now. They are not journalled: a lost connection loses them.

    The methods are called on the service's event loop, only while it is connected, and must be quick.
    """

    def on_connect(self, now_ns: int) -> Iterable[Publication]:
        """Each new connection. Whatever was given before may not have arrived."""

    def on_signals(self, signals: SignalBatch, now_ns: int) -> Iterable[Publication]:
        """Every new signal, once it is committed, whatever `publish` and `max_age` say. Never a repeat."""

    def on_time(self, now_ns: int) -> Iterable[Publication]:
        """About ten times a second."""

    def on_stop(self, now_ns: int) -> Iterable[Publication]:
        """A clean shutdown."""
