"""A request's bearer, and its body: read whole within its limit, and known to be JSON that any later part can take."""

import asyncio
import codecs
import json

import pydantic_core
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from umwelten.api.common.refusals import Refusal
from umwelten.core.messages import well_formed

SILENCE_SECONDS = 60


def bearer_of(headers: Headers) -> str | None:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None


async def read_body(receive: Receive, headers: Headers, limit: int) -> bytes:
    too_large = Refusal(413, f"The body is larger than the limit of {limit:,} bytes", {"connection": "close"})
    if int(headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    while True:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await receive()
        except TimeoutError:
            raise Refusal(408, "The rest of the body did not come", {"connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > limit:
            raise too_large
        if not message.get("more_body"):
            return bytes(body)


def sound_json(body: bytes) -> tuple[bytes, object]:
    """The body and its value, or a ValueError. Half an emoji, as a JavaScript `slice` leaves it, becomes U+FFFD."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        return body, pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as fault:
        try:
            body = well_formed(json.dumps(json.loads(body), ensure_ascii=False)).encode()
        except (ValueError, RecursionError):
            raise fault from None
    return body, pydantic_core.from_json(body, allow_inf_nan=False)
