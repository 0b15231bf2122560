"""The cap on how many habitats are awake: who gets a place, and who is asked to give one up."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from umwelten.gaia.member import UP, Member
from umwelten.gaia.registry import Edit

# A caller who has been told where a habitat is gets this long to arrive.
EXPECTED_SECONDS = 10


@dataclass(frozen=True)
class Sighting:
    """What an awake habitat last said of itself."""

    idle_since: float | None = None
    only_waits: bool = False


class Capacity:
    def __init__(self, most: int) -> None:
        self.most = most
        self.sightings: dict[str, Sighting] = {}
        self.expected: dict[str, float] = {}
        """When a caller was last sent to each."""

    def admit(self, edit: Edit) -> None:
        """Give the free places to those that have waited longest."""
        queue = sorted((each for each in edit.members.values() if _is_queued(each)), key=lambda each: each.queued_at)
        for member in queue[: max(0, self.most - len(self._counted(edit.members)))]:
            edit.set(member.id, state="starting", order=None)
            edit.nudge(member.job_id)

    def shortage(self, members: Mapping[str, Member]) -> int:
        """How many more have to leave."""
        staying = [each for each in self._counted(members) if each.state not in ("draining", "stopping")]
        return len(staying) + sum(map(_is_queued, members.values())) - self.most

    def to_evict(self, members: Mapping[str, Member]) -> list[str]:
        """Those that have been idle longest."""
        seen = ((self.sightings.get(each.id, Sighting()).idle_since, each) for each in members.values())
        idle = sorted((since, each.id) for since, each in seen if since and each.state == "awake")
        free = [habitat_id for since, habitat_id in idle if not self.is_expected(habitat_id, since)]
        return free[: max(0, self.shortage(members))]

    def is_expected(self, habitat_id: str, idle_since: float) -> bool:
        return max(idle_since, time.time() - EXPECTED_SECONDS) < self.expected.get(habitat_id, 0)

    def _counted(self, members: Mapping[str, Member]) -> list[Member]:
        """Else a full fleet whose habitats all wait for dormant peers would wait forever."""
        waiting = {name for name, seen in list(self.sightings.items()) if seen.only_waits}
        return [
            each for each in members.values() if each.state in UP and not (each.state == "awake" and each.id in waiting)
        ]


def _is_queued(member: Member) -> bool:
    return member.state == "queued" and member.order in (None, "wake")
