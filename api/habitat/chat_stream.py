"""A Task as a Vercel UI message stream. The message has the Task's id."""

import contextlib
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence

from umwelten.api.common.streaming import DONE, frame
from umwelten.api.habitat.door import Visit
from umwelten.api.habitat.following import Said, follow
from umwelten.api.habitat.ui_resources import as_contents
from umwelten.core.context import parse_arguments
from umwelten.core.events import ArtifactEvent, Event, ProgressEvent, ToolCallEvent, ToolResultEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.task import Approval, Task
from umwelten.habitat.a2a_view import approval_entry, usage_of
from umwelten.habitat.artifacts import url_of
from umwelten.infra.json_types import Json

HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
CLOSING = "The server is stopping. The Task goes on, and its stream can be resumed."


async def text_frames(text: str) -> AsyncGenerator[bytes, None]:
    part = [{"type": "text-start"}, {"type": "text-delta", "delta": text}, {"type": "text-end"}]
    start = {"type": "start", "messageId": str(uuid.uuid4())}
    yield frame(start, *(chunk | {"id": "text"} for chunk in part), {"type": "finish"}) + DONE


async def task_frames(
    visit: Visit, handle: TaskHandle, after: int, decided: Sequence[tuple[Approval, bool]] = ()
) -> AsyncGenerator[bytes, None]:
    writer = _Writer(handle.id, visit.origin)
    yield frame({"type": "start", "messageId": handle.id})
    for approval, is_yes in decided:
        if approval.task_id != handle.id:  # its result goes to the sub-agent, and its part would stay open
            ending = (
                {"type": "tool-output-available", "output": "approved"} if is_yes else {"type": "tool-output-denied"}
            )
            yield frame(ending | {"toolCallId": _call_id(approval)})
    async with contextlib.aclosing(follow(visit.door, handle, after)) as items:
        async for item in items:
            if data := frame(*(writer.text(item) if isinstance(item, Said) else writer.event(item))):
                yield data
    yield frame(*writer.ending(await handle.describe())) + DONE


class _Writer:
    def __init__(self, task_id: str, origin: str) -> None:
        self._task_id, self._origin = task_id, origin
        self._open: tuple[str, int, str] | None = None
        """The kind, step and id of the part that is being written."""
        self._parts = 0
        self._is_in_step = self._has_results = False

    def text(self, said: Said) -> Iterator[Json]:
        if self._open is None or self._open[:2] != (said.kind, said.step) or said.begins_anew:
            yield from self._close_part()
            yield from self._enter_step()
            if said.begins_anew:
                yield {"type": "data-retry", "data": {"kind": said.kind}}
            self._parts += 1
            self._open = said.kind, said.step, f"{said.kind}-{said.step}-{self._parts}"
            yield {"type": f"{said.kind}-start", "id": self._open[2]}
        yield {"type": f"{said.kind}-delta", "id": self._open[2], "delta": said.text}

    def event(self, event: Event) -> Iterator[Json]:
        match event:
            case ToolCallEvent(step=step, name=name, arguments=arguments):
                yield from self._close_part()
                yield from self._enter_step()
                given = parse_arguments(arguments)
                yield _call(f"{self._task_id}-{step}", name, arguments if given is None else given)
            case ToolResultEvent(step=step, preview=preview, is_error=is_error):
                self._has_results = True
                kind, key = ("error", "errorText") if is_error else ("available", "output")
                yield {"type": f"tool-output-{kind}", "toolCallId": f"{self._task_id}-{step}", key: preview}
            case ProgressEvent(step=step, text=text):
                data = {"toolCallId": f"{self._task_id}-{step}", "text": text}
                yield {"type": "data-progress", "data": data, "transient": True}
            case ArtifactEvent(artifact=made) if made.file:
                yield {"type": "file", "url": url_of(made.file, self._origin), "mediaType": made.media_type}
            case ArtifactEvent(artifact=made):
                yield {"type": "data-ui-resource", "id": made.id, "data": as_contents(made)}

    def ending(self, task: Task) -> Iterator[Json]:
        yield from self._close_part()
        for approval in task.approvals:
            call_id = _call_id(approval)
            yield _call(call_id, approval.tool, approval.arguments)  # whole, and perhaps a sub-agent's
            yield {"type": "data-approval", "id": approval.id, "data": approval_entry(approval, self._origin)}
            yield {"type": "tool-approval-request", "approvalId": approval.id, "toolCallId": call_id}
        if self._is_in_step:
            yield {"type": "finish-step"}
        if task.state == "completed" or task.approvals:
            yield {"type": "finish", "messageMetadata": {"taskId": task.id, **usage_of(task)}}
        elif task.state == "canceled":
            yield {"type": "abort"}
        else:
            yield {"type": "error", "errorText": task.error or CLOSING}

    def _close_part(self) -> Iterator[Json]:
        if self._open:
            yield {"type": f"{self._open[0]}-end", "id": self._open[2]}
        self._open = None

    def _enter_step(self) -> Iterator[Json]:
        if self._is_in_step and self._has_results:
            yield {"type": "finish-step"}
        if self._has_results or not self._is_in_step:
            yield {"type": "start-step"}
        self._is_in_step, self._has_results = True, False


def _call_id(approval: Approval) -> str:
    return f"{approval.task_id}-{approval.step}"


def _call(call_id: str, name: str, arguments: object) -> Json:
    return {"type": "tool-input-available", "toolCallId": call_id, "toolName": name, "input": arguments}
