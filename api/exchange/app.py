"""Putting Mycel's server together, and running it until it is told to stop."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from sqlalchemy import select
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from umwelten.api.common import VERSION
from umwelten.api.common.places import Places
from umwelten.api.common.refusals import Refusal, as_refusal
from umwelten.api.common.running import run_app, url_of
from umwelten.api.exchange import buying, shell, supplying
from umwelten.api.exchange.requests import TheExchange
from umwelten.exchange.exchange import Exchange
from umwelten.exchange.meter import tokenizer
from umwelten.exchange.refusals import Refused, unavailable
from umwelten.exchange.tables import FORMAT
from umwelten.infra.database import Database, DatabaseError
from umwelten.infra.settings import settings
from umwelten.workers.exchange import DispatchWorker

log = logging.getLogger(__name__)

PING_SECONDS = 30
_CODES = {403: "forbidden", 404: "not_found", 405: "method_not_allowed", 408: "request_timeout", 413: "body_too_large"}
# An answer without CORS headers varies too: a cache must not hand it to a page that would have got them.
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"vary", b"origin")]


async def serve(
    database: Database,
    listener: socket.socket,
    audience: str,
    stall_seconds: float,
    stopping: asyncio.Event,
    report: Callable[[str], None],
) -> None:
    tokenizer()
    exchange = Exchange(database, audience, stall_seconds)

    async def until_stopped() -> None:
        report(f"Mycel is at {url_of(listener)}, with its books in {database.name}.")
        await stopping.wait()
        await exchange.drain(settings().grace_seconds)

    async with DispatchWorker(exchange) as exchange.workflows:
        keeping_up = asyncio.create_task(exchange.keep_up())
        try:
            await run_app(_Front(_app(exchange)), listener, until_stopped, ping_seconds=PING_SECONDS)
        finally:
            keeping_up.cancel()


def _app(exchange: Exchange) -> FastAPI:
    app = FastAPI(title="Mycel", version=VERSION, docs_url=None, redoc_url=None)
    app.state.exchange = exchange
    app.get("/health")(_health)
    for routes in (buying, supplying, shell):
        app.include_router(routes.router)
    for kind in (Refused, Refusal, DatabaseError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _health(exchange: TheExchange) -> Response:
    try:
        await exchange.database.read(lambda tx: tx.execute(select(FORMAT)).one())
        store = "ok"
    except DatabaseError:
        store = "unreachable"
    parts = {"store": store, "temporal": "ok" if await exchange.workflows.is_well() else "unreachable"}
    if set(parts.values()) == {"ok"} and not exchange.is_leaving:
        return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "degraded", **parts}, 503)


async def _explain(_: Request, error: Exception) -> Response:
    return _response_for(error)


def _response_for(error: Exception) -> Response:
    if isinstance(error, DatabaseError):
        log.warning("%s", error)
        error = unavailable("its database is down")
    elif isinstance(error, Refusal | HTTPException | RequestValidationError | ClientDisconnect):
        found = as_refusal(error)
        error = Refused(found.status, _CODES.get(found.status, "invalid_request"), str(found), found.headers)
    refusal = (
        error if isinstance(error, Refused) else Refused(500, "internal_error", "The Exchange's log has the cause")
    )
    return JSONResponse(refusal.body(), refusal.status, refusal.headers)


class _Front:
    """Checks the name that it is called by, and the page that calls. Every route checks its own caller."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._places = app, Places(os.environ, "MYCEL")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, added = Headers(scope=scope), list(_ALWAYS)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            foreign = self._places.foreign_origin(headers, self._places.public_origin(headers), is_open=False)
        except Refusal as refusal:
            return await _response_for(refusal)(scope, receive, sending)
        if foreign:
            allowed = {"origin": foreign, "headers": headers.get("access-control-request-headers", "")}
            added += [(f"access-control-allow-{name}".encode(), it.encode("latin-1")) for name, it in allowed.items()]
        is_preflight = foreign and scope["method"] == "OPTIONS"
        return await (Response(status_code=204) if is_preflight else self._app)(scope, receive, sending)
