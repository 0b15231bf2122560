"""/v1: a Habitat as an OpenAI model."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import AsyncGenerator

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse

from umwelten.api.common.refusals import Refusal
from umwelten.api.common.streaming import DONE, Events, frame
from umwelten.api.habitat.door import RETRY_SOON, TheDoor, Visit
from umwelten.api.habitat.following import Said, follow
from umwelten.api.habitat.openai_requests import CompletionRequest, Turn, begin, remember
from umwelten.core.response import TokenUsage
from umwelten.core.task import OPEN_STATES, Task
from umwelten.habitat.a2a_view import question
from umwelten.habitat.artifacts import url_of
from umwelten.infra.json_types import Json

router = APIRouter(prefix="/v1", tags=["OpenAI"])


@router.get("/models")
async def models(door: TheDoor) -> Json:
    return {"object": "list", "data": [await model(door.habitat.name, door)]}


@router.get("/models/{name:path}")
async def model(name: str, door: TheDoor) -> Json:
    """Every name means this Habitat."""
    return {"id": name, "object": "model", "created": int(door.started_at), "owned_by": "umwelten"}


@router.post("/chat/completions")
async def completions(body: CompletionRequest, request: Request, visit: Visit) -> Response:
    """One turn of the Habitat, with its own tools. `x-task-id` names the Task."""
    turn = await begin(visit, body, request.headers)
    name = str(uuid.uuid4()) if isinstance(turn, str) else turn.handle.id
    head = {"id": f"chatcmpl-{name}", "created": int(time.time()), "model": body.model or visit.door.habitat.name}
    headers = {} if isinstance(turn, str) else {"x-task-id": name}
    if body.stream:
        return Events(_chunks(visit, body, turn, head, is_kept="idempotency-key" in request.headers), headers)
    reply, ending, usage = turn, "stop", TokenUsage()
    if isinstance(turn, Turn):
        await visit.door.rest(turn.handle)
        task = await turn.handle.describe()
        if refusal := _failure(task):
            raise refusal
        reply, ending, usage = (
            await _whole(body, turn, task) + _postscript(task, visit.origin),
            _ending(task),
            task.token_usage,
        )
        await remember(visit, body, task, reply := reply.strip())
    choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": ending}
    return JSONResponse(
        head | {"object": "chat.completion", "choices": [choice], "usage": _usage(usage)}, headers=headers
    )


async def _chunks(
    visit: Visit, body: CompletionRequest, turn: Turn | str, head: Json, *, is_kept: bool
) -> AsyncGenerator[bytes, None]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(ending: str | None = None, **delta: str) -> bytes:
        return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]})

    if isinstance(turn, str):
        yield chunk(role="assistant", content=turn) + chunk("stop") + DONE
        return
    told: list[str] = []
    step = None
    try:
        yield chunk(role="assistant", content="")
        async with contextlib.aclosing(follow(visit.door, turn.handle, turn.cursor)) as items:
            async for said in items:
                if isinstance(said, Said) and said.kind == "reasoning":
                    yield chunk(reasoning_content=said.text)
                elif isinstance(said, Said) and body.output_schema is None:  # an object may yet be repaired
                    told.append(("\n\n" if told and (said.step != step or said.begins_anew) else "") + said.text)
                    step = said.step
                    yield chunk(content=told[-1])
    except (asyncio.CancelledError, GeneratorExit):
        if not (is_kept or visit.door.is_draining):  # hanging up is how such a client says stop
            visit.door.watch(turn.handle.cancel())
        raise
    task = await turn.handle.describe()
    if refusal := _failure(task):
        yield frame(refusal.body("/v1/"))
        return
    rest = ("" if told else await _whole(body, turn, task)) + _postscript(task, visit.origin)
    rest = rest if told else rest.strip()
    await remember(visit, body, task, "".join(told) + rest)
    counted = body.stream_options and body.stream_options.include_usage
    usage = frame(head | {"choices": [], "usage": _usage(task.token_usage)}) if counted else b""
    yield (chunk(content=rest) if rest else b"") + chunk(_ending(task)) + usage + DONE


async def _whole(body: CompletionRequest, turn: Turn, task: Task) -> str:
    return (await turn.handle.result()).content if task.answer and body.output_schema else task.answer or ""


def _failure(task: Task) -> Refusal | None:
    if task.state == "completed" or task.approvals:
        return None
    if task.state in OPEN_STATES:
        return Refusal(503, f"The server is stopping. Task {task.id} goes on.", RETRY_SOON)
    return Refusal(502, task.error or f"Task {task.id} was canceled", {"x-should-retry": "false", "x-task-id": task.id})


def _postscript(task: Task, origin: str) -> str:
    """What this protocol has no field for."""
    if task.approvals:
        asked = "\n".join(question(each, origin) for each in task.approvals)
        return f"\n\n{asked}\n\nAnswer yes to go on, or no."
    return "".join(f"\n\n{each.name}: {url_of(each.file, origin)}" for each in task.artifacts if each.file)


def _ending(task: Task) -> str:
    return task.finish_reason if task.finish_reason in ("length", "content_filter") else "stop"


def _usage(usage: TokenUsage) -> Json:
    counts = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    return counts | {"total_tokens": usage.total}
