"""Keeps each shard running beside its state, and speaks for the engine as a whole. No tick passes here."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from stream_connectors.errors import InputError
from stream_connectors.mqtt.reconnecting import Reconnector
from stream_engine.cluster import layout
from stream_engine.cluster.layout import ShardConfig
from stream_engine.cluster.shard import Shard
from stream_engine.cluster.status import announce, combined
from stream_engine.config import Config
from stream_engine.service.health.metrics import serve_metrics
from stream_engine.service.mqtt.claim import claim_name
from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)

Node = dict[str, Any]

_BEAT_SECONDS = 0.5
_ANSWER_SECONDS = 5.0
_SURVEY_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 10.0
_EXIT_SECONDS = 3.5


class Driver:
    """Has `run` and `stop`, like the service that it stands for."""

    def __init__(
        self,
        settings: ServiceConfig,
        config: Config,
        fields: Mapping[str, Any] | None,
        shards: list[ShardConfig],
    ) -> None:
        self._settings, self._config, self._fields, self._shards = settings, config, fields, shards
        self._state = Path(settings.state).absolute()
        self._actors: dict[int, Any] = {}
        self._nodes: dict[int, str] = {}
        self._statuses: dict[int, dict[str, Any] | None] = {shard.number: None for shard in self._shards}
        self._been_online: set[int] = set()
        self._started, self._stopping = time.monotonic(), asyncio.Event()
        self.ready = asyncio.Event()  # set once every shard has subscribed

    def stop(self) -> None:
        self._stopping.set()

    def status(self) -> dict[str, Any]:
        return combined(list(self._statuses.values())) | {
            "name": self._settings.name,
            "bar": self._config.bar,
            "horizon": self._config.horizons[0],
            "horizons": self._config.horizons,
            "uptime_seconds": round(time.monotonic() - self._started, 1),
        }

    async def run(self) -> None:
        settings = self._settings
        with contextlib.ExitStack() as serving:
            if settings.metrics_port:
                serving.enter_context(
                    serve_metrics(settings.metrics_host, settings.metrics_port, self.status)
                )
            await self._claim_name()
            keepers = [asyncio.create_task(self._keep_running(shard)) for shard in self._shards]
            announcing = announce(settings, self._shards[0].ticks_topic, self.status, self._stopping)
            others = [asyncio.create_task(job) for job in (announcing, self._stopping.wait())]
            done, _ = await asyncio.wait(keepers + others, return_when=asyncio.FIRST_COMPLETED)
            self._stopping.set()
            for actor in self._actors.values():
                actor.stop.remote()
            await asyncio.wait(keepers + others, timeout=_EXIT_SECONDS)
            for task in keepers + others:
                task.cancel()
            await asyncio.gather(*keepers, *others, return_exceptions=True)
        for task in done:
            task.result()

    async def _claim_name(self) -> None:
        started_ns = time.time_ns()
        reconnector = Reconnector(self._settings.endpoint(), self._stopping)
        await reconnector.keep_running(lambda: claim_name(self._settings, started_ns))

    async def _keep_running(self, shard: ShardConfig) -> None:
        pause, complaint = 0.0, ""
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                await self._run_actor(shard, await self._home(shard))
                continue
            except _NodeAway as error:
                trouble = str(error)
            except ray.exceptions.RayTaskError as error:
                # A first start that fails needs a person. A later one may only have met the old actor's lock.
                if shard.number not in self._been_online:
                    raise (error.cause if isinstance(error.cause, InputError) else error) from None
                trouble = f"it failed: {error.cause!r}; starting it again"
            except (ray.exceptions.RayError, TimeoutError) as error:
                trouble = f"its worker is gone ({type(error).__name__}); starting it again from its state"
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause, complaint = 0.0, ""
            if trouble != complaint and not self._stopping.is_set():
                log.warning("shard %d: %s", shard.number, complaint := trouble)
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.25, _LONGEST_PAUSE_SECONDS)

    async def _home(self, shard: ShardConfig) -> Node:
        """The least busy node that has the shard's state; for a new shard, of all that have cores."""
        nodes = [node for node in ray.nodes() if node["Alive"]]
        survey, place = ray.remote(layout.folders_in), layout.Place(shard.number, shard.count)
        asking = (survey.options(**_on(node)).remote(self._state) for node in nodes)
        listings = await asyncio.wait_for(asyncio.gather(*asking), _SURVEY_SECONDS)
        name = Path(shard.state).name
        homes = [node for node, places in zip(nodes, listings, strict=True) if place in places]
        if not homes and place.note(self._state).exists():
            raise _NodeAway(
                f"no node has {shard.state}; waiting for its node to join. If that state is lost for good, "
                f"delete {name}{layout.NOTE} beside it, and the shard's symbols start afresh"
            )

        def load(node: Node) -> float:
            others = (held for number, held in self._nodes.items() if number != shard.number)
            return float(sum(held == node["NodeID"] for held in others) + 1) / max(_cores(node), 1e-9)

        home: Node = min(homes or nodes, key=load)
        self._nodes[shard.number] = home["NodeID"]
        return home

    async def _run_actor(self, shard: ShardConfig, node: Node) -> None:
        if self._stopping.is_set():
            return
        actor = ray.remote(Shard).options(max_concurrency=2, **_on(node)).remote()
        self._actors[shard.number] = actor
        running = asyncio.ensure_future(actor.run.remote(shard, self._config, self._fields))
        try:
            while not running.done():
                before, status = self._statuses[shard.number], None
                with contextlib.suppress(TimeoutError, ray.exceptions.RayError):
                    status = await asyncio.wait_for(actor.status.remote(), _ANSWER_SECONDS)
                self._statuses[shard.number] = status
                if status and not before:
                    self._note_placed(shard, node, status["pid"])
                if status and status["state"] == "online":
                    self._been_online.add(shard.number)
                if len(self._been_online) == len(self._shards):
                    self.ready.set()
                await asyncio.wait([running], timeout=_BEAT_SECONDS)
            running.result()
        finally:
            self._statuses[shard.number] = None
            ray.kill(self._actors.pop(shard.number))

    def _note_placed(self, shard: ShardConfig, node: Node, pid: int) -> None:
        host, count = node["NodeManagerHostname"], len(shard.symbols)
        log.info("shard %d: %d of the symbols, in process %d on %s", shard.number, count, pid, host)
        layout.note_placed(shard, self._config, host)


class _NodeAway(Exception):
    """A shard's state exists, but on no node that is in the cluster now."""


def nodes() -> list[Callable[..., Any]]:
    """For each live node, those with cores first, a way to call a function there."""

    def call(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return ray.get(ray.remote(function).options(max_retries=0, **_on(node)).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    alive = sorted((node for node in ray.nodes() if node["Alive"]), key=_cores, reverse=True)
    return [functools.partial(call, node) for node in alive]


def _cores(node: Node) -> float:
    return float(node["Resources"].get("CPU", 0))


def _on(node: Node) -> dict[str, Any]:
    """No core is reserved: a shard that waited for one would leave its symbols unheard."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)}
