"""Moves what has been learned to the shards that the symbols now belong to, before any of them starts.

The new shards subscribe first. Then each old one works off its queue at the broker and hands its symbols
over. Ticks that reach both are dropped as repeats. If this is interrupted, it is safely done again.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stream_connectors.errors import InputError, quoted
from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import BrokerLost
from stream_engine.cluster import layout
from stream_engine.cluster.event_loop import run_on_plain_loop
from stream_engine.config import Config
from stream_engine.engine.changes import check_fits
from stream_engine.engine.core import Engine
from stream_engine.engine.stored.entries import Change
from stream_engine.engine.stored.journal import JOURNAL, Journal
from stream_engine.engine.stored.packing import pack, unpack
from stream_engine.engine.stored.recovery import changed, stored_snapshot
from stream_engine.service.mqtt.live import Service
from stream_engine.service.settings import ServiceConfig
from stream_engine.service.store.folder import StateFolder

log = logging.getLogger(__name__)

Node = Callable[..., Any]  # calls a function with arguments, on a machine that may hold folders
Fields = Mapping[str, Any] | None


class _Stored(NamedTuple):
    packed: bytes
    put_away: bool


def here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Resharder:
    """A count of shards that is None stands for one engine without Ray."""

    def __init__(
        self, settings: ServiceConfig, config: Config, fields: Fields, nodes: Sequence[Node] = (here,)
    ) -> None:
        self._settings = layout.for_any_node(settings)
        self._config, self._fields, self._nodes = config, fields, nodes
        self._state = Path(self._settings.state)
        self._unfinished = self._state / "resharding.json"

    def steps_to(self, shards: int | None) -> list[int | None]:
        """The layouts to go through. There are none if the state is laid out for `shards` already."""
        if self._unfinished.exists():
            return [msgspec.json.decode(self._unfinished.read_bytes()), shards]
        if shards and layout.has_strays(self._state, self._config, shards):
            return [shards + 1, shards]  # no folder both gives and takes symbols in one step
        places = [*self._homes(), *layout.noted_in(self._state)]
        return [shards] if any(place.count != shards for place in places) else []

    def move_to(self, shards: int | None) -> None:
        settings, config, state, homes = self._settings, self._config, self._state, self._homes()
        old = {place: node for place, node in homes.items() if place.count != shards}
        self._check(old, shards)
        log.info("moving what has been learned to %s", f"{shards} shards" if shards else "one engine")
        state.mkdir(parents=True, exist_ok=True)
        self._unfinished.write_bytes(msgspec.json.encode(shards))

        def node_of(place: layout.Place) -> Node:
            return homes.get(place) or self._nodes[place.number % len(self._nodes)]

        for place in layout.places(settings.symbols, config, shards):
            node_of(place)(_subscribe, place.settings(settings, place.own(settings.symbols, config)), config)
        for place, node in old.items():
            parcels: dict[layout.Place, dict[str, _Stored]] = {}
            for symbol, stored in node(_hand_over, place, settings, self._fields).items():
                parcels.setdefault(layout.place_of(symbol, config, shards), {})[symbol] = stored
            for target, parcel in parcels.items():
                node_of(target)(_take_in, target.folder(state), config, parcel)
            place.note(state).unlink(missing_ok=True)
            log.info("the old record is in %s, which you may delete", node(_retire, place, settings))
        self._unfinished.unlink()

    def _homes(self) -> dict[layout.Place, Node]:
        return {place: node for node in self._nodes[::-1] for place in node(layout.folders_in, self._state)}

    def _check(self, old: Mapping[layout.Place, Node], shards: int | None) -> None:
        for place in layout.noted_in(self._state):
            if place.count != shards and place not in old:
                raise InputError(
                    f"{place.folder(self._state)} is on no node here, so its symbols cannot be moved; "
                    f"bring it back, or if it is lost for good, delete {place.note(self._state)}"
                )
        for place, node in old.items():
            node(_check, place.folder(self._state), self._config)


def _check(folder: Path, config: Config) -> None:
    """Refuses, before anything is moved, if an engine is running there or the settings do not fit."""
    stored = stored_snapshot(folder, Engine).config
    check_fits(stored, config)
    StateFolder(folder, stored).close()


def _subscribe(settings: ServiceConfig, config: Config) -> None:
    async def subscribe(session: str) -> None:
        async with mqtt.connect(settings.endpoint(), session=session) as connection:
            reading = asyncio.create_task(_discard(connection))  # nothing is acknowledged, so none is lost
            try:
                await connection.subscribe(settings.subscriptions)
            finally:
                reading.cancel()

    with contextlib.closing(StateFolder(settings.state, config)) as folder:
        try:
            run_on_plain_loop(subscribe(folder.session(settings.name)))
        except BrokerLost as error:
            raise InputError(f"changing --shards needs the broker: {error}; check --broker") from None
        folder.journal.note(subscriptions=settings.subscriptions)


async def _discard(connection: mqtt.Connection) -> None:
    async for _ in connection.messages():
        pass


def _hand_over(place: layout.Place, given: ServiceConfig, fields: Fields) -> dict[str, _Stored]:
    """Lets the old shard learn and publish what waits for it, and gives the state of all its symbols."""
    path = place.folder(Path(given.state).absolute())
    config = stored_snapshot(path, Engine).config
    with contextlib.closing(StateFolder(path, config)) as folder:
        known = [*folder.engine.symbols, *folder.journal.shelved_symbols()]
        has_session = "session" in folder.journal.notes
    symbols = [*dict.fromkeys([*known, *place.own(given.symbols, config)])]
    if has_session and symbols:
        quiet = msgspec.structs.replace(given, hummingbot=(), metrics_port=None)
        run_on_plain_loop(_catch_up(Service(place.settings(quiet, symbols), config, fields)))
    with contextlib.closing(StateFolder(path, config)) as folder:
        engine, journal = folder.engine, folder.journal
        shelved = {name: _Stored(journal.shelved(name) or b"", True) for name in journal.shelved_symbols()}
        return shelved | {name: _Stored(pack(engine.snapshot([name])), False) for name in engine.symbols}


async def _catch_up(service: Service) -> None:
    running = asyncio.create_task(service.run())
    while not (running.done() or (service.caught_up and not service.core.outbox.backlog)):
        await asyncio.wait([running], timeout=0.05)
    service.stop()
    await running


def _take_in(path: Path, config: Config, parcel: dict[str, _Stored]) -> None:
    with contextlib.closing(StateFolder(path, config)) as folder:
        engine = folder.engine
        for symbol, (packed, put_away) in parcel.items():
            if symbol in engine.slots and not _is_later(packed, engine, symbol):
                log.warning("%s keeps the state that its shard has, which reaches further", quoted(symbol))
                continue
            if symbol in engine.slots:
                engine.forget([symbol])
            if put_away or not engine.admits(symbol):
                folder.shelf.uncommitted[symbol] = packed
            else:
                changed(engine, Change(brought_back={symbol: packed}))
        folder.start_from_here()


def _is_later(packed: bytes, engine: Engine, symbol: str) -> bool:
    """A symbol is in both places after an interrupted move, or a replay into the shards' parent folder."""
    return bool(
        Engine.restore(unpack(packed)).latest_times()[0] >= engine.latest_times()[engine.slots[symbol]]
    )


def _retire(place: layout.Place, settings: ServiceConfig) -> Path:
    """Ends the old session, which would go on gathering ticks, and sets the folder aside."""
    state = Path(settings.state).absolute()
    folder = place.folder(state)
    with contextlib.closing(Journal(folder / JOURNAL, read_only=True)) as journal:
        session = journal.notes.get("session")
    if session:
        with contextlib.suppress(BrokerLost):  # it then expires by itself
            run_on_plain_loop(mqtt.end_session(settings.endpoint(), session))
    target = state / "retired" / time.strftime(f"%Y%m%dT%H%M%S-{folder.name if place.count else 'engine'}")
    target.parent.mkdir(exist_ok=True)
    if place.count:
        return folder.rename(target)
    target.mkdir()
    for path in [*folder.glob("checkpoint-*"), *folder.glob(f"{JOURNAL}*")]:
        path.rename(target / path.name)
    return target
