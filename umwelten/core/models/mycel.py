"""The provider `mycel`: the direct path, with the speaker named as the End User and the prices of its catalogue."""

import contextlib
import os
import time
from urllib.parse import quote

import aiohttp

from umwelten.core.models.direct import DirectRunner
from umwelten.core.models.listed import with_own
from umwelten.core.models.prices import Facts, Price
from umwelten.core.models.runner import ModelRequest
from umwelten.infra.routes import route_to

NAME = "mycel"
NOBODY = "umwelten"
CATALOGUE_SECONDS = 60

_catalogues: dict[str, tuple[float, dict[str, Facts]]] = {}


class MycelRunner(DirectRunner):
    def headers(self, request: ModelRequest) -> dict[str, str]:
        speaker = request.user_id or os.environ.get("MYCEL_END_USER", "").strip() or NOBODY
        return super().headers(request) | {"x-mycel-end-user": quote(speaker, safe=":@/")}

    async def facts(self) -> Facts:
        """A budget goes by the dearest Offer. What a call has cost comes with its reply."""
        read_at, models = _catalogues.get(url := f"{self.url}/models", (-float("inf"), {}))
        if time.monotonic() - read_at > (CATALOGUE_SECONDS if self.details.name in models else 1):
            with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
                models = models | await _listed_at(url)
            _catalogues[url] = time.monotonic(), models
        return with_own(self.details, models.get(self.details.name, Facts()))


async def _listed_at(url: str) -> dict[str, Facts]:
    # A budget asks on the caller's loop, where nothing would close a session that is kept.
    async with (
        aiohttp.ClientSession() as session,
        session.get(url, timeout=aiohttp.ClientTimeout(3), **route_to(url)) as response,
    ):
        listed = (await response.json())["data"]
    rates = {each["id"]: each.get("highest_pricing") or each["pricing"] for each in listed}
    prices = {name: Price(float(rate["prompt"]), float(rate["completion"])) for name, rate in rates.items()}
    return {each["id"]: Facts(prices[each["id"]], each.get("context_length")) for each in listed}
