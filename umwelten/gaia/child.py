"""Gaia's own calls to a habitat that is awake. They block, and give None if it does not answer."""

import contextlib
from collections.abc import Mapping

import httpx2

from umwelten.gaia.asks import GAIA, Asker
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.member import Member
from umwelten.infra.json_types import Json

SECONDS = 20


class Children:
    def __init__(self, grounds: Grounds) -> None:
        self._grounds = grounds
        self._http = httpx2.Client(trust_env=False, timeout=SECONDS, limits=httpx2.Limits(max_connections=None))

    def close(self) -> None:
        self._http.close()

    def get(self, member: Member, path: str) -> Json | None:
        status, found = self.call(member, path)
        return found if status == 200 else None

    def call(
        self,
        member: Member,
        path: str,
        body: object = None,
        asker: Asker = GAIA,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[int | None, Json]:
        """The status, and the JSON object."""
        grounds, method = self._grounds, "GET" if body is None else "POST"
        sent = {**(headers or {}), "authorization": f"Bearer {grounds.passes.issue(asker, member)}"}
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError, RuntimeError):
            reply = self._http.request(method, grounds.site.url_of(member) + path, json=body, headers=sent)
            return reply.status_code, dict(reply.json())
        return None, {}
