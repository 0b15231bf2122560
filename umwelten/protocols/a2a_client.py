"""Talking to an A2A agent, in 1.0 or 0.3, and following its Task through dropped connections and restarts."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import A2ACardResolver
from a2a.client.errors import A2AClientError
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError, InternalError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from umwelten.infra.errors import InputError, ServiceError, one_line
from umwelten.infra.routes import client_options
from umwelten.protocols.a2a_names import ENDED, PARKED, RESTART, WAITING_FOR, short_state

T = TypeVar("T")

# How long an agent that has a Task of ours may be away, and one that has not.
OUTAGE_SECONDS = 15 * 60
FIRST_CONTACT_SECONDS = 10
SILENCE_SECONDS = 120
LONGEST_PAUSE_SECONDS = 5
_UNAUTHORIZED = "needs a token, or does not accept this one"
_FAILURES = (A2AError, httpx.HTTPError, ParseError, ValueError)

logging.getLogger("a2a").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Reply:
    """Where a remote Task has come to rest. A plain Message counts as a completed one without an id."""

    state: str
    text: str
    task_id: str | None = None
    approvals: Sequence[Mapping[str, Any]] = ()
    files: Sequence[Mapping[str, str]] = ()
    waiting_for: str | None = None
    awaits_sign_in: bool = False
    """It goes on by itself, once its user has been to the address in `text`."""


@dataclass
class Listener:
    on_task: Callable[[str], Awaitable[None]] | None = None
    on_text: Callable[[str], None] = field(default=lambda _: None)
    """Gets all the text of the current answer so far."""
    on_outage: Callable[[str], None] = field(default=lambda _: None)


class RemoteAgent:
    def __init__(self, url: str, token: str | None) -> None:
        self._http = httpx.AsyncClient(**client_options(self._checked(url), SILENCE_SECONDS))
        self._move(url, token)
        self.name, self.first_contact_seconds = self.url, FIRST_CONTACT_SECONDS
        self.locate: Callable[[], Awaitable[tuple[str, str | None]]] | None = None
        """For an agent whose address and token do not last: gives new ones after each failure."""

    @staticmethod
    def _checked(url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/]+\S*", url := url.strip()):
            raise InputError(f'An agent is reached at an http or https URL, not "{one_line(url, 80)}"')
        return re.sub(r"(/a2a|/\.well-known/agent(-card)?\.json)?/*$", "", url, count=1)

    def _move(self, url: str, token: str | None) -> None:
        if (token := (token or "").strip()) and not re.fullmatch(r"[!-~]+", token):
            raise InputError("The token holds spaces or characters that no token has")
        self.url = self._checked(url)
        self._http.headers.update({"authorization": f"Bearer {token}"} if token else {})
        self._client: Client | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def connect(self) -> None:
        await self._patiently(self._connected, self.first_contact_seconds, Listener())

    async def send(self, message: Mapping[str, Any], listener: Listener) -> Reply:
        """`message` is in 1.0 JSON. It is sent again only while no Task has come of it, and with the same id."""
        request = ParseDict({"message": {"role": "ROLE_USER", **message}}, a2a.SendMessageRequest())
        known = [request.message.task_id] if request.message.task_id else []

        async def attempt() -> Reply | str:
            has_begun = False
            try:
                async for found in self._stream(request, listener):
                    if isinstance(found, Reply):
                        return found
                    has_begun, known[:] = True, [found]
                    if listener.on_task:
                        await listener.on_task(found)
            except _FAILURES:
                if not has_begun:
                    raise
            if not known:
                raise A2AClientError("Its stream ended without a Task")
            return known[0]

        outcome = await self._patiently(attempt, OUTAGE_SECONDS if known else self.first_contact_seconds, listener)
        return outcome if isinstance(outcome, Reply) else await self.follow(outcome, listener)

    async def begin(self, message: Mapping[str, Any]) -> Reply:
        """Send it, and give its Task as it is then."""
        request = ParseDict({"message": {"role": "ROLE_USER", **message}}, a2a.SendMessageRequest())

        async def attempt() -> Reply | str:
            async with contextlib.aclosing(self._stream(request, Listener())) as stream:
                return await anext(stream)

        found = await self._patiently(attempt, self.first_contact_seconds, Listener())
        return found if isinstance(found, Reply) else await self.look(found)

    async def look(self, task_id: str, listener: Listener | None = None) -> Reply:
        async def get() -> a2a.Task:
            return await (await self._connected()).get_task(a2a.GetTaskRequest(id=task_id))

        return _reply(await self._patiently(get, OUTAGE_SECONDS, listener or Listener()))

    async def follow(self, task_id: str, listener: Listener) -> Reply:
        pause, told = 0.1, None
        while (reply := await self.look(task_id, listener)).state not in (*ENDED, *PARKED):
            if told != (told := reply.waiting_for) and told:
                listener.on_outage(f"Task {task_id} waits for {told}")
            await asyncio.sleep(pause := min(pause * 1.5, LONGEST_PAUSE_SECONDS))
        return reply

    async def cancel(self, task_id: str) -> None:
        async def ask() -> None:
            await (await self._connected()).cancel_task(a2a.CancelTaskRequest(id=task_id))

        with contextlib.suppress(ServiceError):
            await self._patiently(ask, 0, Listener())

    async def _stream(self, request: a2a.SendMessageRequest, listener: Listener) -> AsyncGenerator[Reply | str, None]:
        """Gives the Task's id once it is known, or a Reply if there is to be no Task."""
        said, task_id = "", ""
        async for event in (await self._connected()).send_message(request):
            if event.HasField("message"):
                yield Reply("completed", _text(event.message.parts))
            elif not task_id:
                yield (task_id := event.task.id or event.status_update.task_id or event.artifact_update.task_id)
            status, chunk = event.status_update.status, event.artifact_update
            if status.state == a2a.TASK_STATE_WORKING and (more := _text(status.message.parts)):
                listener.on_text(said := ("" if RESTART in event.status_update.metadata else said) + more)
            elif more := _text(chunk.artifact.parts):
                listener.on_text(said := (said if chunk.append else "") + more)

    async def _connected(self) -> Client:
        if self._client is None:
            card = await A2ACardResolver(self._http, self.url).get_agent_card()
            here = httpx.URL(self.url)
            for interface in card.supported_interfaces:  # the token goes where we were told, not where a card says
                named = httpx.URL(interface.url)
                if (named.scheme, named.netloc) != (here.scheme, here.netloc):
                    is_ours = named.path.endswith("/a2a")
                    interface.url = f"{self.url}/a2a" if is_ours else str(here.copy_with(raw_path=named.raw_path))
            config = ClientConfig(httpx_client=self._http, polling=True)
            self.name, self._client = card.name, ClientFactory(config).create(card)
        return self._client

    async def _patiently(self, work: Callable[[], Awaitable[T]], seconds: float, listener: Listener) -> T:
        deadline, pause, has_moved = time.monotonic() + seconds, 0.0, False
        while True:
            try:
                return await work()
            except _FAILURES as error:
                cause, is_passing = _explained(error)
                may_have_expired = self.locate and cause == _UNAUTHORIZED and not has_moved
                if not may_have_expired and (not is_passing or time.monotonic() > deadline):
                    raise ServiceError(f"{self.url} {cause}") from None
                if not (pause or may_have_expired):
                    listener.on_outage(f"{self.url} {cause}; trying again")
            await asyncio.sleep(pause := min(pause * 2 or 0.2, LONGEST_PAUSE_SECONDS))
            if self.locate:
                began = time.monotonic()
                self._move(*await self.locate())
                deadline, has_moved = deadline + time.monotonic() - began, cause == _UNAUTHORIZED


