"""Where the live engine's ticks come from and its signals go. None of this changes a signal."""

from typing import Annotated

from msgspec import Meta

from stream_connectors.errors import InputError
from stream_connectors.mqtt.broker import DEFAULT_URL, Broker
from stream_connectors.mqtt.topics import check_filter, check_topic, topic_level
from stream_engine.config.engine import duration_ns
from stream_engine.config.section import Section
from stream_engine.service.hummingbot import trading_pairs

DEFAULT_STATE = ".stream-engine"


class ServiceConfig(Section, frozen=True, kw_only=True):
    broker: str = DEFAULT_URL
    mqtt_version: str | int = "auto"
    username: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    name: Annotated[str, Meta(min_length=1, max_length=200)] = "default"
    state: str = DEFAULT_STATE
    journal_mb: Annotated[float, Meta(ge=1, le=1e9)] = 1024.0

    ticks_topic: str = "ticks/#"
    symbols: tuple[str, ...] = ()
    tz: str = "UTC"

    signals_topic: str = "signals/{symbol}"
    publish: str = "each"
    max_age: str | None = None
    hummingbot: tuple[str, ...] = ()
    hummingbot_topic: str = "hbot/predictions"

    quiet_after: str = "60s"
    metrics_port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    metrics_host: str = "127.0.0.1"

    def __post_init__(self) -> None:
        for name in ("max_age", "quiet_after"):
            if (duration := getattr(self, name)) is not None:
                try:
                    duration_ns(duration)
                except InputError as error:
                    raise InputError(f"setting {name!r}: {error}") from None
        if self.publish not in ("each", "changes", "batch"):
            raise InputError(f"setting 'publish' is {self.publish!r}; it can be each, changes or batch")
        if "{" in self.ticks_topic.replace("{symbol}", ""):
            raise InputError(f"topic {self.ticks_topic!r}: only {{symbol}} can be filled in")
        if "{" in self.signal_topic("", ""):
            raise InputError(
                f"topic {self.signals_topic!r}: only {{symbol}} and {{horizon}} can be filled in"
            )
        for topic_filter in self.subscriptions:
            check_filter(topic_filter, "the ticks topic")
        if self.ticks_topic.startswith(("$share/", "$queue/")):
            raise InputError(
                "a shared subscription would split a symbol's ticks between engines; "
                "give each engine its own --symbols instead"
            )
        check_topic(self.signals_topic, "the signals topic")
        if self.signals_topic.startswith("{symbol}"):  # a symbol could then name one of the broker's $ topics
            raise InputError("the signals topic cannot start with {symbol}; write it like signals/{symbol}")
        check_topic(self.hummingbot_topic, "the Hummingbot topic")
        for symbol in trading_pairs(self.hummingbot):
            if self.symbols and symbol not in self.symbols:
                raise InputError(
                    f"{symbol!r} is named for Hummingbot, but is not learned; add it to --symbols"
                )

    def endpoint(self) -> Broker:
        return Broker(
            self.broker, str(self.mqtt_version), self.username, self.ca_file, self.cert_file, self.key_file
        )

    @property
    def subscriptions(self) -> list[str]:
        levels = [topic_level(symbol) for symbol in self.symbols] or ["+"]
        return sorted({self.ticks_topic.replace("{symbol}", level) for level in levels})

    def signal_topic(self, symbol: str, horizon: int | str) -> str:
        return self.signals_topic.replace("{horizon}", str(horizon)).replace("{symbol}", topic_level(symbol))

    def engine_topic(self, leaf: str) -> str:
        return f"engines/{topic_level(self.name)}/{leaf}"
