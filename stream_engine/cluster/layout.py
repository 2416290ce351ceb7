"""Which shard learns which symbol, and where each keeps its state.

A shard's folder is STATE/shard-I-of-N, on its own node. Beside it, on the driver's, a note of the same name
says that the folder exists, so that a node that is away is not mistaken for a fresh start.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stream_connectors.errors import InputError
from stream_connectors.files.outputs import replacing
from stream_connectors.validation import symbol_name
from stream_engine.config import Config
from stream_engine.service.hummingbot import trading_pairs
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.states import stored_settings

NOTE = ".placed"


class ShardConfig(ServiceConfig, frozen=True, kw_only=True):
    number: int = 1
    count: int = 1  # of all shards, those with no symbol too

    def engine_topic(self, leaf: str) -> str:
        """The engine's own status is the driver's to give."""
        own = {"status": f"shards/{self.number}", "probe": f"shards/{self.number}/probe"}
        return super().engine_topic(own.get(leaf, leaf))


class Place(NamedTuple):
    """One shard of `count`; or, with no count, an engine that is not sharded."""

    number: int = 0
    count: int | None = None  # type: ignore[assignment]

    def folder(self, state: Path) -> Path:
        return state / f"shard-{self.number}-of-{self.count}" if self.count else state

    def note(self, state: Path) -> Path:
        return state / f"shard-{self.number}-of-{self.count}{NOTE}"

    def own(self, symbols: Iterable[str], config: Config) -> list[str]:
        names = dict.fromkeys(map(symbol_name, symbols))
        return [symbol for symbol in names if place_of(symbol, config, self.count) == self]

    def settings(self, given: ServiceConfig, symbols: Sequence[str]) -> ServiceConfig:
        """Those of the service that runs here for these symbols."""
        if not self.count:
            return given
        values: dict[str, Any] = msgspec.structs.asdict(given) | {
            "symbols": tuple(symbols),
            "state": str(self.folder(Path(given.state).absolute())),
            "hummingbot": tuple(pair for pair in given.hummingbot if trading_pairs([pair]).keys() & symbols),
            "metrics_port": None,
        }
        if given.ticks_topic == ServiceConfig().ticks_topic:
            values["ticks_topic"] = "ticks/{symbol}"
        return ShardConfig(**values, number=self.number, count=self.count)


def place_of(symbol: str, config: Config, shards: int | None) -> Place:
    """It depends on no other symbol but those of the same basket."""
    if not shards:
        return Place()
    key = min(next((basket for basket in config.baskets if symbol in basket), (symbol,)))
    return Place(1 + int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % shards, shards)


def places(symbols: Iterable[str], config: Config, shards: int | None) -> list[Place]:
    """Those that get any symbol."""
    return sorted({place_of(symbol_name(name), config, shards) for name in symbols}) if shards else [Place()]


def for_any_node(settings: ServiceConfig) -> ServiceConfig:
    """With whole paths, since a worker has another working directory."""
    paths = {name: getattr(settings, name) for name in ("state", "ca_file", "cert_file", "key_file")}
    return msgspec.structs.replace(
        settings, **{name: str(Path(at).absolute()) for name, at in paths.items() if at}
    )


def plan(settings: ServiceConfig, config: Config, shards: int) -> list[ShardConfig]:
    """The shards that get any symbol."""
    if not settings.symbols:
        raise InputError("each shard subscribes to its own symbols, so --ray needs --symbols A,B,...")
    if Path(settings.state).is_file():
        raise InputError(
            f"shards cannot start from the file {settings.state}; run once without --ray, and then give "
            f"--state {settings.state}.live"
        )
    common, symbols = for_any_node(settings), settings.symbols
    shard_settings = (
        one.settings(common, one.own(symbols, config)) for one in places(symbols, config, shards)
    )
    return [one for one in shard_settings if isinstance(one, ShardConfig)]


def folders_in(state: Path) -> list[Place]:
    """On this machine."""
    return [*_matching(state, ""), *[Place()] * any(state.glob("checkpoint-*.state"))]


def note_placed(shard: ShardConfig, config: Config, host: str) -> None:
    note = Path(shard.state + NOTE)
    try:
        note.parent.mkdir(parents=True, exist_ok=True)
        with replacing(note) as file:
            file.write(msgspec.json.encode({"host": host, "symbols": shard.symbols, "settings": config}))
    except OSError as error:
        raise InputError(f"cannot write in {note.parent}: {error.strerror}; choose another --state") from None


def noted_in(state: Path) -> list[Place]:
    return _matching(state, NOTE)


def settings_in(state: Path) -> dict[str, Any]:
    """Those that the engine or its shards last ran with."""
    notes = [msgspec.json.decode(place.note(state).read_bytes()) for place in noted_in(state)]
    folders = [place.folder(state) for place in folders_in(state)]
    return (
        dict(notes[0]["settings"])
        if notes and "settings" in notes[0]
        else stored_settings([*folders, state][0])
    )


def has_strays(state: Path, config: Config, shards: int) -> bool:
    """Whether a change of baskets gives any symbol another shard than the one that it last ran on."""
    return any(
        place_of(symbol, config, shards) != place
        for place in noted_in(state)
        if place.count == shards
        for symbol in msgspec.json.decode(place.note(state).read_bytes())["symbols"]
    )


def _matching(state: Path, suffix: str) -> list[Place]:
    names = (re.fullmatch(rf"shard-(\d+)-of-(\d+){re.escape(suffix)}", path.name) for path in state.glob("*"))
    return sorted(Place(int(name[1]), int(name[2])) for name in names if name)
