"""A request id, a log line and a timing for each request; and Prometheus metrics."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID, uuid4

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radloop.backend import Backend
from radloop.errors import Unavailable
from radloop.platform import logs
from radloop.rules.instance.presence import live_services
from radloop.schemas.jobs import JobQueue, JobState
from radloop.tables.base import utcnow
from radloop.tables.images import Trash
from radloop.tables.jobs import Job
from radloop.workflows.upkeep.doctor import last_backup

logger = logging.getLogger(__name__)
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Monitor(Collector):
    """Nothing in it names a project, a user or an image."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.seconds = Histogram(
            "radloop_request_seconds",
            "Time to answer.",
            ["method", "route", "status"],
            registry=self.registry,
        )

    def collect(self) -> Iterator[Metric]:
        counted = select(Job.queue, Job.state, func.count(), func.min(Job.created_at)).group_by(
            Job.queue, Job.state
        )
        with self._backend.database.read() as db:
            jobs = {(queue, state): (count, oldest) for queue, state, count, oldest in db.execute(counted)}
            alive = Counter(each.name for each in live_services(db))
            backed_up = last_backup(db)
            trash = db.scalar(select(func.count()).select_from(Trash)) or 0
        by_state = GaugeMetricFamily("radloop_jobs", "Jobs.", labels=["queue", "state"])
        waits = GaugeMetricFamily(
            "radloop_job_wait_seconds", "Age of the oldest queued job.", labels=["queue"]
        )
        for queue in JobQueue:
            for state in JobState:
                by_state.add_metric([queue, state], jobs.get((queue, state), (0,))[0])
            oldest = jobs.get((queue, JobState.QUEUED))
            waits.add_metric([queue], (utcnow() - oldest[1]).total_seconds() if oldest else 0)
        services = GaugeMetricFamily("radloop_services", "Processes that are alive.", labels=["service"])
        for name in ("worker", "scheduler"):
            services.add_metric([name], alive[name])
        up = GaugeMetricFamily("radloop_up", "Whether it answers.", labels=["part"])
        for name, check in (("objects", self._backend.objects.check), ("broker", self._backend.broker.check)):
            answers = False
            with suppress(Unavailable):
                check()
                answers = True
            up.add_metric([name], answers)
        yield from (by_state, waits, services, up)
        yield GaugeMetricFamily(
            "radloop_pending_deletions", "Images whose files are yet to be deleted.", trash
        )
        yield GaugeMetricFamily(
            "radloop_last_backup_timestamp_seconds",
            "0 if there is none.",
            backed_up.timestamp() if backed_up else 0,
        )


class Observed:
    """Routes are known by their template: a path or a query can hold an identifier."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self.app = app
        self._monitor = monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            request_id = str(UUID(Headers(scope=scope).get("x-request-id", "")))  # a proxy's own
        except ValueError:
            request_id = str(uuid4())
        logs.context.set({"request_id": request_id})
        started = time.perf_counter()
        status = 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Request-ID"] = request_id
            await send(message)

        try:
            return await self.app(scope, receive, send_with_id)
        finally:
            seconds = time.perf_counter() - started
            route = getattr(scope.get("route"), "path", "other")
            route = f"/api/v1{route}" if "route" in scope and scope["path"].startswith("/api/v1/") else route
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._monitor.seconds.labels(method, route, status).observe(seconds)
            fields = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds)}
            logger.info("request", extra={"fields": fields})
