"""/v1: what buyers call."""

import asyncio
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from umwelten.api.common.bodies import bearer_of
from umwelten.api.exchange.requests import TheExchange, json_of
from umwelten.exchange import offers, selection
from umwelten.exchange.buyers import END_USER
from umwelten.exchange.exchange import Exchange
from umwelten.exchange.orders import CHAT, EMBEDDINGS, Order, order_of
from umwelten.exchange.refusals import Refused
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread

router = APIRouter(prefix="/v1", tags=["Buying"])
MOST_BODY_BYTES = 10 * 2**20
# A body above this size is counted on a thread, so that other buyers' streams do not wait for it.
QUICK_BODY_BYTES = 20_000


@router.get("/models")
async def models(exchange: TheExchange) -> dict[str, Any]:
    """What can be bought now, in dollars for a million tokens."""
    listed = await exchange.database.read(offers.listed)
    return {"object": "list", "data": selection.catalogue(listed, exchange.connections.open)}


@router.get("/models/{name:path}")
async def model(name: str, exchange: TheExchange) -> dict[str, Any]:
    found: list[dict[str, Any]] = [each for each in (await models(exchange))["data"] if each["id"] == name]
    if not found:
        raise Refused(404, "not_found", f'Nobody offers the model "{one_line(name, 80)}" now')
    return found[0]


@router.post(CHAT)
async def chat(request: Request, exchange: TheExchange) -> Response:
    return await _ordered(request, exchange, CHAT)


@router.post(EMBEDDINGS)
async def embeddings(request: Request, exchange: TheExchange) -> Response:
    return await _ordered(request, exchange, EMBEDDINGS)


async def _ordered(request: Request, exchange: Exchange, path: str) -> Response:
    if len(request.headers.getlist(END_USER)) > 1:  # one of them may be an End User's own attempt
        raise Refused(400, "invalid_header", f"{END_USER} is given twice")
    buyer = await exchange.buyers.identify(bearer_of(request.headers), request.headers.get(END_USER))
    body, size = await json_of(request, MOST_BODY_BYTES)
    headers = {name: ",".join(request.headers.getlist(name)) for name in request.headers}
    if size > QUICK_BODY_BYTES:
        return _Dispatched(exchange, await in_thread(lambda: order_of(buyer, path, body, headers)))
    return _Dispatched(exchange, order_of(buyer, path, body, headers))


class _Dispatched(Response):
    """The relay writes to the buyer's connection itself, so a slow buyer slows its Supplier and fills no queue."""

    def __init__(self, exchange: Exchange, order: Order) -> None:
        super().__init__()
        self._exchange, self._order = exchange, order

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        line = _Line(receive, send)
        try:
            await self._exchange.serve(self._order, line)
        finally:
            line.gone.cancel()


class _Line:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._send = send
        self.gone: asyncio.Future[None] = asyncio.create_task(self._listen(receive))

    async def begin(self, status: int, headers: Mapping[str, str]) -> None:
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def send(self, data: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    @staticmethod
    async def _listen(receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
