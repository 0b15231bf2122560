"""A Habitat's server, put together."""

import asyncio
import contextlib
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Literal

from fastapi import APIRouter, FastAPI
from starlette.types import ASGIApp

from umwelten.api.common import VERSION
from umwelten.api.common.gate import Gate
from umwelten.api.common.places import Places
from umwelten.api.common.refusals import explain_errors
from umwelten.api.common.running import is_local, run_app, url_of
from umwelten.api.habitat import (
    a2a_card,
    a2a_route,
    changes,
    chat,
    connect,
    evaluations,
    files,
    health,
    history,
    hosted,
    mcp_route,
    oauth,
    openai_routes,
    panels,
    sessions,
    shell,
    sleep,
    summaries,
    tasks,
    threads,
)
from umwelten.api.habitat.door import Door
from umwelten.api.habitat.policy import HabitatPolicy, is_public
from umwelten.core.store import records
from umwelten.habitat.a2a_view import note_provenance
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.provision import provenance_of
from umwelten.habitat.task_files import webhooks_still_owed
from umwelten.habitat.webhooks import register_webhook
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

Surface = Literal["all", "mcp", "probes"]

_FOR_MCP = (health, mcp_route, oauth, tasks, files, connect)
_FOR_THE_REST = (a2a_route, a2a_card, chat, openai_routes, sessions, summaries, sleep, changes, hosted)
_FOR_THE_SHELL = (shell, threads, panels, history, evaluations)
_MODULES = {
    "probes": (health,),
    "mcp": _FOR_MCP,
    "all": (*_FOR_MCP, *_FOR_THE_REST, *_FOR_THE_SHELL),
}


def build_app(door: Door, surface: Surface = "all") -> ASGIApp:
    app = habitat_routes(door, surface)
    return Gate(app, app.state.places, HabitatPolicy(door, app.state.metrics))


def habitat_routes(door: Door, surface: Surface, first: Sequence[APIRouter] = ()) -> FastAPI:
    """Without the Gate, which has to be put in front."""

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with app.state.mcp.run():
            yield

    app = FastAPI(
        title="Umwelten Habitat",
        version=VERSION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.door, app.state.metrics = door, health.Metrics(door)
    app.state.mcp, app.state.sign_ins = mcp_route.mcp_manager(door), deque()
    for router in (*first, *(module.router for module in _MODULES[surface])):
        app.include_router(router)
    if surface == "all":
        app.get("/", include_in_schema=False)(summaries.front)
    explain_errors(app)
    _describe_authentication(app)
    app.state.places = Places(door.directory.environ(), door.directory.env_prefix)
    app.state.has_shell, app.state.watch_noted_at = surface == "all", 0.0
    return app


async def serve(
    habitat: Habitat, listener: socket.socket, surface: Surface, stopping: asyncio.Event, say: Callable[[str], None]
) -> None:
    """Until `stopping` is set and the drain is over."""
    door = Door(habitat)
    door.stopping = stopping
    if door.keeper.mode == "open" and not is_local(listener):
        raise ConfigError(
            f"{url_of(listener)} can be reached from other machines, so it needs authentication; "
            f"run `umwelten token NAME`, or set {door.directory.env_prefix}_API_KEY"
        )
    gate = build_app(door, surface)
    if provenance := await in_thread(lambda: provenance_of(door.directory)):
        await door.database.write(note_provenance, provenance)
    await habitat.serve()

    async def work() -> None:
        if surface == "probes":
            say(f"Serving /health, /ready and /metrics at {url_of(listener)} (auth: {door.keeper.mode}).")
        else:
            say(f"Serving {habitat.name} at {url_of(listener)} (auth: {door.keeper.mode}). Ctrl-C stops.")
        if surface == "all":
            say(f"Open {url_of(listener)}/shell/ in a browser.")
        await _fire_owed_webhooks(door)
        if door.is_in_a_fleet:
            await door.host.fire_owed()
        await stopping.wait()
        say(
            "Going to sleep."
            if door.is_asleep
            else "Stopping. Open requests get the grace period; another Ctrl-C leaves at once."
        )
        await door.drain()

    await run_app(gate, listener, work)


async def _fire_owed_webhooks(door: Door) -> None:
    for task_id, hook in await in_thread(lambda: list(webhooks_still_owed(door.directory))):
        if not await door.database.read(records.get, "owed-webhook", key := f"{task_id} {hook.name}"):
            try:
                await register_webhook(door.host, task_id, hook)
                await door.database.write(records.put, "owed-webhook", key, True)
            except InputError as error:
                log.warning("Task %s was abandoned, and its sender cannot be told: %s", task_id, error)


def _describe_authentication(app: FastAPI) -> None:
    plain = app.openapi

    def document() -> dict[str, Any]:
        found = plain()
        found.setdefault("components", {})["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        found["security"] = [{"bearer": []}]
        refusal = {"description": "A refusal, whose `error` gives the cause"}
        for path, operations in found["paths"].items():
            for method, operation in operations.items():
                operation["responses"].pop("422", None)
                operation["responses"] |= {"4XX": refusal, "503": refusal}
                operation |= {"security": []} if is_public(method.upper(), path) else {}
        return found

    app.openapi = document  # type: ignore[method-assign]
