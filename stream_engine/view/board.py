"""The latest that has been heard of each engine and symbol."""

import asyncio
import contextlib
import re
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import msgspec

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerLost, Message
from stream_connectors.mqtt.topics import check_filter, filter_pattern, topic_level
from stream_engine.records.signals import Signal
from stream_engine.service.health.messages import Status

PRICES_KEPT = 240
MOST_TRACKS = 100_000

_decode_signals = msgspec.json.Decoder(Signal | list[Signal]).decode
_RETRY_SECONDS = 1.0


class ShownScore(msgspec.Struct):
    """The part of a published card that is shown."""

    symbol: str
    calls: int
    skill: float | None
    hit_rate: float | None
    horizon: int | str | None = None
    by_horizon: dict[str, dict[str, Any]] | None = None


@dataclass
class Track:
    prices: deque[float] = field(default_factory=lambda: deque(maxlen=PRICES_KEPT))
    signal: Signal | None = None
    score: ShownScore | None = None
    heard_at: float = 0.0  # of the signal
    scored_at: float = 0.0


class Board:
    def __init__(self, broker: Broker, name: str | None = None, signals_topic: str = "signals/{symbol}"):
        """With no `name`, every engine on the broker is heard."""
        self.broker = broker
        self.trouble: str | None = "connecting"
        self.listening = asyncio.Event()
        self.engines: dict[str, Status] = {}
        self.tracks: dict[tuple[str, str], Track] = {}  # by symbol and horizon
        self._named = name is not None
        engine = "+" if name is None else topic_level(name)
        levels = ["+" if "{" in level else level for level in signals_topic.split("/")]
        signals = re.sub(r"(/\+)+$", "/#", "/".join(levels))  # RabbitMQ splits a symbol at each dot
        check_filter(signals, "the signals topic")
        self._filters = [signals, f"engines/{engine}/status", f"engines/{engine}/scores/#"]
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
                score = msgspec.json.decode(payload, type=ShownScore)
                for horizon, card in (score.by_horizon or {str(score.horizon): {}}).items():
                    track = self._track(score.symbol, horizon)
                    track.score = (
                        msgspec.convert({"symbol": score.symbol, **card}, ShownScore) if card else score
                    )
                    track.scored_at = time.monotonic()
            elif self._is_signal(topic):
                signals = _decode_signals(payload)
                for signal in signals if isinstance(signals, list) else [signals]:
                    track = self._track(signal.symbol, str(signal.horizon))
                    track.prices.append(signal.price)
                    track.signal, track.heard_at = signal, time.monotonic()

    def ranked(self) -> list[tuple[str, Track]]:
        """Symbols that have had calls, the most skilful first; then the rest by name.

        Where a symbol has several horizons, each has a row, and its name says which.
        """
        by_symbol: dict[str, dict[str, Track]] = {}
        for (symbol, horizon), track in self.tracks.items():
            if track.score or not self._named:  # signals do not name their engine, but scores do
                by_symbol.setdefault(symbol, {})[horizon] = track

        def rank(symbol: str) -> tuple[bool, float, str]:
            scores = (track.score for track in by_symbol[symbol].values())
            skills = [score.skill or 0 for score in scores if score and score.calls]
            return not skills, -max(skills, default=0), symbol

        return [
            (f"{symbol} {horizon}" if len(by_symbol[symbol]) > 1 else symbol, track)
            for symbol in sorted(by_symbol, key=rank)
            for horizon, track in by_symbol[symbol].items()
        ]

    def _track(self, symbol: str, horizon: str) -> Track:
        track = self.tracks.get((symbol, horizon)) or Track()
        if len(self.tracks) < MOST_TRACKS:
            self.tracks[symbol, horizon] = track
        return track
