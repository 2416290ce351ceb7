"""Calls for Hummingbot's ai_livestream controller, which acts on the last message however old it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from stream_connectors.errors import InputError, quoted
from stream_connectors.mqtt.broker import Publication
from stream_connectors.validation import symbol_name
from stream_engine.config.engine import duration_ns
from stream_engine.records.iso_times import iso_time
from stream_engine.records.signals import SignalBatch

DEFAULT_MAX_AGE = "5s"
NEUTRAL = (0.0, 1.0, 0.0)

_REPEAT_NS = 10**9


def trading_pairs(entries: Iterable[str]) -> dict[str, str]:
    """Each symbol's pair as Hummingbot spells it in topics, from entries like BTCUSDT=BTC-USDT."""
    pairs: dict[str, str] = {}
    for entry in entries:
        symbol, _, pair = (part.strip() for part in entry.rpartition("="))
        if not re.fullmatch(r"[\w.:]+(-[\w.:]+)+", pair):
            raise InputError(
                f"hummingbot {quoted(entry)}: name our symbol and Hummingbot's pair, like BTCUSDT=BTC-USDT"
            )
        symbol, level = symbol_name(symbol or pair), pair.replace("-", "_").lower()
        if symbol in pairs or level in pairs.values():
            raise InputError(f"hummingbot {quoted(entry)}: a symbol or pair can be named only once")
        pairs[symbol] = level
    return pairs


@dataclass
class _Stance:
    topic: str
    direction: int = 0
    probabilities: tuple[float, float, float] = NEUTRAL
    expires_ns: int = 0
    sent_ns: int = 0


class Hummingbot:
    """An `Output`. It sends at QoS 0, unretained, so that no queue of ours or the broker's saves up a call.

    What stands is repeated every second, in case a message was lost or Hummingbot has just started.
    """

    def __init__(self, entries: Iterable[str], prefix: str, max_age: str | None) -> None:
        pairs = trading_pairs(entries)
        self._stances = {symbol: _Stance(f"{prefix}/{pair}/ML_SIGNALS") for symbol, pair in pairs.items()}
        self._max_age_ns = duration_ns(max_age or DEFAULT_MAX_AGE)

    def last_wills(self, now_ns: int) -> list[Publication]:
        """What the broker is to say for each pair if the engine dies."""
        return [_neutral(_Stance(stance.topic), now_ns) for stance in self._stances.values()]

    def on_connect(self, now_ns: int) -> list[Publication]:
        return [_neutral(stance, now_ns) for stance in self._stances.values()]

    def on_signals(self, signals: SignalBatch, now_ns: int) -> list[Publication]:
        """It follows the first horizon."""
        messages, rows = [], signals.rows[signals.rows["horizon"] == 0]
        on_clock = isinstance(signals.horizons[0], str)  # for steps, `expires` is only an estimate
        for slot, index in {slot: index for index, slot in enumerate(rows["slot"].tolist())}.items():
            if stance := self._stances.get(signals.symbols[slot]):
                ts, expires, p_up, direction = rows[["ts", "expires", "p_up", "direction"]][index].item()
                lasts = min(self._max_age_ns, expires - ts) if on_clock else self._max_age_ns
                if (
                    not -self._max_age_ns < now_ns - ts < lasts
                ):  # with a time in the future, the age is unknown
                    direction = 0
                changed, stance.direction = direction != stance.direction, direction
                stance.probabilities = _probabilities(direction, p_up)
                stance.expires_ns = min(ts, now_ns) + lasts
                if changed:
                    messages.append(_message(stance, now_ns))
        return messages

    def on_time(self, now_ns: int) -> list[Publication]:
        messages = []
        for stance in self._stances.values():
            if stance.direction and now_ns >= stance.expires_ns:
                messages.append(_neutral(stance, now_ns))
            elif abs(now_ns - stance.sent_ns) >= _REPEAT_NS:
                messages.append(_message(stance, now_ns))
        return messages

    def on_stop(self, now_ns: int) -> list[Publication]:
        """Nothing will repeat these, so each goes twice: at once, and then with a receipt."""
        messages = self.on_connect(now_ns)
        return messages + [message._replace(qos=1) for message in messages]


def _probabilities(direction: int, p_up: float) -> tuple[float, float, float]:
    """The side not called gets 0: Hummingbot tests `short` first, so a low threshold could flip a call."""
    return {0: NEUTRAL, 1: (0.0, 1 - p_up, p_up), -1: (1 - p_up, p_up, 0.0)}[direction]


def _neutral(stance: _Stance, now_ns: int) -> Publication:
    stance.direction, stance.probabilities = 0, NEUTRAL
    return _message(stance, now_ns)


def _message(stance: _Stance, now_ns: int) -> Publication:
    stance.sent_ns = now_ns
    payload = {"probabilities": stance.probabilities, "timestamp": iso_time(now_ns // 1000 * 1000)}
    return Publication(stance.topic, msgspec.json.encode(payload), qos=0)
