"""While a habitat is awake: hand it its asks, notice a crash, and see when it can sleep."""

import contextlib
import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from umwelten.core.store.tables import AskRow
from umwelten.gaia import asks, launch
from umwelten.gaia.capacity import Sighting
from umwelten.gaia.child import Children
from umwelten.gaia.docker_engine import SHOWN_LINES
from umwelten.gaia.grounds import Grounds
from umwelten.gaia.member import Member
from umwelten.gaia.problems import Problem
from umwelten.infra.errors import ConfigError, one_line

# A habitat that has answered a moment ago may be about to be asked for that answer.
QUIET_SECONDS = 0.5
CROWDED_LOOK_SECONDS = 0.25
REVIEW_SECONDS = 2
SILENT_SECONDS = 120
REFUSING_SECONDS = 60


class _Activity(BaseModel):
    idleSeconds: float | None = None
    onlyWaitsOnPeers: bool = False
    wakeAt: datetime | None = None


class Watch:
    """Each call is one short round, which says how long to pause before the next."""

    def __init__(self, grounds: Grounds, children: Children) -> None:
        self._grounds, self._children, self._registry = grounds, children, grounds.registry
        self._silent_since: dict[str, float] = {}
        self._refused_since: dict[str, float] = {}
        self._reviewed_at: dict[str, float] = {}

    def forget(self, habitat_id: str) -> None:
        for noted in (self._silent_since, self._refused_since, self._reviewed_at, self._grounds.capacity.sightings):
            noted.pop(habitat_id, None)

    def watch(self, member: Member) -> float:
        grounds, capacity = self._grounds, self._grounds.capacity
        # A vault can be changed behind the Fleet's back, as by `umwelten habitat secrets`.
        if time.monotonic() - self._reviewed_at.get(member.id, -REVIEW_SECONDS) >= REVIEW_SECONDS:
            self._reviewed_at[member.id] = time.monotonic()
            review(grounds, member.id)
        if (idle_since := self._look(member)) and self._is_bedtime(self._registry.members[member.id], idle_since):
            with self._registry.editing() as edit:
                if edit[member.id].takes_requests and self._is_bedtime(edit[member.id], idle_since):
                    edit.set(member.id, state="draining", order="wake" if edit[member.id].is_stale else None)
        is_crowded = capacity.shortage(self._registry.members) > 0 or member.id in self._silent_since
        return min(CROWDED_LOOK_SECONDS, grounds.options.look_seconds) if is_crowded else grounds.options.look_seconds

    def deliver(self, member: Member) -> float:
        if member.is_stale and self._look(member):  # it is asked with what the operator has just given it
            with self._registry.editing() as edit:
                if edit[member.id].takes_requests:
                    edit.set(member.id, state="draining", order="wake")
            return 0
        with self._grounds.database.transaction("read") as tx:
            waiting = asks.undelivered(tx, member.id)
        if waiting and not self._hand_over(member, waiting[0]):
            self._look(member)
            return CROWDED_LOOK_SECONDS
        return 0

    def _is_bedtime(self, member: Member, idle_since: float) -> bool:
        grounds, now = self._grounds, time.time()
        if member.is_stale or member.export_to:
            return True
        if grounds.capacity.is_expected(member.id, idle_since) or now - idle_since < QUIET_SECONDS:
            return False
        is_long_idle = now - max(idle_since, member.last_activity_at or 0) > (
            grounds.options.idle_seconds or float("inf")
        )
        return is_long_idle or member.id in grounds.capacity.to_evict(self._registry.members)

    def _look(self, member: Member) -> float | None:
        """Since when it has been idle, if it is. One whose activity cannot be read is not."""
        capacity, asked_at, found = self._grounds.capacity, time.time(), None
        with contextlib.suppress(ValidationError):
            found = _Activity.model_validate(self._children.get(member, "/api/activity"))
        if found is None:
            capacity.sightings.pop(member.id, None)
            container = self._grounds.site.container_of(member.id)
            if not (container and container.is_running):
                raise self._grounds.engine.ending_of(container)
            if asked_at - self._silent_since.setdefault(member.id, asked_at) > SILENT_SECONDS:
                log = self._grounds.engine.logs(container, SHOWN_LINES)
                raise Problem("crashed", f"It has not answered for {SILENT_SECONDS} s", log)
            return None
        self._silent_since.pop(member.id, None)
        seen = Sighting(None if found.idleSeconds is None else asked_at - found.idleSeconds, found.onlyWaitsOnPeers)
        before, capacity.sightings[member.id] = capacity.sightings.get(member.id, Sighting()), seen
        wake_at = found.wakeAt and found.wakeAt.timestamp()
        if seen.only_waits != before.only_waits or wake_at != member.wake_at:
            self._registry.set(member.id, wake_at=wake_at)  # which also gives away a place that has come free
        return seen.idle_since

    def _hand_over(self, member: Member, row: AskRow) -> bool:
        """The habitat names a Task by its message, so one that is handed over twice runs once."""
        letter: dict[str, Any] = row.letter or {}
        asker = asks.Asker(str(row.user_id), row.is_operator, letter.get("name"), letter.get("email"))
        status, reply = self._children.call(member, "/a2a", letter["request"], asker, letter["headers"])
        if status in (None, 429):
            return False
        if status == 503 and time.time() - self._refused_since.setdefault(member.id, time.time()) < REFUSING_SECONDS:
            return False
        self._refused_since.pop(member.id, None)
        self._grounds.capacity.sightings.pop(member.id, None)
        with self._grounds.database.transaction("write") as tx:
            match reply:
                case {"result": {"kind": "message", "parts": parts}} | {"result": {"message": {"parts": parts}}}:
                    asks.end(tx, row, "completed", "".join(str(each.get("text", "")) for each in parts))
                case {"result": _}:
                    asks.note_delivered(tx, row)
                case {"error": {"message": cause}} | {"error": cause}:
                    asks.end(tx, row, "rejected" if status == 200 else "failed", one_line(cause, 1000))
                case _:
                    asks.end(tx, row, "failed", f"The habitat answered {status}")
        self._registry.tell(member.id)
        return True


def review(grounds: Grounds, habitat_id: str) -> None:
    """A container that has a secret which it may no longer have is replaced at once, and else when it is idle."""
    if (member := grounds.registry.members.get(habitat_id)) is None or not member.launched:
        return
    with contextlib.suppress(ConfigError, Problem):  # a file that is being edited changes nothing
        launch_now = launch.intended(grounds, member)
        is_stale, is_revoked = launch_now.digest != member.launched, bool(set(member.given) - launch_now.secrets.keys())
        if is_stale != member.is_stale or (is_revoked and member.order in (None, "wake")):
            with grounds.registry.editing() as edit:
                if (now := edit.members.get(habitat_id)) and now.launched == member.launched:
                    is_free = is_revoked and now.order in (None, "wake")
                    edit.set(habitat_id, is_stale=is_stale, order="restart" if is_free else now.order)
                    edit.nudge(member.job_id)
