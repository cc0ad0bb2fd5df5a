"""Counts and times, for Prometheus."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from cfgraph.server.settings import SHARED_METRICS

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        own = CollectorRegistry()
        self._registry = own
        self.requests = Counter(
            "cfgraph_requests", "Requests answered.", ["path", "status"], registry=own
        )
        self.seconds = Histogram(
            "cfgraph_request_seconds", "Time to answer.", ["path"], buckets=_SECONDS, registry=own
        )
        self.reloads = Counter(
            "cfgraph_reloads", "Replaced model files.", ["outcome"], registry=own
        )

    def text(self) -> bytes:
        """Of all workers together."""
        if SHARED_METRICS not in os.environ:
            return generate_latest(self._registry)
        everyone = CollectorRegistry()
        multiprocess.MultiProcessCollector(everyone)
        return generate_latest(everyone)
