"""Calling a Supplier: a vendor at its URL, or an agent over its Connection."""

import os
from collections.abc import AsyncGenerator

import aiohttp

from umwelten.exchange.connections import Connections
from umwelten.exchange.orders import Order
from umwelten.exchange.parties import Party
from umwelten.exchange.replies import SupplyFailure, as_json
from umwelten.infra.routes import route_to

CONNECT_SECONDS = 10


class Upstream:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
        self._session = aiohttp.ClientSession(connector=connector, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())

    def call(self, supplier: Party, order: Order) -> AsyncGenerator[int | bytes, None]:
        """The status, and then the body as it comes. The Supplier gets the body, and nothing else of the buyer's."""
        if supplier.kind == "agent":
            return self._connections.call(supplier.id, order.path, order.body)
        return self._call_vendor(supplier, order)

    async def close(self) -> None:
        await self._session.close()

    async def _call_vendor(self, supplier: Party, order: Order) -> AsyncGenerator[int | bytes, None]:
        url, headers = supplier.base_url + order.path, {"content-type": "application/json"}
        if supplier.credential_env:
            if not (key := os.environ.get(supplier.credential_env, "").strip()):
                raise SupplyFailure(f"{supplier.credential_env} is not set where Mycel runs")
            headers["authorization"] = f"Bearer {key}"
        try:
            posting = self._session.post(
                url, data=as_json(order.body), headers=headers, allow_redirects=False, **route_to(url)
            )
            async with posting as response:
                yield response.status  # leaving before the end closes the connection, so that the vendor stops
                async for data in response.content.iter_any():
                    yield data
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise SupplyFailure(f"the connection failed ({type(error).__name__})") from None