def _explained(error: BaseException) -> tuple[str, bool]:
    """The cause, and whether it may pass."""
    cause = error.__cause__ or error
    if isinstance(cause, httpx.HTTPStatusError):
        status = cause.response.status_code
        if status == 401:
            return _UNAUTHORIZED, False
        return f"answered with the status {status}{_cause_in(cause.response)}", status == 429 or status >= 500
    if isinstance(cause, httpx.TransportError):
        return f"does not answer ({one_line(cause, 120) or type(cause).__name__})", True
    return f"refused: {one_line(error, 300)}", isinstance(error, InternalError)


def _cause_in(response: httpx.Response) -> str:
    with contextlib.suppress(httpx.ResponseNotRead, ValueError, LookupError, TypeError):
        return f": {one_line(response.json()['error'], 300)}"
    return ""


def _text(parts: Sequence[a2a.Part]) -> str:
    return "".join(part.text for part in parts)


def _reply(task: a2a.Task) -> Reply:
    state, parts = short_state(a2a.TaskState.Name(task.status.state)), task.status.message.parts
    made = [(artifact, part) for artifact in task.artifacts for part in artifact.parts]
    texts = [_text(parts), *(_text(artifact.parts) for artifact in task.artifacts)]
    data: list[Any] = [MessageToDict(part.data) for part in parts if part.HasField("data")]
    asked = [each for found in data if isinstance(found, dict) for each in found.get("approvals") or ()]
    return Reply(
        state,
        "\n\n".join(dict.fromkeys(filter(None, texts))),
        task.id,
        [each for each in asked if isinstance(each, dict) and "id" in each and state == "input-required"],
        [{"name": part.filename or artifact.name, "url": part.url} for artifact, part in made if part.url],
        MessageToDict(task.metadata).get(WAITING_FOR),
        state == "auth-required" and any(isinstance(each, dict) and "connectUrl" in each for each in asked),
    )
