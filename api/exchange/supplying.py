"""/suppliers: publishing Offers, and dialling in."""

from typing import Any

from fastapi import APIRouter, Request, WebSocket, WebSocketDisconnect
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse

from umwelten.api.common.bodies import bearer_of
from umwelten.api.exchange.requests import TheExchange, json_of
from umwelten.exchange import offers, parties
from umwelten.exchange.exchange import Exchange
from umwelten.exchange.refusals import Refused, unavailable
from umwelten.exchange.tables import SUPPLIERS
from umwelten.infra.database import DatabaseError

router = APIRouter(prefix="/suppliers", tags=["Supplying"])
MOST_BODY_BYTES = 2**20
_CLEAN_CLOSES = (1000, 1001)


@router.post("/offers")
async def publish(request: Request, exchange: TheExchange) -> dict[str, Any]:
    """Replace all of the Supplier's Offers."""
    supplier = await _supplier(request, exchange)
    return await exchange.database.write(offers.publish, supplier.id, (await json_of(request, MOST_BODY_BYTES))[0])


@router.websocket("/connect")
async def connect(websocket: WebSocket, exchange: TheExchange) -> None:
    try:
        supplier = await _supplier(websocket, exchange)
        if supplier.kind != "agent":
            raise Refused(403, "supplier_not_an_agent", "A vendor is called at its URL, and does not dial in")
        if exchange.is_leaving:
            raise unavailable("it is shutting down")
    except (Refused, DatabaseError) as error:
        refusal = error if isinstance(error, Refused) else unavailable("its database is down")
        return await websocket.send_denial_response(JSONResponse(refusal.body(), refusal.status))
    await websocket.accept()
    return await exchange.connections.serve(supplier, _Socket(websocket))


async def _supplier(connection: HTTPConnection, exchange: Exchange) -> parties.Party:
    found = await exchange.database.read(parties.with_key, SUPPLIERS, bearer_of(connection.headers) or "")
    if found is None:
        raise Refused(401, "unauthorized", "The Supplier's credential is not accepted", {"www-authenticate": "Bearer"})
    if not found.enabled:
        raise Refused(403, "supplier_disabled", "The operator has disabled this Supplier")
    return found


class _Socket:
    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket

    async def send(self, text: str) -> None:
        try:
            await self._websocket.send_text(text)
        except (WebSocketDisconnect, RuntimeError, OSError):
            raise ConnectionResetError from None

    async def receive(self) -> str:
        message = await self._websocket.receive()
        if message["type"] == "websocket.disconnect":
            raise ConnectionError if message["code"] in _CLEAN_CLOSES else ConnectionResetError
        return message.get("text") or ""

    async def close(self, code: int) -> None:
        try:
            await self._websocket.close(code)
        except (WebSocketDisconnect, RuntimeError, OSError):
            raise ConnectionResetError from None
