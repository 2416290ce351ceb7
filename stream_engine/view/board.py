"""The latest that has been heard of each engine and symbol."""

import asyncio
import contextlib
import time
from collections import deque
from dataclasses import dataclass, field
from urllib.parse import unquote

import msgspec

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerLost, Message
from stream_connectors.mqtt.topics import check_filter, filter_pattern, topic_level
from stream_engine.records.signals import Signal
from stream_engine.service.health.messages import Score, Status

PRICES_KEPT = 240
MOST_SYMBOLS = 100_000

_decode_signals = msgspec.json.Decoder(Signal | list[Signal]).decode
_RETRY_SECONDS = 1.0


@dataclass
class Track:
    prices: deque[float] = field(default_factory=lambda: deque(maxlen=PRICES_KEPT))
    signal: Signal | None = None
    score: Score | None = None
    heard_at: float = 0.0  # of the signal


class Board:
    def __init__(self, broker: Broker, name: str | None = None, signals_topic: str = "signals/{symbol}"):
        """With no `name`, every engine on the broker is heard."""
        self.broker = broker
        self.trouble: str | None = "connecting"
        self.listening = asyncio.Event()
        self.engines: dict[str, Status] = {}
        self.tracks: dict[str, Track] = {}
        self._named = name is not None
        engine = "+" if name is None else topic_level(name)
        signals = "/".join("+" if "{symbol}" in level else level for level in signals_topic.split("/"))
        check_filter(signals, "the signals topic")
        self._filters = [signals, f"engines/{engine}/status", f"engines/{engine}/scores/+"]
        self._is_signal, self._is_status, self._is_score = (
            filter_pattern(topic_filter).fullmatch for topic_filter in self._filters
        )

    async def listen(self) -> None:
        """Runs until it is cancelled. Raises `BrokerLost` only if the first connection fails."""
        while True:
            try:
                async with mqtt.connect(self.broker) as connection:
                    await connection.subscribe(self._filters, qos=0)  # a viewer must not hold a broker up
                    self.trouble = None
                    self.listening.set()
                    async for message in connection.messages():
                        self.hear(message)
            except BrokerLost as error:
                if not self.listening.is_set():
                    raise
                self.trouble = f"no connection: {error}; trying again"
                await asyncio.sleep(_RETRY_SECONDS)

    def hear(self, message: Message) -> None:
        topic, payload = message.topic, message.payload
        with contextlib.suppress(ValueError, RecursionError):  # others may publish on these topics too
            if self._is_status(topic):
                self.engines[unquote(topic.split("/")[1])] = msgspec.json.decode(payload, type=Status)
            elif self._is_score(topic):
                score = msgspec.json.decode(payload, type=Score)
                self._track(score.symbol).score = score
            elif self._is_signal(topic):
                signals = _decode_signals(payload)
                for signal in signals if isinstance(signals, list) else [signals]:
                    track = self._track(signal.symbol)
                    track.prices.append(signal.price)
                    track.signal, track.heard_at = signal, time.monotonic()

    def ranked(self) -> list[tuple[str, Track]]:
        """Symbols that have had calls, the most skilful first; then the rest by name."""

        def rank(item: tuple[str, Track]) -> tuple[bool, float, str]:
            symbol, score = item[0], item[1].score
            return (False, -(score.skill or 0), symbol) if score and score.calls else (True, 0, symbol)

        # Signals do not name their engine, so one engine's symbols are known by its scores.
        return sorted((item for item in self.tracks.items() if item[1].score or not self._named), key=rank)

    def _track(self, symbol: str) -> Track:
        track = self.tracks.get(symbol) or Track()
        if len(self.tracks) < MOST_SYMBOLS:
            self.tracks[symbol] = track
        return track
