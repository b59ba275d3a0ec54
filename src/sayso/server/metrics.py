"""`/healthz` and `/metrics`."""

import threading
import time
from functools import cache

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sayso.core.errors import StoreError
from sayso.requests.protocol import AUDITORS
from sayso.server.api.operations import service_for
from sayso.server.site import Site, site_of
from sayso.store import lists

_COUNT_LIMIT = 100_000
_COUNTS_LAST = 5.0
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._registry = registry = CollectorRegistry()
        requests = Counter(
            "sayso_http_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "sayso_http_request_seconds",
            "Time until a reply began.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        listeners = Gauge("sayso_listeners", "Open streams and long polls.", registry=registry)
        listeners.set_function(lambda: len(site.streams.bells))
        ProcessCollector(registry=registry)
        self._lock = threading.Lock()
        self._counted: tuple[float, dict[str, int] | None] = (-_COUNTS_LAST, None)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def _waiting(self) -> dict[str, int] | None:
        """The counts are cached, since anyone may ask. None means that the store is down."""
        store = self._site.service.store
        with self._lock:
            if time.monotonic() - self._counted[0] >= _COUNTS_LAST:
                try:
                    counts = lists.waiting_counts(store, _COUNT_LIMIT)
                except StoreError:
                    counts = None
                self._counted = time.monotonic(), counts
            return self._counted[1]

    def scrape(self, request: Request) -> Response:
        """Queues are named only to an auditor's or an admin's token."""
        named = "authorization" in request.headers and bool(service_for(request, AUDITORS))
        text = generate_latest(self._registry) + generate_latest(_backlog(self._waiting(), named))
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _backlog(counts: dict[str, int] | None, named: bool) -> CollectorRegistry:
    """These are made anew for each scrape, since they depend on who asks."""
    registry, meaning = CollectorRegistry(), "Actions that need a person."
    Gauge("sayso_store_up", "Whether the store answers.", registry=registry).set(counts is not None)
    if counts is not None:
        Gauge("sayso_waiting_actions", meaning, registry=registry).set(sum(counts.values()))
        if named:
            by_queue = Gauge("sayso_queue_waiting_actions", meaning, ["queue"], registry=registry)
            for queue, count in counts.items():
                by_queue.labels(queue).set(count)
    return registry


def health(request: Request) -> Response:
    try:
        site_of(request).service.scratch().controls  # noqa: B018
    except StoreError:
        return JSONResponse({"status": "The store does not answer."}, 503)
    return JSONResponse({"status": "ok"})


def routes(metrics: Metrics) -> list[Route]:
    return [Route("/healthz", health), Route("/metrics", metrics.scrape)]
