"""A Habitat's tools over MCP. Each call is a Task, under the same rules as a call that the model makes."""

import asyncio
import contextlib
import json
import uuid
from typing import Annotated

from mcp import types
from pydantic import Field

from umwelten.api.habitat import mcp_shell, mcp_tasks
from umwelten.api.habitat.door import Letter
from umwelten.api.habitat.following import follow
from umwelten.api.habitat.mcp_call import Call, said
from umwelten.core.errors import ToolError
from umwelten.core.events import ProgressEvent, ToolCallEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.routing import Route
from umwelten.habitat.session_list import LONE_CALL
from umwelten.habitat.tools.rules import usable
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread

ASK, WAIT = "ask", "wait_for_task"
# A client that takes tasks gets one for any tool that is not done by then.
QUICK_SECONDS = 1


@tool(name=ASK)
def _ask(message: str, contextId: str = "", messageId: str = "") -> tuple[str, str, str]:
    """Ask this agent, which uses its own tools and gives its answer.

    Args:
        contextId: Any name for the conversation. The same name continues it.
        messageId: Sent again, it gives the same answer and nothing is done twice.
    """
    return message, contextId, messageId


@tool(name=WAIT, effect="read")
def _wait(taskId: str, seconds: Annotated[float, Field(ge=0, le=3600)] = 50) -> tuple[str, float]:
    """Get the result of a call that was still running or waiting for the user."""
    return taskId, seconds


async def list_tools(call: Call, _: object) -> types.ListToolsResult:
    tools = [*map(_described, (await _tools(call)).values()), *await mcp_shell.tools(call)]
    return types.ListToolsResult.model_validate({"tools": tools})


async def call_tool(call: Call, params: types.CallToolRequestParams) -> Json:
    door, user = call.visit.door, call.visit.user
    if params.name == mcp_shell.SHOW and mcp_shell.has_shell(call):
        return await mcp_shell.show(call, params.arguments or {})
    if (found := (await _tools(call)).get(params.name)) is None:
        raise InputError(f'There is no tool "{one_line(params.name, 80)}"')
    try:
        given = [value for _, value in found.check(json.dumps(params.arguments or {}))]
        if params.request_state:  # it is only the Task's id: the store knows whose that is, and what it has asked
            handle: TaskHandle | str = await door.handle(user, params.request_state)
            assert isinstance(handle, TaskHandle)
            await mcp_tasks.hear(call, handle, params.input_responses or {})
        elif found is _wait:
            handle = await door.handle(user, given[0])
        else:
            handle = await (_turn(call, *given) if found is _ask else _lone_call(call, found, params.arguments or {}))
    except (ToolError, InputError) as error:
        return said(str(error), is_error=True)
    if isinstance(handle, str):
        return said(handle, is_error=False)
    patience = given[1] if found is _wait else None
    if call.takes_tasks and found is not _wait:
        patience = 0 if found is _ask else QUICK_SECONDS
    await _rest(call, handle, patience)
    task = await handle.describe()
    if call.takes_tasks and (task.ended_at is None or found is _ask):
        return {"resultType": "task", **mcp_tasks.summary(task)}
    if task.approvals and call.can_ask():
        return {
            "resultType": "input_required",
            "inputRequests": mcp_tasks.questions(call, task),
            "requestState": task.id,
        }
    return mcp_tasks.result_of(call, task)


async def _tools(call: Call) -> dict[str, AnyTool]:
    door, is_operator = call.visit.door, call.visit.user.is_operator

    def offered() -> list[AnyTool]:
        return usable(door.host.offering(is_operator=is_operator).tools.values(), door.directory)

    own: list[AnyTool] = [_ask, _wait]
    return {each.name: each for each in own + ([] if call.agent else await in_thread(offered))}


async def _turn(call: Call, message: str, context_id: str, message_id: str) -> TaskHandle | str:
    prefix = f"{call.agent}:" if call.agent else ""
    context_id = prefix + (context_id.removeprefix(prefix) or str(uuid.uuid4()))
    letter = Letter("mcp", context_id, message, (), message_id or None, call.visit.run_id, agent=call.agent)
    return await call.visit.door.send(call.visit.user, letter)


async def _lone_call(call: Call, found: AnyTool, arguments: Json) -> TaskHandle:
    door, user, name = call.visit.door, call.visit.user, f"{LONE_CALL}-{uuid.uuid4()}"
    async with door.admitting(user, door.task_id(user, name)):
        chat = await door.habitat._converse(name, user.id, LONE_CALL, Route, user.is_operator)
        return await chat.call_tool(
            found.name, arguments, found.name, {"message_id": name, "run_id": call.visit.run_id}
        )


async def _rest(call: Call, handle: TaskHandle, seconds: float | None) -> None:
    if "progress_token" not in (call.context.meta or {}):
        return await call.visit.door.rest(handle, seconds)
    count = 0
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds), contextlib.aclosing(follow(call.visit.door, handle)) as events:
            async for event in events:
                if isinstance(event, ProgressEvent | ToolCallEvent):
                    text = event.text if isinstance(event, ProgressEvent) else f"{event.name} {event.arguments}"
                    await call.context.session.report_progress(count := count + 1, None, one_line(text))
    return None


def _described(found: AnyTool) -> Json:
    hints = {"readOnlyHint": found.effect == "read", "idempotentHint": found.effect == "read"}
    return {"name": found.name, "description": found.description, "inputSchema": found.parameters, "annotations": hints}
