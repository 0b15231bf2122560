"""A Task as an A2A stream. Text comes as chunks of the answer's artifact in 1.0, and as status messages in 0.3."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import ParseDict

from umwelten.api.habitat import a2a_tasks
from umwelten.api.habitat.door import Visit
from umwelten.api.habitat.following import Said, follow
from umwelten.core.events import ArtifactEvent, Event, ProgressEvent, StatusEvent, ToolCallEvent, ToolResultEvent
from umwelten.core.handle import TaskHandle
from umwelten.habitat.a2a_view import ANSWER, a2a_artifact
from umwelten.protocols.a2a_names import ENDED, PARKED, RESTART

Update = a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent


async def updates(visit: Visit, handle: TaskHandle, after: int, version: str) -> AsyncGenerator[Update, None]:
    yield (task := await a2a_tasks.get(visit, handle.id))
    teller = _Teller(task, version, visit.origin)
    async with contextlib.aclosing(follow(visit.door, handle, after)) as items:
        async for item in items:
            if update := teller.text(item) if isinstance(item, Said) else teller.event(item):
                yield update
    task = await a2a_tasks.get(visit, handle.id)
    if a2a_tasks.state_of(task) in (*ENDED, *PARKED):  # else the server is closing, and the client resubscribes
        if answer := next((each for each in task.artifacts if each.artifact_id == ANSWER), None):
            yield teller.last_chunk(answer)
        yield a2a.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status)


class _Teller:
    def __init__(self, task: a2a.Task, version: str, origin: str) -> None:
        self._ids: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
        self._version, self._origin = version, origin
        self._step: int | None = None
        self._told: list[str] = []
        self._count = 0
        self._is_working = task.status.state == a2a.TASK_STATE_WORKING

    def text(self, said: Said) -> Update | None:
        if said.kind != "text":
            return None
        goes_on, self._step = said.step == self._step and not said.begins_anew, said.step
        self._told = self._told if goes_on else []
        self._told.append(said.text)
        if self._version == "1.0":
            return self._chunk(said.text, append=goes_on)
        self._count += 1
        update = self._working({RESTART: True} if said.begins_anew else {})
        message_id = f"{self._ids['task_id']}-text-{self._count}"
        parts = [a2a.Part(text=said.text)]
        update.status.message.CopyFrom(
            a2a.Message(message_id=message_id, role=a2a.ROLE_AGENT, parts=parts, **self._ids)
        )
        return update

    def event(self, event: Event) -> Update | None:
        match event:
            case StatusEvent(state="working") if not self._is_working:
                return self._working({})
            case ToolCallEvent() | ToolResultEvent() | ProgressEvent():
                return self._working({"umwelten.event": event.model_dump(mode="json", exclude={"cursor"})})
            case ArtifactEvent(artifact=artifact):
                whole = ParseDict(a2a_artifact(artifact, self._origin), a2a.Artifact())
                return a2a.TaskArtifactUpdateEvent(artifact=whole, last_chunk=True, **self._ids)
        return None

    def last_chunk(self, answer: a2a.Artifact) -> Update:
        is_told = self._version == "1.0" and self._told and "".join(self._told) == answer.parts[0].text
        update = self._chunk("", append=True) if is_told else self._chunk(answer.parts[0].text, append=False)
        update.last_chunk = True
        return update

    def _chunk(self, text: str, *, append: bool) -> a2a.TaskArtifactUpdateEvent:
        artifact = a2a.Artifact(artifact_id=ANSWER, name=None if append else ANSWER, parts=[a2a.Part(text=text)])
        return a2a.TaskArtifactUpdateEvent(artifact=artifact, append=append, **self._ids)

    def _working(self, metadata: dict[str, object]) -> a2a.TaskStatusUpdateEvent:
        self._is_working = True
        update = a2a.TaskStatusUpdateEvent(status=a2a.TaskStatus(state=a2a.TASK_STATE_WORKING), **self._ids)
        update.status.timestamp.GetCurrentTime()
        if metadata:
            ParseDict(metadata, update.metadata)
        return update
