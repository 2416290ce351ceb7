"""`run`: the live engine."""

import contextlib
import functools
import logging
import os
import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_connectors.errors import InputError
from stream_engine.cli.bridge import Candles, Depth
from stream_engine.cli.broker_options import AccessOptions, BrokerUrl
from stream_engine.cli.engine_options import EngineOptions
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.options import Ray, comma_list

if TYPE_CHECKING:
    from stream_engine.cli.bridged import Bridged
    from stream_engine.cluster.driver import Driver
    from stream_engine.cluster.resharding import Resharder
    from stream_engine.service.mqtt.live import Service
    from stream_engine.service.settings import ServiceConfig

log = logging.getLogger(__name__)

Hosting = Callable[[], contextlib.AbstractContextManager[object]]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LAST_RESORT_SECONDS = 4.5


@with_option_groups
def run(
    broker: BrokerUrl = None,
    embedded: Annotated[bool, Option("--embedded", help="Host a broker at that URL, to try things.")] = False,
    exchange: Annotated[
        list[str] | None, Option(metavar="binance:BTC/USDT", help="Read this market too. Repeatable.")
    ] = None,
    depth: Depth = None,
    candles: Candles = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help="A folder, or a saved engine; .stream-engine by default.")
    ] = None,
    name: Annotated[str | None, Option(help="In engines/NAME/status; 'default' by default.")] = None,
    symbols: Annotated[str | None, Option(metavar="A,B", help="Learn only these.")] = None,
    ticks_topic: Annotated[str | None, Option(help="ticks/# by default. May hold {symbol}.")] = None,
    signals_topic: Annotated[
        str | None, Option(help="signals/{symbol} by default. May hold {horizon}.")
    ] = None,
    publish: Annotated[str | None, Option(help="each (the default), changes, or batch for arrays.")] = None,
    max_age: Annotated[str | None, Option(metavar="5s", help="Hold back signals of older ticks.")] = None,
    tz: Annotated[str | None, Option(help="IANA zone of times that name none; UTC by default.")] = None,
    *,
    engine: EngineOptions,
    metrics_port: Annotated[int | None, Option(help="Serve /metrics and /health on loopback.")] = None,
    quiet_after: Annotated[str | None, Option(metavar="60s", help="Silence that fails /health.")] = None,
    journal_mb: Annotated[float | None, Option(help="The journal's cap; 1024 by default.")] = None,
    hummingbot: Annotated[
        list[str] | None, Option(metavar="BTCUSDT=BTC-USDT", help="Send its calls to Hummingbot. Repeatable.")
    ] = None,
    ray: Ray = None,
    shards: Annotated[int | None, Option(min=1, help="With --ray: services that share the symbols.")] = None,
    access: AccessOptions,
) -> None:
    """Learn from live ticks on MQTT, and publish signals.

    \b
    Examples:
      stream-engine run --embedded
      stream-engine run --embedded --exchange binance:BTC/USDT --exchange okx:BTC/USDT --depth 5
      stream-engine run --broker mqtts://broker.example --username engine --state /var/lib/stream-engine
      stream-engine run --bar 5s --symbols BTCUSDT,ETHUSDT --max-age 5s --metrics-port 9108
      stream-engine run --ray local --shards 2 --symbols BTCUSDT,ETHUSDT,SOLUSDT
    """
    for stop_signal in _STOP_SIGNALS:
        # Until the engine runs, leave at once: numba can swallow an exception while it compiles.
        signal.signal(stop_signal, lambda *_: os._exit(0))

    from stream_engine.config.loading import load_table
    from stream_engine.service.settings import ServiceConfig

    flags = {
        "broker": broker,
        "state": state,
        "name": name,
        "symbols": None if symbols is None else comma_list(symbols),
        "ticks_topic": ticks_topic,
        "signals_topic": signals_topic,
        "publish": publish,
        "max_age": max_age,
        "hummingbot": hummingbot or None,
        "tz": tz,
        "metrics_port": metrics_port,
        "quiet_after": quiet_after,
        "journal_mb": journal_mb,
        **vars(access),
    }
    given = {flag: value for flag, value in flags.items() if value is not None}
    implied = {"symbols": exchange} if exchange and ray is not None else {}  # shards must know theirs
    settings = ServiceConfig.build(implied | load_table(engine.config, "service") | given)
    settings.endpoint()  # a bad URL is told before the wait for the kernels
    fields = load_table(engine.config, "fields") or None

    from stream_engine.cli.bridged import Bridged, bridge_for

    if not exchange and (depth is not None or candles):
        raise InputError("--depth and --candles say what to read from an exchange; add --exchange")
    bridge = exchange and bridge_for(
        exchange, settings, engine.config, depth, candles, sharded=ray is not None
    )

    from stream_connectors.validation import symbol_name
    from stream_engine.cluster import connecting, layout
    from stream_engine.cluster.resharding import Resharder
    from stream_engine.service.mqtt.live import Service

    if ray is not None:
        connecting.require_ray()
    if (ray is None) != (shards is None):
        raise InputError("--ray and --shards go together, as in --ray local --shards 2 --symbols A,B,C")
    learning = engine.settings(layout.settings_in(Path(settings.state)))
    if learning.basket == "all" and not (settings.symbols or exchange):
        raise InputError("--basket all needs to know the symbols at the start; add --symbols A,B,...")
    learning = learning.with_symbols(map(symbol_name, settings.symbols or exchange or ()))

    hosting: Hosting = functools.partial(_embedded_broker, settings) if embedded else contextlib.nullcontext

    with contextlib.ExitStack() as hosted:
        service: Service | Driver
        if ray is not None and shards:
            plan = layout.plan(settings, learning, shards)
            hosted.enter_context(connecting.ray_cluster(ray))
            from stream_engine.cluster import driver

            _reshard(Resharder(settings, learning, fields, driver.nodes()), shards, hosting)
            service = driver.Driver(settings, learning, fields, plan)
        else:
            _reshard(Resharder(settings, learning, fields), None, hosting)
            service = Service(settings, learning, fields)
        hosted.enter_context(hosting())
        _run_until_signalled(Bridged(service, bridge) if bridge else service)
    if isinstance(service, Service):
        log.info(
            "stopped after %(ticks)d ticks, %(signals)d signals, %(rejected)d rejected",
            service.monitor.status(),
        )


