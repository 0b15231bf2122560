"""A tool step: run the function under its claim, and commit whatever comes of it as the model's to read."""

import asyncio
import functools
import logging
from dataclasses import dataclass
from typing import Any

import pydantic_core

from umwelten.core import spans
from umwelten.core.artifact import UI_RESOURCES, carried_resource
from umwelten.core.context import READ_MORE
from umwelten.core.delegate import Delegate
from umwelten.core.errors import NotConnected, ToolError
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import MAX_MESSAGE_CHARS, Attachment, well_formed
from umwelten.core.plan import Plan
from umwelten.core.store import delegation, turns
from umwelten.core.store.steps import Claim
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park
from umwelten.core.turn.delegating import delegate
from umwelten.core.turn.executions import Interrupted, Step
from umwelten.core.turn.invocation import Invocation
from umwelten.core.turn.model_call import ModelCall
from umwelten.core.turn.read_more import read_more_tool
from umwelten.core.turn.running_call import RunningCall
from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

# How long a tool that was told to stop may take to do so. One that finishes instead keeps its result.
STOP_SECONDS = 2


@dataclass(frozen=True)
class _Result:
    content: str
    is_error: bool = True


async def tool_step(host: Host, task_id: str, number: int) -> Step[Plan]:
    equipment = await host.equip(task_id)
    unsafe = {name for name, tool in equipment.tools.items() if tool.effect == "once"}
    return Step(task_id, number, functools.partial(_attempt, host, equipment), unsafe)


async def call_tool(host: Host, task_id: str, number: int) -> Plan | None:
    """See to it that the call has its result. If it was run here, say what remains of its round."""
    return await host.executions.run(await tool_step(host, task_id, number))


async def _attempt(host: Host, equipment: Equipment, claim: Claim, stop: asyncio.Future[None]) -> Plan:
    with spans.tool_call(claim, equipment.tools.get(claim.step.name)) as record:
        try:
            result = await _run(host, equipment, claim, stop)
            if isinstance(result, Delegate):
                return await delegate(host, equipment, claim, result)
        except Interrupted:
            raise
        except Exception as error:
            result = _failure(error)
        if isinstance(result, _Result):
            result = _Result(_storable(result.content), result.is_error)
            record(result.content, result.is_error)
    if isinstance(result, Park):
        reason = None if result.reason is None else _storable(str(result.reason))
        plan = await host.executions.commit(turns.park_tool, claim, reason, result._connect)
        host.feed.publish(claim.task.id, is_end=True)
        return plan
    assert isinstance(result, _Result)
    return await host.executions.commit(turns.finish_tool, claim, result.content, result.is_error)


async def _run(host: Host, equipment: Equipment, claim: Claim, stop: asyncio.Future[None]) -> _Result | Park | Delegate:
    assert claim.step.call is not None
    tool = await _find(host, equipment, claim, stop)
    approved = bool(claim.step.approved)
    if tool.needs_approval and not approved:  # it has come to need approval since the call was planned
        return Park()
    task, running = claim.task, RunningCall(host, equipment, claim)
    canceled, processes, child = running.canceled, running.processes, claim.step.child_task_id
    answer = await host.database.read(delegation.answer_of, child) if child else None
    key = f"{task.id}:{claim.step.number}"
    context = ToolContext(
        task.id, task.session_id, task.user_id, key, approved, canceled, task.spec.is_operator, answer, running
    )
    invocation = Invocation(tool.bind(claim.step.call.arguments, context), context, equipment.loops.get(tool.name))
    endings: list[asyncio.Future[Any]] = [invocation.outcome, stop]
    await asyncio.wait(endings, timeout=tool.timeout, return_when=asyncio.FIRST_COMPLETED)
    if invocation.outcome.done():
        value, error = invocation.outcome.result()
        if isinstance(error, asyncio.CancelledError):  # not by us: the caller's event loop is ending
            raise Interrupted
        if isinstance(error, NotConnected):
            return Park(str(error), error.provider)
        if isinstance(value, Park):
            is_repeat = approved and not value._is_further
            return _Result(f"{tool.name} asked for approval again, after it had been given.") if is_repeat else value
        if isinstance(value, dict) and isinstance(value.get(UI_RESOURCES), list):
            return _success(await in_thread(functools.partial(_publish_resources, running, value)))
        if isinstance(value, Delegate):
            return value
        return _failure(error) if error else _success(value)

    why = "its turn was canceled" if stop.done() else f"it took more than {tool.timeout:g} s"
    canceled.set()
    for process in processes:
        process.end_group()
    invocation.interrupt()
    await asyncio.wait([invocation.outcome], timeout=STOP_SECONDS)
    if not invocation.outcome.done():
        return _Result(f"This call was given up because {why}. It may still be running: its outcome is unknown.")
    value, error = invocation.outcome.result()
    stopped = f"This call was stopped because {why}. It may have done part of its work."
    if error or isinstance(value, Park | Delegate):
        return _Result(stopped)
    return _Result(f"{stopped} It returned: {_success(value).content}") if processes else _success(value)


async def _find(host: Host, equipment: Equipment, claim: Claim, stop: asyncio.Future[None]) -> AnyTool:
    assert claim.step.call is not None
    if claim.step.name == READ_MORE:
        return read_more_tool(host, (await ModelCall(host, equipment, claim, stop).connect()).caps)
    if found := equipment.tools.get(claim.step.name):
        return found
    known = f"The tools are: {', '.join(equipment.tools)}" if equipment.tools else "There are no tools"
    raise ToolError(f'There is no tool named "{one_line(claim.step.call.name, 100)}". {known}.')


def _publish_resources(running: RunningCall, result: dict[str, Any]) -> dict[str, Any]:
    """The model is told only their names. One that is not valid must not hide that the tool has done its work."""
    told = []
    for number, given in enumerate(result[UI_RESOURCES]):
        try:
            running.publish(resource := carried_resource(running.artifact_id(number), given))
            told.append(f"{resource.uri} is shown to the user")
        except ToolError as error:
            told.append(str(error))
    return result | {UI_RESOURCES: told}


def _success(value: object) -> _Result:
    if isinstance(value, Attachment):
        value = value.text or f"[{value.name} is an image or a scan, which a tool's result cannot carry.]"
    if isinstance(value, str):
        return _Result(value, is_error=False)
    try:
        return _Result(pydantic_core.to_json(value, fallback=str).decode(), is_error=False)
    except ValueError:  # the tool has done its work, and a result that JSON cannot hold must not hide that
        return _Result(repr(value), is_error=False)


def _failure(error: BaseException) -> _Result:
    if isinstance(error, ToolError | UmweltenError):
        return _Result(str(error))
    log.debug("A tool raised", exc_info=error)
    return _Result(f"{type(error).__name__}: {error}")


def _storable(content: str) -> str:
    if len(content) > MAX_MESSAGE_CHARS:
        content = f"{content[:MAX_MESSAGE_CHARS]}\n[{len(content) - MAX_MESSAGE_CHARS} more characters were not kept.]"
    return well_formed(masked(content))
