"""Prometheus metrics. Any token may read them, so they say nothing of callers or verdicts."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from spotmark.service.service import Service

_SECONDS = 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60


class Metrics:
    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "spotmark_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "spotmark_request_seconds",
            "Time to a successful answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        pool = service.pool
        for name, meaning, value in (
            ("places", "Requests that may be in hand at once.", lambda: pool.places),
            ("places_taken", "Requests in hand.", lambda: pool.taken),
            ("ready", "Whether workers are ready.", lambda: pool.ready),
        ):
            Gauge(f"spotmark_{name}", meaning, registry=registry).set_function(value)
        stale = Gauge(
            "spotmark_reload_failed", "1 while a change is not in use.", ["what"], registry=registry
        )
        for watched in pool.keyring, service.access.tokens, service.signer:
            stale.labels(watched.name).set_function(lambda w=watched: w.fault is not None)  # type: ignore[misc]

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        if status == 200:
            self._seconds.labels(route).observe(seconds)
