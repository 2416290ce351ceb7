"""What the engine says of itself: its status, scores and rejected messages, and warnings in the log."""

import dataclasses
import logging
import time
from typing import Any, Literal

import msgspec
import numpy as np

from stream_connectors.errors import quoted
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.topics import topic_level
from stream_engine.config.engine import duration_ns
from stream_engine.records.steps import WARMING_UP
from stream_engine.service.core import Core
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.journal import Entry

log = logging.getLogger(__name__)

Health = Literal["disconnected", "disk_full", "behind", "quiet", "waiting", "warming_up", "ok"]
OFFLINE = b'{"state":"offline","health":"disconnected"}'

_STATUS_SECONDS = 1.0
_SCORES_SECONDS = 3.0
_SCORE_ROUNDS = 20  # a card takes as long as fifty ticks, so they are made a few at a time
_WARN_SECONDS = 10.0
_WARNINGS = {
    "dropped": "dropped %d QoS 0 messages that came too fast; publish at QoS 1 to lose none",
    "broker_dropped": "the broker dropped %d messages meant for this engine; raise its max_queued_messages",
}


class Monitor:
    def __init__(self, settings: ServiceConfig, core: Core) -> None:
        self.connected = self.disk_full = self.behind = False
        self._settings, self._core = settings, core
        self._quiet_seconds = duration_ns(settings.quiet_after) / 1e9
        self._started = self._rated_at = time.monotonic()
        self._duplicates_before = core.engine.duplicates
        self._last_tick_at: float | None = None
        self._lag = self._tick_rate = 0.0
        self._rated_ticks = 0
        self._warm = False
        self._unscored: set[int] = set()
        self._scoring: list[int] = []
        self._status_due = self._scores_due = self._warnings_due = self._rejections_due = 0.0
        self._warned: dict[str, int] = {}
        self._said_quiet = False

    def go_online(self) -> Publication:
        self.connected = True
        self._unscored.update(range(len(self._core.engine.symbols)))  # the broker may have lost them
        return self.status_message()

    def saw(self, entry: Entry, now_ns: int) -> None:
        if entry.from_feed:
            self._last_tick_at, self._lag = time.monotonic(), (now_ns - int(entry.ticks["ts"][-1])) / 1e9
        self._unscored.update(entry.signals["slot"].tolist())
        self._warm = self._warm or bool(np.any(entry.signals["reason"] != WARMING_UP))

    @property
    def health(self) -> Health:
        silence = time.monotonic() - (self._last_tick_at or self._started)
        troubles: dict[Health, bool] = {
            "disk_full": self.disk_full,
            "disconnected": not self.connected,
            "behind": self.behind,
            "quiet": silence > self._quiet_seconds,
            "waiting": self._last_tick_at is None,
            "warming_up": not self._warm,
        }
        return next((name for name, holds in troubles.items() if holds), "ok")

    def status(self) -> dict[str, Any]:
        """Safe to call from another thread."""
        now, core, heard = time.monotonic(), self._core, self._last_tick_at
        return {
            "state": "online" if self.connected else "offline",
            "health": self.health,
            "name": self._settings.name,
            "bar": core.engine.config.bar,
            "horizon": core.engine.config.horizon,
            "symbols": len(core.engine.symbols),
            "uptime_seconds": round(now - self._started, 1),
            "tick_rate": round(self._tick_rate, 1),
            "lag_seconds": None if heard is None else round(self._lag, 4),
            "silent_seconds": None if heard is None else round(now - heard, 1),
            "unconfirmed": core.outbox.backlog,
        } | dataclasses.asdict(core.counters)

    def status_message(self) -> Publication:
        # At QoS 0 it does not queue behind signals, so it stays fresh when the broker is slow.
        return Publication(self._settings.engine_topic("status"), msgspec.json.encode(self.status()), 0, True)

    def offline_message(self, qos: int) -> Publication:
        return Publication(self._settings.engine_topic("status"), OFFLINE, qos, True)

    def reports(self) -> list[Publication]:
        """What is due to be said. Call it several times a second."""
        now, reports = time.monotonic(), []
        if now >= self._status_due:
            self._status_due = now + _STATUS_SECONDS
            self._take_stock(now)
            reports += [self.status_message(), *self._rejections(now)]
        if now >= self._scores_due and not self._scoring:
            self._scores_due = now + _SCORES_SECONDS
            self._scoring, self._unscored = sorted(self._unscored), set()
        count = len(self._core.engine.symbols) // _SCORE_ROUNDS + 1
        slots, self._scoring = self._scoring[:count], self._scoring[count:]
        return reports + [self._score(slot) for slot in slots]

    def _take_stock(self, now: float) -> None:
        counters = self._core.counters
        counters.duplicates = self._core.engine.duplicates - self._duplicates_before
        self._tick_rate = (counters.ticks - self._rated_ticks) / max(now - self._rated_at, 1e-3)
        self._rated_ticks, self._rated_at = counters.ticks, now
        for name, warning in _WARNINGS.items():
            if now >= self._warnings_due and (more := getattr(counters, name) - self._warned.get(name, 0)):
                log.warning(warning, more)
                self._warned[name], self._warnings_due = getattr(counters, name), now + _WARN_SECONDS
        quiet, self._said_quiet = self.health == "quiet" and not self._said_quiet, self.health == "quiet"
        if quiet:
            log.warning(
                "no tick on %s for %s; check the feed, and that the broker lets this client read that topic",
                self._settings.ticks_topic,
                self._settings.quiet_after,
            )

    def _rejections(self, now: float) -> list[Publication]:
        latest, topic = self._core.intake.rejections, self._settings.engine_topic("rejected")
        if latest and now >= self._rejections_due:
            self._rejections_due = now + _WARN_SECONDS
            place = f" on {quoted(latest[-1].topic)}" if latest[-1].topic else ""
            total = self._core.counters.rejected
            log.warning("rejected a message%s: %s (%d so far)", place, latest[-1].fault, total)
        reports = [Publication(topic, msgspec.json.encode(rejection._asdict()), 0) for rejection in latest]
        latest.clear()
        return reports

    def _score(self, slot: int) -> Publication:
        engine = self._core.engine
        symbol = engine.symbols[slot]
        card = {"symbol": symbol, **engine.scorekeeper.card(slot, engine.mixer.shares)}
        topic = self._settings.engine_topic(f"scores/{topic_level(symbol)}")
        return Publication(topic, msgspec.json.encode(card), 0, True)