def _reshard(resharder: "Resharder", shards: int | None, hosting: Hosting) -> None:
    for step in resharder.steps_to(shards):
        with hosting():
            resharder.move_to(step)


def _embedded_broker(settings: "ServiceConfig") -> contextlib.AbstractContextManager[str]:
    from stream_connectors.mqtt.embedded import embedded_broker

    broker = settings.endpoint()
    if broker.scheme != "mqtt" or "3.1.1" not in broker.versions:
        raise InputError(
            "the embedded broker speaks only MQTT 3.1.1 on an mqtt:// URL; use Mosquitto for more"
        )
    log.info("hosting a broker at %s; it asks for no password and keeps nothing when it stops", broker)
    return embedded_broker(broker.host, broker.port)


def _run_until_signalled(service: "Service | Driver | Bridged") -> None:
    import asyncio

    # A name lookup or a disk can hang beyond any cancelling. The state folder is sound at every moment.
    last_resort = threading.Timer(_LAST_RESORT_SECONDS, os._exit, [0])
    with contextlib.ExitStack() as stack:
        stack.callback(last_resort.cancel)
        runner = stack.enter_context(asyncio.Runner())
        loop = runner.get_loop()

        def stop(*_: object) -> None:
            if last_resort.ident is None and not loop.is_closed():
                last_resort.start()
                loop.call_soon_threadsafe(service.stop)

        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, stop)
        runner.run(service.run())
