"""A Task as MCP shows it: a tool's result, a question for the user, or a task of the Tasks extension."""

import shlex
from collections.abc import Mapping
from typing import Any

from mcp import types

from umwelten.api.habitat.deciding import Verdict, decide
from umwelten.api.habitat.mcp_call import Call
from umwelten.api.habitat.ui_resources import as_contents
from umwelten.core.handle import TaskHandle
from umwelten.core.task import OPEN_STATES, Approval, Task
from umwelten.habitat.a2a_view import question
from umwelten.habitat.artifacts import url_of
from umwelten.infra.json_types import Json
from umwelten.infra.times import timestamp

POLL_MILLISECONDS = 500


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict[str, types.ElicitResult] = {}


async def get_task(call: Call, params: TaskParams) -> Json:
    task = await (await call.visit.door.handle(call.visit.user, params.task_id)).describe()
    found = summary(task)
    if found["status"] == "completed":
        found["result"] = result_of(call, task)
    return found | ({"inputRequests": questions(call, task)} if task.approvals else {})


async def update_task(call: Call, params: TaskParams) -> Json:
    await hear(call, await call.visit.door.handle(call.visit.user, params.task_id), params.input_responses)
    return {}


async def cancel_task(call: Call, params: TaskParams) -> Json:
    await (await call.visit.door.handle(call.visit.user, params.task_id)).cancel()
    return {}


async def hear(call: Call, handle: TaskHandle, responses: Mapping[str, Any]) -> None:
    for approval_id, response in responses.items():
        if isinstance(response, types.ElicitResult):
            is_yes = response.action == "accept" and (response.content or {}).get("approve", True) is True
            await decide(handle, call.visit.user, Verdict(is_yes, [approval_id]))


def summary(task: Task) -> Json:
    """In this extension a tool that failed has `completed`, with an error as its result."""
    status = {"completed": "completed", "failed": "completed", "canceled": "cancelled"}.get(task.state, "working")
    return {
        "taskId": task.id,
        "status": "input_required" if task.approvals else status,
        "statusMessage": task.error or task.waiting_for or task.state,
        "createdAt": timestamp(task.created_at.timestamp()),
        "lastUpdatedAt": timestamp(task.changed_at.timestamp()),
        "ttlMs": None,
        "pollIntervalMs": POLL_MILLISECONDS,
    }


def questions(call: Call, task: Task) -> Json:
    return {each.id: {"method": "elicitation/create", "params": _asking(call, each)} for each in task.approvals}


def result_of(call: Call, task: Task) -> Json:
    origin = call.visit.origin
    content: list[Json] = [{"type": "resource", "resource": as_contents(each)} for each in task.artifacts if each.uri]
    content.append({"type": "text", "text": _text(call, task)})
    content += [
        {"type": "resource_link", "uri": url_of(each.file, origin), "name": each.name, "mimeType": each.media_type}
        for each in task.artifacts
        if each.file
    ]
    about = {"umwelten/taskId": task.id, "umwelten/contextId": task.context_id, "umwelten/state": task.state}
    is_error = task.state != "completed" and bool(task.approvals or task.state not in OPEN_STATES)
    return {"resultType": "complete", "content": content, "isError": is_error, "_meta": about}


def _text(call: Call, task: Task) -> str:
    origin = call.visit.origin
    if task.approvals:
        asked = "\n".join(question(each, origin) for each in task.approvals)
        ways = f"a POST to {origin}/api/tasks/{task.id}/approve"
        if call.visit.user.is_operator:
            ways += f" or `umwelten tasks approve {task.id} -w {shlex.quote(str(call.visit.door.directory.root))}`"
        how = "" if all(each.connect for each in task.approvals) else f" They approve with {ways}."
        return f"This waits for the user: {asked}\n{how.strip()} Then wait_for_task with {task.id} gives the result."
    if task.state in OPEN_STATES:
        return f"This is still running. wait_for_task with {task.id} gives the result."
    return task.answer if task.answer is not None else task.error or f"Task {task.id} was canceled."


def _asking(call: Call, approval: Approval) -> Json:
    message = question(approval, call.visit.origin)
    if approval.connect and call.can_ask("url"):
        return {"mode": "url", "message": message, "url": f"{call.visit.origin}/connect/{approval.connect}"}
    return {"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}}
