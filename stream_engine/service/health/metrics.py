"""The status over HTTP: /metrics for Prometheus, and /health for whatever restarts or pages."""

import contextlib
import dataclasses
import socket
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, get_args

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_connectors.errors import InputError
from stream_engine.service.health.monitor import Health
from stream_engine.service.intake import Counters

Status = Callable[[], dict[str, Any]]

_HEALTHY = ("ok", "warming_up", "waiting", "behind")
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

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(registry))
            elif path == "/health":
                now = status()
                code = 200 if now["health"] in _HEALTHY else 503
                self._answer(code, "application/json", msgspec.json.encode(now))
            else:
                self._answer(404, "text/plain", b"There are /metrics and /health.\n")

        def _answer(self, code: int, content_type: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Scrapes are not worth a line each."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; choose another --metrics-port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.2], name="metrics", daemon=True).start()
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
