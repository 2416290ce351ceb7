"""Which shard learns which symbol, and where each keeps its state.

A shard's folder is STATE/shard-I-of-N, on its own node. Beside it, on the driver's, a note of the same name
says that the folder exists, so that a node that is away is not mistaken for a fresh start.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from stream_connectors.errors import InputError
from stream_connectors.ticks import symbol_name
from stream_engine.config import Config
from stream_engine.service.hummingbot import trading_pairs
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.folder import JOURNAL

NOTE = ".placed"


class ShardConfig(ServiceConfig, frozen=True, kw_only=True):
    number: int = 1
    count: int = 1  # of all shards, those with no symbol too

    def engine_topic(self, leaf: str) -> str:
        """The engine's own status is the driver's to give."""
        own = {"status": f"shards/{self.number}", "probe": f"shards/{self.number}/probe"}
        return super().engine_topic(own.get(leaf, leaf))


def shard_of(symbol: str, config: Config, shards: int) -> int:
    """From 1. It depends on no other symbol but those of the same basket."""
    key = min(next((basket for basket in config.baskets if symbol in basket), (symbol,)))
    return 1 + int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % shards


def plan(settings: ServiceConfig, config: Config, shards: int) -> list[ShardConfig]:
    """The shards that get any symbol."""
    if not settings.symbols:
        raise InputError("each shard subscribes to its own symbols, so --ray needs --symbols A,B,...")
    members: dict[int, list[str]] = {}
    for symbol in dict.fromkeys(map(symbol_name, settings.symbols)):
        members.setdefault(shard_of(symbol, config, shards), []).append(symbol)
    topic = "ticks/{symbol}" if settings.ticks_topic == ServiceConfig().ticks_topic else settings.ticks_topic
    common: dict[str, Any] = msgspec.structs.asdict(settings) | {"ticks_topic": topic, "metrics_port": None}
    for name in ("ca_file", "cert_file", "key_file"):  # an actor has another working directory
        common[name] = common[name] and str(Path(common[name]).absolute())
    state = Path(settings.state).absolute()

    def shard(number: int, symbols: list[str]) -> ShardConfig:
        own: dict[str, Any] = {
            "symbols": tuple(symbols),
            "state": str(state / f"shard-{number}-of-{shards}"),
            "hummingbot": tuple(
                pair for pair in settings.hummingbot if trading_pairs([pair]).keys() & symbols
            ),
        }
        return ShardConfig(**common | own, number=number, count=shards)

    return [shard(*member) for member in sorted(members.items())]


def names_in(state: Path) -> list[str]:
    return [path.name for path in state.glob("*")]


def check_fits(state: Path, names: Iterable[str], shards: int | None) -> None:
    """Refuses to start afresh beside what was learned with another number of shards, or with none."""
    for name in names:
        found = re.fullmatch(rf"shard-\d+-of-(\d+)(?:{re.escape(NOTE)})?", name)
        if found and int(found[1]) != shards:
            raise InputError(
                f"{state} holds what was learned with --ray and --shards {found[1]}, and each symbol's "
                "learning stays with its shard; give those options, or start afresh with another --state"
            )
        if name == JOURNAL and shards:
            raise InputError(
                f"{state} holds what one engine has learned, which shards cannot share; "
                "leave out --ray, or start afresh with another --state"
            )
