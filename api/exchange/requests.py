"""What Mycel's routes take from a request."""

from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import HTTPConnection

from umwelten.api.common.bodies import read_body, sound_json
from umwelten.exchange.exchange import Exchange
from umwelten.exchange.refusals import Refused
from umwelten.infra.errors import one_line


async def exchange_of(connection: HTTPConnection) -> Exchange:
    exchange: Exchange = connection.app.state.exchange
    return exchange


TheExchange = Annotated[Exchange, Depends(exchange_of)]


async def json_of(request: Request, limit: int) -> tuple[object, int]:
    """The body, and its size."""
    body = await read_body(request.receive, request.headers, limit)
    try:
        return sound_json(body)[1], len(body)
    except ValueError as error:
        raise Refused(400, "invalid_json", f"The body is not JSON: {one_line(error, 200)}") from None
