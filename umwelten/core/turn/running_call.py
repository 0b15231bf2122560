"""What a running tool can do to its own step. Its methods block, and are called from the tool's thread."""

import contextlib
import threading
import uuid
from dataclasses import dataclass, field

from umwelten.core.artifact import Artifact
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import well_formed
from umwelten.core.models.resolve import Model
from umwelten.core.response import Spend
from umwelten.core.store import artifacts, steps
from umwelten.core.store.steps import Claim
from umwelten.infra.database import DatabaseError
from umwelten.infra.processes import ProcessId


@dataclass
class RunningCall:
    host: Host
    equipment: Equipment
    claim: Claim
    canceled: threading.Event = field(default_factory=threading.Event)
    processes: list[ProcessId] = field(default_factory=list)

    def models(self) -> list[Model]:
        """The model that the Task is using, and the fallbacks that it has left."""
        task = self.claim.task
        if task.spec.call:
            return [self.host.default_model()]
        return [self.host.runner(each, self.equipment) for each in task.spec.models[task.course.model :]]

    def record_process(self, process: ProcessId) -> None:
        self.processes.append(process)
        with self.host.database.transaction("write") as tx:
            if not steps.record_process(tx, self.claim, process):
                self.canceled.set()

    def progress(self, text: str) -> None:
        with contextlib.suppress(DatabaseError), self.host.database.transaction("jot") as tx:
            if steps.lock_if_held(tx, self.claim):
                steps.record_progress(tx, self.claim.task, self.claim.step.number, well_formed(text))
        self.host.feed.publish(self.claim.task.id)

    def artifact_id(self, number: int = 0) -> str:
        """The same in every run of this call."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.claim.task.id}/{self.claim.step.number}/{number}"))

    def publish(self, artifact: Artifact) -> None:
        with self.host.database.transaction("write") as tx:
            artifacts.add(tx, self.claim.task, artifact)

    def record_spend(self, spend: Spend) -> None:
        with self.host.database.transaction("write") as tx:
            steps.record_spend(tx, self.claim, spend)
