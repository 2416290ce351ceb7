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
from stream_engine.engine.stored.entries import Entry
from stream_engine.records.signals import STALE, WARMING_UP
from stream_engine.service.core import Core
from stream_engine.service.health.freshness import Freshness
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)

Health = Literal[
    "disk_full", "disconnected", "quiet", "ticks_lost", "behind", "lagging", "partly_quiet", "waiting",
    "warming_up", "ok",
]  # fmt: skip
OFFLINE = b'{"state":"offline","health":"disconnected"}'
MOST_QUIET_SYMBOLS = 20  # that a status names

_STATUS_SECONDS = 1.0
_SCORES_SECONDS = 3.0
_SCORE_ROUNDS = 20  # a card takes as long as fifty ticks, so they are made a few at a time
_MOST_SCORES_AT_ONCE = 25
_WARN_SECONDS = 10.0
_LOSS_SECONDS = 60.0  # for which a loss shows in the health
_LOSSES = {
    "dropped": "dropped {} QoS 0 messages that came too fast; publish at QoS 1 to lose none",
    "broker_dropped": "the broker dropped messages meant for this engine; raise its max_queued_messages",
    "feed_gaps": "ticks are missing from the feed, by its own ids or its own word; check its publisher",
    "sessions_lost": "the broker has kept no session for this engine; any ticks sent meanwhile are lost",
    "qos_0_outages": "any ticks sent while the engine was away are lost, since they come at QoS 0; "
    "publish at QoS 1 to lose none",
}


class Monitor:
    def __init__(self, settings: ServiceConfig, core: Core) -> None:
        self.connected = self.disk_full = self.behind = False
        self.session_seconds: int | None = None
        self._settings, self._core = settings, core
        self._quiet_seconds = duration_ns(settings.quiet_after) / 1e9
        self._freshness = Freshness(settings.symbols, duration_ns(settings.quiet_after), time.time_ns())
        self._started = self._rated_at = time.monotonic()
        self._last_tick_at: float | None = None
        self._lag = self._tick_rate = 0.0
        self._rated_ticks = 0
        self._warm = False
        self._unscored: set[str] = set()
        self._scoring: list[str] = []
        self._status_due = self._scores_due = self._rejections_due = self._lossy_until = 0.0
        self._losses = dict.fromkeys(_LOSSES, 0)  # as last warned of
        self._warnings_due = dict.fromkeys(_LOSSES, 0.0)
        self._said: Health = "ok"

    def go_online(self) -> Publication:
        self.connected = True
        self._unscored.update(self._core.engine.symbols)  # the broker may have lost them
        self._warn_of_losses(time.monotonic())
        return self.status_message()

    def saw(self, entry: Entry, now_ns: int) -> None:
        if len(ticks := entry.market_rows()):
            self._last_tick_at, self._lag = time.monotonic(), (now_ns - int(ticks["ts"][-1])) / 1e9
            self._freshness.hear(ticks, entry.era.symbols, now_ns)
        self._unscored.update(map(entry.era.symbols.__getitem__, set(entry.signals["slot"].tolist())))
        self._warm = self._warm or not np.isin(entry.signals["reason"], (WARMING_UP, STALE)).all()

    @property
    def health(self) -> Health:
        now, (fresh, out_of_date) = time.monotonic(), self._freshness.survey(time.time_ns())
        troubles: dict[Health, bool] = {
            "disk_full": self.disk_full,
            "disconnected": not self.connected,
            "quiet": now - (self._last_tick_at or self._started) > self._quiet_seconds,
            "ticks_lost": now < self._lossy_until,
            "behind": self.behind,
            "lagging": self._last_tick_at is not None and not fresh,
            "partly_quiet": bool(out_of_date),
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
            "horizon": core.engine.horizons[0],
            "horizons": core.engine.horizons,
            "symbols": len(core.engine.symbols),
            "quiet_symbols": self._freshness.survey(time.time_ns())[1][:MOST_QUIET_SYMBOLS],
            "session_seconds": self.session_seconds,
            "uptime_seconds": round(now - self._started, 1),
            "tick_rate": round(self._tick_rate, 1),
            "lag_seconds": None if heard is None else round(self._lag, 4),
            "silent_seconds": None if heard is None else round(now - heard, 1),
            "unconfirmed": core.outbox.backlog,
        } | dataclasses.asdict(core.counters)

    def status_message(self) -> Publication:
        # At QoS 0 it does not queue behind signals, so it stays fresh when the broker is slow.
        return Publication(self._settings.engine_topic("status"), msgspec.json.encode(self.status()), 0, True)

    def offline_message(self) -> Publication:
        return Publication(self._settings.engine_topic("status"), OFFLINE, retain=True)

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
        count = min(len(self._core.engine.symbols) // _SCORE_ROUNDS + 1, _MOST_SCORES_AT_ONCE)
        symbols, self._scoring = self._scoring[:count], self._scoring[count:]
        return reports + [self._score(symbol) for symbol in symbols if symbol in self._core.engine.slots]

    def _take_stock(self, now: float) -> None:
        counters = self._core.counters
        self._core.count_left_out()
        self._tick_rate = (counters.ticks - self._rated_ticks) / max(now - self._rated_at, 1e-3)
        self._rated_ticks, self._rated_at = counters.ticks, now
        self._freshness.forget_departed(self._core.engine.symbols, time.time_ns())
        self._warn_of_losses(now)
        if self._said != (health := self.health):
            self._said = health
            self._warn_of_the_feed(health)

    def _warn_of_losses(self, now: float) -> None:
        for name, warning in _LOSSES.items():
            more = getattr(self._core.counters, name) - self._losses[name]
            if more and now >= self._warnings_due[name]:
                log.warning(warning.format(more))
                self._losses[name] += more
                self._warnings_due[name], self._lossy_until = now + _WARN_SECONDS, now + _LOSS_SECONDS

    def _warn_of_the_feed(self, health: Health) -> None:
        topic, limit = self._settings.ticks_topic, self._settings.quiet_after
        if health == "quiet":
            mend = "check the feed, and that the broker lets this client read that topic"
            log.warning("no tick on %s for %s; %s", topic, limit, mend)
        elif health == "lagging":
            log.warning("the ticks on %s are over %s old; check the feed, its clock and --tz", topic, limit)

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

    def _score(self, symbol: str) -> Publication:
        card = {"symbol": symbol, **self._core.engine.card(symbol)}
        topic = self._settings.engine_topic(f"scores/{topic_level(symbol)}")
        return Publication(topic, msgspec.json.encode(card), 0, True)
