"""Relaying a habitat's Drive token from the SaaS. The key for that stays with Gaia."""

import time
from collections.abc import Mapping
from typing import Any

import httpx2
from pydantic import ValidationError

from umwelten.gaia.entry import Entry
from umwelten.gaia.github import NotGranted, NotSetUp
from umwelten.gaia.problems import Conflict
from umwelten.habitat.storage import RENEW_EARLY_SECONDS, Relayed
from umwelten.infra import masking
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.routes import client_options


class StorageRelay:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._url, self._key = (environ.get(f"HABITATS_STORAGE_TOKEN_{name}", "").strip() for name in ("URL", "KEY"))
        self._cached: dict[tuple[str, str | None], Relayed] = {}

    def token_for(self, entry: Entry) -> dict[str, Any]:
        """Its scopes are those that both the SaaS and the entry give. This blocks."""
        if not (self._url and self._key):
            raise NotSetUp("Storage is off; set HABITATS_STORAGE_TOKEN_URL and HABITATS_STORAGE_TOKEN_KEY")
        if entry.storage is None:
            raise NotGranted(f"{entry.id} has been given no storage")
        found = self._cached.get(key := (entry.id, entry.created_at))
        if found is None or found.expires_at.timestamp() - time.time() < RENEW_EARLY_SECONDS:
            found = self._cached[key] = self._fetch(entry.id)
        scopes = {"read": found.scopes.read and entry.storage.read, "write": found.scopes.write and entry.storage.write}
        shown = {"access_token", "expires_at", "folder_id"}
        return found.model_dump(mode="json", by_alias=True, include=shown) | {"scopes": scopes}

    def _fetch(self, habitat_id: str) -> Relayed:
        try:
            with httpx2.Client(**client_options(self._url, 10)) as client:
                reply = client.post(
                    self._url, json={"habitatId": habitat_id}, headers={"authorization": f"Bearer {self._key}"}
                )
            if reply.status_code == 404:
                raise NotGranted(f"The SaaS has no storage for {habitat_id}")
            if reply.status_code in (409, 410):
                raise Conflict(f"The storage of {habitat_id} has to be connected again")
            if not reply.is_success:
                raise ServiceError(f"The SaaS answered {reply.status_code}")
            found = Relayed.model_validate_json(reply.content)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ServiceError(f"The SaaS does not answer: {one_line(error, 200)}") from None
        except ValidationError:
            raise ServiceError("The SaaS's answer lacks a valid accessToken, expiresAt or folderId") from None
        masking.learn({"STORAGE_TOKEN": found.access_token})
        return found
