"""/health, /ready and /metrics."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any, get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import Door, TheDoor, Visit
from umwelten.core.engine import default_engine
from umwelten.core.store import tasks, visibility
from umwelten.core.task import TaskState
from umwelten.habitat.model_choice import model_choice
from umwelten.habitat.tools.rules import usable
from umwelten.infra.errors import UmweltenError

router = APIRouter(tags=["Operations"])

READY_SECONDS = 5


@router.head("/health", include_in_schema=False)
@router.get("/health")
def health(door: TheDoor) -> dict[str, Any]:
    """The process is alive. A broken file does not change that, since a restart would not mend it."""
    found: dict[str, Any] = {"status": "ok", "name": door.directory.root.name, "tools": 0, "auth": door.keeper.mode}
    with contextlib.suppress(UmweltenError):
        found |= {"name": door.habitat.name, "tools": len(usable(door.host.offering().tools.values(), door.directory))}
    return found | {"model": model_name(door)}


@router.head("/ready", include_in_schema=False)
@router.get("/ready")
async def ready(door: TheDoor) -> dict[str, str]:
    """503 unless the store and Temporal answer and the process is not stopping."""
    if door.is_draining:
        raise Refusal(503, "It is stopping")
    part = "The store"
    try:
        async with asyncio.timeout(READY_SECONDS):
            door.host.store.check_there()
            await door.database.read(tasks.count_unfinished, "")
            part = "Temporal"
            await (await default_engine()).check()
    except (UmweltenError, TimeoutError):
        raise Refusal(503, f"{part} does not answer") from None
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(request: Request, visit: Visit) -> Response:
    """For Prometheus."""
    visit.for_operators("read the metrics")
    return Response(
        prometheus.generate_latest(request.app.state.metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST
    )


def model_name(door: Door) -> str | None:
    with contextlib.suppress(UmweltenError):
        choice = model_choice(door.directory, door.habitat._flags)
        return f"{choice.provider}/{choice.name or 'default'}"
    return None


class Metrics(Collector):
    def __init__(self, door: Door) -> None:
        self._door = door
        self.registry = registry = prometheus.CollectorRegistry()
        labels = ["method", "route", "status"]
        self._requests = prometheus.Counter("umwelten_http_requests", "Requests answered", labels, registry=registry)
        self._seconds = prometheus.Histogram(
            "umwelten_http_response_seconds", "Time until a response began", ["route"], registry=registry
        )
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method if method in ("GET", "POST", "DELETE") else "other", route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        door = self._door
        yield GaugeMetricFamily("umwelten_followers", "Requests here that follow a Task", len(door.waiting))
        yield GaugeMetricFamily(
            "umwelten_tasks_in_hand", "Tasks with a step running here", len(door.host.executions.tasks_in_hand())
        )
        family = GaugeMetricFamily("umwelten_tasks", "The store's Tasks, the same on every process", labels=["state"])
        with contextlib.suppress(UmweltenError), door.database.transaction("read") as tx:
            counts = visibility.count_by_state(tx, visibility.OPERATOR)
            for state in get_args(TaskState):
                family.add_metric([state], counts.get(state, 0))
        yield family
