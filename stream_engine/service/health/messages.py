"""What travels on the engine's topics besides signals, as types, and the JSON Schema of each message."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from stream_connectors.ticks import MAX_SYMBOL_LENGTH
from stream_engine.evaluation.card import Card
from stream_engine.records.signals import Signal
from stream_engine.service.counters import Counters
from stream_engine.service.health.monitor import Health

Amount = Annotated[float, Meta(ge=0)] | str | None
Levels = Annotated[list[list[Amount]] | None, Meta(description="[price, size] of each level, best first.")]


class Tick(Struct):
    """A trade, a quote, a book or a candle. Numbers may be strings, and features go by their own names."""

    symbol: Annotated[str, Meta(max_length=MAX_SYMBOL_LENGTH)] | None = None
    ts: Annotated[float | str | None, Meta(description="ISO 8601, or epoch s, ms, µs or ns.")] = None
    price: Amount = None
    size: Amount = None
    side: Annotated[Literal["buy", "sell"] | None, Meta(description="The taker's.")] = None
    bid: Amount = None
    ask: Amount = None
    bid_size: Amount = None
    ask_size: Amount = None
    id: int | str | None = None
    open: Annotated[
        Amount, Meta(description="With high and low, it makes a candle that closed at price.")
    ] = None
    high: Amount = None
    low: Amount = None
    close_ts: Annotated[float | str | None, Meta(description="A candle's close time.")] = None
    buy_size: Annotated[Amount, Meta(description="The part of a candle's size that takers bought.")] = None
    bids: Levels = None
    asks: Levels = None
    loss: Annotated[bool, Meta(description="Not a tick: the symbol's ticks are missing here.")] = False


class Status(Struct):
    """An engine's state. Its last word, `offline`, has only state and health."""

    state: Literal["online", "offline"]
    health: Health | None = None
    name: str = ""
    bar: str = ""
    horizon: Annotated[int | str, Meta(description="The first.")] = 0
    horizons: tuple[int | str, ...] = ()
    symbols: int = 0
    quiet_symbols: Annotated[tuple[str, ...], Meta(description="Up to 20 that have no recent tick.")] = ()
    session_seconds: Annotated[int | None, Meta(description="How long the broker waits for it.")] = None
    uptime_seconds: float = 0.0
    tick_rate: float = 0.0
    lag_seconds: Annotated[float | None, Meta(description="The latest tick's age when learned.")] = None
    silent_seconds: float | None = None
    unconfirmed: int = 0
    shards: Annotated[int | None, Meta(description="Only on a cluster, like shards_online.")] = None
    shards_online: int | None = None


class Score(Card):
    """A symbol's running scorecard, as `replay --json` gives it."""

    symbol: str


class Rejected(Struct):
    """A bad message: its topic, how its payload starts, and what is wrong with it."""

    topic: str | None
    start: str | None
    fault: str


def schemas() -> dict[str, dict[str, Any]]:
    """For each kind of topic, the schema of a whole payload."""
    counters = [(name, int, 0) for name in Counters.__annotations__]
    status = msgspec.defstruct("Status", counters, bases=(Status,), namespace={"__doc__": Status.__doc__})
    payloads = {
        "tick": Tick | list[Tick] | Annotated[float, Meta(gt=0, description="A price.")],
        "signal": Signal | list[Signal],
        "status": status,
        "score": Score,
        "rejected": Rejected,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | msgspec.json.schema(payload) for name, payload in payloads.items()}
