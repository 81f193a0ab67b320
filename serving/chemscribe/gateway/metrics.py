"""Prometheus metrics. No label takes its value from a request."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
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
