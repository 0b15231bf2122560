"""Relaying a habitat's Drive token from the SaaS. The key for that stays with Gaia."""

import time
from collections.abc import Mapping
from typing import Any

from umwelten.gaia.entry import Entry
from umwelten.gaia.github import NotGranted, NotSetUp
from umwelten.gaia.problems import Conflict
from umwelten.habitat.storage import RENEW_EARLY_SECONDS, NotRelayed, Relayed, ask_relay
from umwelten.infra.errors import ServiceError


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
            return ask_relay(self._url, self._key, {"habitatId": habitat_id}, seconds=10)
        except NotRelayed as error:
            if error.status == 404:
                raise NotGranted(f"The SaaS has no storage for {habitat_id}") from None
            if error.status in (409, 410):
                raise Conflict(f"The storage of {habitat_id} has to be connected again") from None
            raise ServiceError(f"The SaaS gave no storage token: {error}") from None
