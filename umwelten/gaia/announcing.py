"""The outbox to the SaaS registry. What is owed follows from each member's row, so no change can miss it."""

import json
import logging
import time
from typing import Any

import httpx2

from umwelten.core.steward import WAIT, Move
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.member import Announced, Member
from umwelten.gaia.passes import derived_from_key, key_of
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked
from umwelten.infra.routes import client_options

log = logging.getLogger(__name__)

STEP = "announce"
SECONDS = 10
LONGEST_PAUSE_SECONDS = 600


class Announcer:
    def __init__(self, grounds: Grounds) -> None:
        self._grounds, self._options = grounds, grounds.options

    def take(self, step: str) -> Move:
        """An announcement is repeated from time to time, in case the registry has lost it. This blocks."""
        while times := {
            each.id: self._due_at(each) for each in self._grounds.registry.members.values() if self.body_for(each)
        }:
            habitat_id = min(times, key=times.__getitem__)
            if times[habitat_id] > time.time():
                return Move(WAIT, times[habitat_id] - time.time())
            if step != STEP or self._grounds.closing.is_set():
                return Move(STEP)
            if member := self._grounds.registry.members.get(habitat_id):
                outcome = self._announce(member)
                with self._grounds.registry.editing() as edit:
                    if habitat_id in edit.members:
                        edit.set(habitat_id, announced=outcome)
        return Move(WAIT)

    def body_for(self, member: Member) -> dict[str, Any] | None:
        """None without a registry or a hostname."""
        options, hostname = self._options, self._grounds.site.hostname_of(member)
        if not (options.registry_url and hostname) or member.is_leaving:
            return None
        body = {"habitatId": member.id, "endpoint": f"https://{hostname}", "name": member.entry.name}
        body |= {"workspaceSlug": options.registry_workspace} if options.registry_workspace else {}
        return body | ({"token": key_of(member)} if options.announces_key else {})

    def _digest(self, member: Member) -> str:
        return derived_from_key(member, json.dumps([self._options.registry_url, self.body_for(member)]))

    def _due_at(self, member: Member) -> float:
        last = member.announced
        if last.failures or last.at is None or last.digest != self._digest(member):
            return last.retry_at
        return last.at + self._options.announce_seconds

    def _announce(self, member: Member) -> Announced:
        url, secret, last = str(self._options.registry_url), self._options.registry_secret, member.announced
        try:
            with httpx2.Client(**client_options(url, SECONDS)) as client:
                headers = {"authorization": f"Bearer {secret}"} if secret else {}
                reply = client.post(url, json=self.body_for(member), headers=headers)
            if reply.is_success:
                return Announced(
                    digest=self._digest(member), at=time.time(), agent_key=_agent_key(reply) or last.agent_key
                )
            cause = f"it answered {reply.status_code}: {one_line(reply.text, 200)}"
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            cause = f"it does not answer: {one_line(error, 200) or type(error).__name__}"
        if not last.failures:
            log.warning("The SaaS registry has not been told of %s, and will be tried again: %s", member.id, cause)
        retry_at = time.time() + min(0.5 * 2 ** min(last.failures, 20), LONGEST_PAUSE_SECONDS)
        return last.model_copy(update={"failures": last.failures + 1, "retry_at": retry_at, "error": masked(cause)})


def _agent_key(reply: httpx2.Response) -> str | None:
    try:
        return one_line(reply.json().get("agentKey") or "", 200) or None
    except (ValueError, AttributeError):
        return None
