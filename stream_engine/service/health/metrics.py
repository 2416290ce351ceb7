"""The status over HTTP: /metrics for Prometheus, and /health for whatever restarts or pages."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app, start_wsgi_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_connectors.errors import InputError
from stream_engine.service.counters import Counters
from stream_engine.service.health.monitor import Health

Status = Callable[[], dict[str, Any]]

_HEALTHY = ("ok", "warming_up", "waiting", "behind", "ticks_lost", "partly_quiet")
_GAUGES = {
    "symbols": "Symbols known.",
    "tick_rate": "Ticks a second.",
    "lag_seconds": "Age of the latest tick when it was learned.",
    "silent_seconds": "Time since the latest tick was learned.",
    "unconfirmed": "Signals that the broker has yet to confirm.",
}


@contextlib.contextmanager
def serve_metrics(host: str, port: int, status: Status) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    ProcessCollector(registry=registry)

    metrics = make_wsgi_app(registry)

    def route(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            return metrics(request, respond)  # type: ignore[no-any-return]
        if request["PATH_INFO"] == "/health":
            now = status()
            code = "200 OK" if now["health"] in _HEALTHY else "503 Service Unavailable"
            respond(code, [("Content-Type", "application/json")])
            return [msgspec.json.encode(now)]
        respond("404 Not Found", [("Content-Type", "text/plain")])
        return [b"There are /metrics and /health.\n"]

    try:
        server, _ = start_wsgi_server(port, host, registry)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; choose another --metrics-port"
        ) from None
    server.set_app(route)
    with server:
        try:
            yield
        finally:
            server.shutdown()


class _StatusCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for counter in dataclasses.fields(Counters):
            meaning = f"The status's {counter.name}, since the process started."
            yield CounterMetricFamily(f"stream_engine_{counter.name}", meaning, status[counter.name])
        for name, meaning in _GAUGES.items():
            if status[name] is not None:
                yield GaugeMetricFamily(f"stream_engine_{name}", meaning, status[name])
        health = GaugeMetricFamily("stream_engine_health", "1 for the present health.", labels=["health"])
        for name in get_args(Health):
            health.add_metric([name], status["health"] == name)
        yield health
