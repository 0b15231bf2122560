"""Passing a request on to a habitat, under a token that names its caller and is good there alone."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import httpx2
from fastapi import Request
from starlette.responses import StreamingResponse

from umwelten.api.common.pages import SANDBOXED
from umwelten.api.common.refusals import Refusal
from umwelten.api.gaia.office import Caller
from umwelten.api.gaia.policy import FRONTED
from umwelten.api.habitat.door import ASLEEP, RETRY_SOON
from umwelten.gaia.member import Member

WAKE_SECONDS = 120
_SENT = ("accept", "content-type", "range", "last-event-id", "x-run-id", "a2a-", "x-a2a-", "mcp-", "idempotency-key")
_RETURNED = (
    *("content-type", "content-disposition", "content-range", "accept-ranges", "retry-after", "mcp-", "a2a-"),
    *("x-task-id", "x-thread-id", "x-vercel-ai-", "x-should-retry", "x-accel-buffering"),
)


def origin_of(request: Request, caller: Caller, member: Member) -> str:
    """Where this caller reaches the habitat."""
    if request.scope.get(FRONTED):
        return f"https://{caller.office.grounds.site.hostname_of(member)}"
    return f"{request.state.origin}/api/habitats/{member.id}"


def headers_for(request: Request, caller: Caller, member: Member) -> dict[str, str]:
    """Without any credential."""
    place = urlsplit(origin_of(request, caller, member))
    kept = {name: value for name, value in request.headers.items() if name.startswith(_SENT) and value.isascii()}
    forwarded = {"proto": place.scheme, "host": place.netloc, "prefix": place.path}
    return kept | {f"x-forwarded-{name}": value for name, value in forwarded.items()} | {"accept-encoding": "identity"}


def refuse_if_stopped(member: Member) -> None:
    """For a request that only looks, which must not undo an operator's stop."""
    if member.state == "stopped":
        raise Refusal(409, f"{member.id} has been stopped; a message to it, or a start, wakes it")


async def send(request: Request, caller: Caller, member: Member, target: str, body: bytes) -> httpx2.Response | None:
    """None if the habitat has turned it away because it is going to sleep. The caller closes the response."""
    grounds, http = caller.office.grounds, caller.office.http
    token = (request.scope.get(FRONTED) and caller.user.token) or grounds.passes.issue(caller.asker, member)
    headers = headers_for(request, caller, member) | {"authorization": f"Bearer {token}"}
    built = http.build_request(request.method, grounds.site.url_of(member) + target, headers=headers, content=body)
    reply = await http.send(built, stream=True)
    # A 401 comes from another habitat, which has got the port of this one a moment ago.
    if ASLEEP in reply.headers or (
        reply.status_code == 401 and not caller.fleet.registry.find(member.id).takes_requests
    ):
        await reply.aclose()
        return None
    return reply


async def wake_and_send(
    request: Request, caller: Caller, habitat_id: str, target: str, body: bytes, *, is_repeatable: bool
) -> httpx2.Response:
    deadline = time.monotonic() + WAKE_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        member = await caller.fleet.awake(habitat_id, seconds=left)
        try:
            if member.takes_requests and (reply := await send(request, caller, member, target, body)):
                return reply
        except httpx2.TransportError as error:
            if not (is_repeatable or isinstance(error, httpx2.ConnectError)):
                raise Refusal(502, f"{member.id} broke off, and may or may not have taken the request") from None
        await asyncio.sleep(0.2)
    waiting_for = caller.fleet.registry.find(habitat_id).waiting_for()
    raise Refusal(503, f"The request has waited {WAKE_SECONDS} s for {waiting_for}; send it again", RETRY_SOON)


def passed_back(reply: httpx2.Response) -> StreamingResponse:
    async def chunks() -> AsyncIterator[bytes]:
        try:
            async for chunk in reply.aiter_bytes():
                yield chunk
        except httpx2.TransportError:
            if "event-stream" not in reply.headers.get("content-type", ""):
                raise  # a file that was cut short must not look whole
        finally:
            with contextlib.suppress(httpx2.TransportError):
                await asyncio.shield(reply.aclose())

    headers = {name: value for name, value in reply.headers.items() if name.startswith(_RETURNED)}
    # What a habitat sends must not run with Gaia's origin, where the operator's token is.
    return StreamingResponse(chunks(), reply.status_code, headers | SANDBOXED)
