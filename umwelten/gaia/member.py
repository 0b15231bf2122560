"""A member of the fleet: a habitat's entry, and where its lifecycle stands. Stored as JSON; add only defaults."""

from typing import Any, Literal, cast, get_args

from pydantic import BaseModel, ConfigDict

from umwelten.gaia.entry import Entry
from umwelten.gaia.problems import Problem, ProblemName

Phase = Literal[
    "dormant", "stopped", "queued", "starting", "provisioning", "awake", "draining", "stopping", "restarting"
]
Order = Literal["wake", "stop", "restart", "remove", "purge"]

PROBLEMS: tuple[str, ...] = get_args(ProblemName)
UP = ("starting", "provisioning", "awake", "draining", "stopping")
"""It has a container, or is about to, and so a place under the cap."""
RETRIED = ("restarting", "no-docker")
"""It is tried again by itself, at `retry_at`."""


class Announced(BaseModel):
    digest: str | None = None
    """Of what the SaaS registry last accepted."""
    at: float | None = None
    agent_key: str | None = None
    failures: int = 0
    retry_at: float = 0
    error: str | None = None


class Member(BaseModel):
    model_config = ConfigDict(frozen=True)

    entry: Entry
    job_id: str
    key: str
    """Its HABITAT_API_KEY, sealed."""
    volume: str
    state: Phase | ProblemName = "dormant"
    order: Order | None = None
    """What it has been asked to do next. The last one wins, but nothing outweighs a removal."""
    changed_at: float = 0
    error: str | None = None
    log: str = ""
    port: int | None = None
    """The last one that it had."""
    queued_at: float = 0
    ready_at: float | None = None
    last_activity_at: float | None = None
    failures: int = 0
    retry_at: float = 0
    wake_at: float | None = None
    """When its schedules next need it."""
    card: dict[str, Any] | None = None
    has_container: bool = False
    """It is set before one is made, and cleared after that is removed."""
    launched: str | None = None
    """The digest of what its container was started with."""
    given: list[str] = []
    """The secrets that its container has."""
    taken_back: list[str] = []
    """Secrets of which an imported volume may still hold a copy."""
    is_stale: bool = False
    """Its container was started with something that has changed since."""
    refreshes: int = 0
    refreshed: int = 0
    bundled: list[str] = []
    """The repositories of Gaia's machine that its volume has clones of."""
    seeded_refresh: int = 0
    seeded_bundles: list[str] = []
    """What those two become once the container that is starting is ready."""
    is_copy: bool = False
    inherits: bool = False
    """It comes from registry.json, and the container and volume that it had there are yet to be taken over."""
    unpack: str | None = None
    """The exported file from which its volume is yet to be filled."""
    export_to: str | None = None
    export_error: str | None = None
    announced: Announced = Announced()

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def is_leaving(self) -> bool:
        return self.order in ("remove", "purge")

    @property
    def takes_requests(self) -> bool:
        return self.state == "awake" and self.order in (None, "wake")

    def problem(self) -> Problem:
        owed = {"stop": "stopped", "remove": "removed", "purge": "removed"}.get(self.order or "")
        cause = f"{self.id} is in the state {self.state}: {self.error}"
        cause += f". It will be {owed} as soon as that can be done" if owed else ""
        return Problem(cast("ProblemName", self.state), cause, self.log)

    def waiting_for(self) -> str:
        """In words that follow "waits for"."""
        if self.state in (*RETRIED, *PROBLEMS):
            return f"its habitat to be started again. {self.error}"
        reasons = {"queued": "a place among the awake habitats", "stopped": "its habitat, which has been stopped"}
        return reasons.get(
            self.state, "its habitat to be provisioned" if self.state == "provisioning" else "its habitat to wake"
        )
