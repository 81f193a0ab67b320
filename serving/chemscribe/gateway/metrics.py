"""Prometheus metrics, and a readiness probe. No label takes its value from a request."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from http.server import ThreadingHTTPServer

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    MetricsHandler,
    ProcessCollector,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from chemscribe.engine.request import Backend
from chemscribe.gateway.admission import Admission

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics(Collector):
    """An input is a unary call or one request of a stream. Each is refused or accepted, and each
    accepted one finishes once."""

    def __init__(self, engine: Backend, admissions: Mapping[str, Admission]) -> None:
        self._engine, self._admissions = engine, admissions
        self.registry = registry = CollectorRegistry()
        self.refused = Counter(
            "chemscribe_refused", "Inputs turned away", ["method", "code"], registry=registry
        )
        self.accepted = Counter(
            "chemscribe_accepted", "Inputs admitted", ["method"], registry=registry
        )
        self.finished = Counter(
            "chemscribe_finished",
            "Admitted inputs that ended",
            ["method", "code"],
            registry=registry,
        )
        self.seconds = Histogram(
            "chemscribe_input_seconds",
            "From admission to answer",
            ["method"],
            buckets=_SECONDS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def serve(self, host: str, port: int, ready: Callable[[], bool]) -> int:
        """Serve `/metrics` and `/ready` over HTTP until the process ends, and return the port."""

        class Handler(MetricsHandler):
            registry, timeout = self.registry, 10

            def do_GET(self) -> None:
                if self.path != "/ready":
                    return super().do_GET()
                self.send_response(200 if ready() else 503)
                self.end_headers()

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        server = Server((host, port), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port

    def collect(self) -> Iterator[Metric]:
        status = self._engine.status()
        admitted = GaugeMetricFamily(
            "chemscribe_admitted_tokens", "Work inside the gateway", labels=["queue"]
        )
        for name, admission in self._admissions.items():
            admitted.add_metric([name], admission.used)
        yield admitted
        model = GaugeMetricFamily(
            "chemscribe_engine_healthy", "1 if work can run", labels=["model_version"]
        )
        model.add_metric([self._engine.version], status.healthy)
        yield model
        yield GaugeMetricFamily("chemscribe_running_windows", "Lanes in use", status.running)
        yield GaugeMetricFamily(
            "chemscribe_waiting_tokens", "Source tokens queued for a lane", status.waiting_tokens
        )
        yield CounterMetricFamily(
            "chemscribe_output_tokens", "Tokens in answers", status.output_tokens
        )
