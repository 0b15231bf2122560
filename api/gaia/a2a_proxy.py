"""/api/habitats/ID/a2a. A habitat that is awake speaks for itself, and Gaia speaks for one that is not."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator

import httpx2
from fastapi import APIRouter, Request, Response
from pydantic_core import to_json
from starlette.responses import JSONResponse

from umwelten.api.common.json_rpc import INVALID_PARAMS, INVALID_REQUEST, JSON_RPC_BODY, error_reply
from umwelten.api.common.refusals import Refusal
from umwelten.api.common.streaming import Events, frame
from umwelten.api.gaia import forwarding
from umwelten.api.gaia.letters import Call
from umwelten.api.gaia.office import Caller
from umwelten.api.gaia.proxy import reachable
from umwelten.api.habitat.door import RETRY_SOON
from umwelten.core.store.tables import AskRow
from umwelten.gaia import asks
from umwelten.gaia.member import PROBLEMS, Member
from umwelten.gaia.problems import Conflict, NoSuchHabitat
from umwelten.gaia.registry import Edit
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.json_types import Json
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread
from umwelten.protocols.a2a_names import ENDED, PARKED

router = APIRouter(tags=["Fleet proxy"])

NOT_CANCELABLE, UNSUPPORTED = -32002, -32004
_GETTING, _CANCELING = ("tasks/get", "GetTask"), ("tasks/cancel", "CancelTask")


@router.post("/api/habitats/{habitat_id}/a2a", openapi_extra=JSON_RPC_BODY)
async def a2a(habitat_id: str, request: Request, caller: Caller) -> Response:
    """A2A 1.0 and 0.3. A message to a dormant habitat is stored, and its Task is given at once."""
    member = reachable(caller, habitat_id)
    try:
        call = Call.of(request.state.json)
    except InputError as error:
        return JSONResponse(error_reply(INVALID_REQUEST, str(error)))
    try:
        if call.begins_a_task:
            return await _Exchange(request, caller, member, call.with_a_context()).begin()
        return await _Exchange(request, caller, member, call).go_on()
    except (NoSuchHabitat, Conflict):
        raise
    except InputError as error:
        return JSONResponse(call.refusing(INVALID_PARAMS, str(error)))


class _Exchange:
    def __init__(self, request: Request, caller: Caller, member: Member, call: Call) -> None:
        self._request, self._caller, self._call, self._id = request, caller, call, member.id
        self._fleet, self._database = caller.fleet, caller.office.grounds.database
        self._origin, self._task_id = forwarding.origin_of(request, caller, member), call.task_id or ""
        self._body = to_json(call.request)

    @property
    def _member(self) -> Member:
        return self._fleet.registry.find(self._id)

    async def begin(self) -> Response:
        task = self._call.as_task(self._id, self._caller.user.id)
        self._task_id, was_awake = task["id"], self._member.takes_requests
        ahead = await self._database.read(asks.count_undelivered, self._id)
        if was_awake and not (self._member.is_stale or ahead or self._row()):
            with contextlib.suppress(httpx2.TransportError):  # the habitat may have it by now, and takes it only once
                if reply := await forwarding.send(self._request, self._caller, self._member, "/a2a", self._body):
                    return forwarding.passed_back(reply)
        if not ((known := self._row()) and asks.state_of(known.task) in ENDED):
            await in_thread(lambda: self._fleet.order(self._id, "wake", lambda edit, _: self._store(edit, task)))
        if self._call.streams:
            return Events(self._events(task))
        if (was_awake or self._call.insists_on_waiting) and await self._is_with_the_habitat():
            return await self._forwarded()
        return JSONResponse(self._showing(self._row() or known, task))

    async def go_on(self) -> Response:
        call, row = self._call, self._row()
        if row and call.method in _GETTING and self._speaks_for(row):
            return JSONResponse(self._showing(row))
        if row and row.letter and call.method in _CANCELING:
            await in_thread(self._withdraw)
        if row and call.streams and row.letter:
            return Events(self._events(row.task))
        if row and not await self._is_with_the_habitat() and (row := self._row()) and (row.letter or row.is_final):
            return JSONResponse(self._for_an_ask(row))
        if not call.sends:
            forwarding.refuse_if_stopped(self._member)
        return await self._forwarded()

    def _row(self) -> AskRow | None:
        with self._database.transaction("read") as tx:
            return asks.find(tx, self._id, self._task_id, self._caller.asker)

    def _store(self, edit: Edit, task: Json) -> None:
        asker, limits = self._caller.asker, settings()
        is_full = asks.count_undelivered(edit.tx, self._id) >= limits.max_tasks
        if is_full or (
            not asker.is_operator and asks.count_undelivered(edit.tx, self._id, asker.id) >= limits.max_tasks_of_a_user
        ):
            raise Refusal(429, f"Too many messages are waiting for {self._id} to wake", RETRY_SOON)
        headers = forwarding.headers_for(self._request, self._caller, self._member) | {"accept": "application/json"}
        hook = self._call.webhook(task["id"], self._origin)
        asks.add(
            edit.tx, self._id, asker, task, {"request": self._call.as_letter(), "headers": headers, "webhook": hook}
        )

    def _withdraw(self) -> None:
        """Unless it may be on its way to the habitat, which then has to cancel it."""
        with self._fleet.registry.editing() as edit:
            row = asks.find(edit.tx, self._id, self._task_id, self._caller.asker)
            if row and row.letter and edit[self._id].state != "awake":
                asks.end(edit.tx, row, "canceled", None)
                edit.nudge(edit[self._id].job_id)

    def _speaks_for(self, row: AskRow) -> bool:
        """A dormant habitat has no Task that is still working, so a copy which says so is out of date."""
        if row.letter or row.is_final:
            return True
        is_current = asks.state_of(row.task) in (*ENDED, *PARKED) or self._member.state != "dormant"
        return is_current and not self._member.takes_requests

    async def _is_with_the_habitat(self) -> bool:
        """Waits for that, unless the habitat will not be there soon. False too if Gaia has the outcome."""

        def is_settled() -> bool:
            member, row = self._fleet.registry.members.get(self._id), self._row()
            return not (member and row and row.letter) or member.state in (*PROBLEMS, "stopped")

        await self._fleet.registry.until(self._id, is_settled)
        return not ((row := self._row()) and self._speaks_for(row) and (row.letter or asks.state_of(row.task) in ENDED))

    def _showing(self, row: AskRow | None, otherwise: Json | None = None) -> Json:
        task = row.task if row else otherwise or {}
        is_waiting = asks.state_of(task) not in (*ENDED, *PARKED) and not self._member.takes_requests
        return self._call.showing(task, self._origin, self._member.waiting_for() if is_waiting else None)

    def _for_an_ask(self, row: AskRow) -> Json:
        state, is_canceling = asks.state_of(row.task), self._call.method in _CANCELING
        if is_canceling and state == "canceled":
            return self._showing(row)
        cause = (
            f"Task {row.task_id} waits for {self._member.waiting_for()}"
            if row.letter
            else f"Task {row.task_id} is {state}"
        )
        return self._call.refusing(NOT_CANCELABLE if is_canceling else UNSUPPORTED, cause)

    async def _send(self) -> httpx2.Response:
        return await forwarding.wake_and_send(
            self._request, self._caller, self._id, "/a2a", self._body, is_repeatable=True
        )

    async def _forwarded(self) -> Response:
        return forwarding.passed_back(await self._send())

    async def _events(self, task: Json) -> AsyncGenerator[bytes, None]:
        """If it ends before the Task has, the client asks after the Task."""
        yield frame(self._showing(self._row(), task))
        with contextlib.suppress(UmweltenError, httpx2.TransportError):
            if not await self._is_with_the_habitat():
                if (row := self._row()) and not row.letter:
                    yield frame(self._call.ending(row.task))
                return
            reply, is_first = await self._send(), True
            try:
                # Not `aiter_lines`, which would also end a line at a U+2028 in somebody's text.
                async for event in httpx2.EventSource(reply, max_event_size=None):
                    if event.data:
                        if not (is_first and _is_a_task(event.data)):  # the stream has had its Task
                            yield f"data: {event.data}\n\n".encode()
                        is_first = False
            finally:
                await asyncio.shield(reply.aclose())


def _is_a_task(data: str) -> bool:
    with contextlib.suppress(ValueError):
        match json.loads(data):
            case {"result": {"kind": "task"} | {"task": _}}:
                return True
    return False
