"""`ask_remote_agent`. The remote Task's id is kept in the store, so a call that is run again only follows it."""

import asyncio
import contextlib
import hashlib
import importlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from umwelten.core.errors import ToolError
from umwelten.core.store import records, tasks
from umwelten.core.store.rows import TASKS
from umwelten.core.store.tables import TaskRow
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.agents.roster import find_agent, secrets_of, session_of
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.gaia_client import GaiaClient
from umwelten.habitat.tools.running import host_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import UmweltenError
from umwelten.infra.threads import in_thread
from umwelten.protocols.a2a_names import CHAIN, MAX_CHAIN, PARKED

if TYPE_CHECKING:
    from umwelten.habitat.host import HabitatHost
    from umwelten.protocols.a2a_client import RemoteAgent, Reply

KEPT_SECONDS = 90 * 24 * 3600
# An agent that has answered before may be restarting. One that never has is more likely at another address.
RESTART_SECONDS = 120
WITHDRAW_SECONDS = 3
_OF_CALL, _QUESTION, _ASKING, _REACHED = "remote-task", "remote-question", "remote-approvals", "remote-reached"


def remote_agent_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="idempotent")
    async def ask_remote_agent(context: ToolContext, agentId: str, message: str) -> str | Park:
        """Ask an agent that runs elsewhere, and wait for its answer. It remembers this conversation's questions."""
        return await ask_remote(context, find_agent(directory.config(), agentId), message)

    return [ask_remote_agent]


async def ask_remote(context: ToolContext, agent: AgentEntry, text: str) -> str | Park:
    host, chain = host_of(context), (*context._call.claim.task.spec.chain, agent.id)
    if agent.id in chain[:-1] or len(chain) > MAX_CHAIN:
        fault = "a cycle" if agent.id in chain[:-1] else f"more than {MAX_CHAIN} agents deep"
        raise ToolError(f"That would be {fault}: {' → '.join(chain)}. Answer from what you have.")
    async with await _remote(host, agent, context._call.claim.task, context.progress) as remote:
        if remote.locate or await host.database.read(records.get, _REACHED, remote.url):
            remote.first_contact_seconds = RESTART_SECONDS
        return await _Call(context, remote, chain, thread_with(context, agent)).make(text)


def thread_with(context: ToolContext, agent: AgentEntry) -> str:
    """Its context id. Like a local sub-agent, a Bridge agent has one conversation with each user."""
    ours = session_of(agent, context.user_id, context.is_operator) if agent.is_bridge else context.session_id
    return f"umwelten-{_digest(context._call.host.store.identity, ours, agent.id)}"


async def withdraw_questions(host: "HabitatHost", task_id: str) -> None:
    """Cancel the remote Tasks that still wait for a yes from this one, which has ended without giving it."""

    async def cancel(remote_task_id: str, agent_id: str) -> None:
        with contextlib.suppress(UmweltenError, TimeoutError):
            agent, task = _known_as(host, agent_id), await host.database.read(TASKS.get, task_id)
            async with asyncio.timeout(RESTART_SECONDS if agent.is_in_the_fleet else WITHDRAW_SECONDS):
                async with await _remote(host, agent, task, lambda _: None) as remote:
                    await remote.cancel(remote_task_id)

    if asking := await host.database.read(records.get, _ASKING, task_id):
        await asyncio.gather(*(cancel(*each) for each in asking.items()))


def _known_as(host: "HabitatHost", agent_id: str) -> AgentEntry:
    """A Gaia asks its habitats without listing them as agents."""
    listed = any(each.id == agent_id for each in host.directory.config().agents)
    if host.directory_service and not listed:
        return AgentEntry(id=agent_id, kind="remote-habitat")
    return find_agent(host.directory.config(), agent_id)


async def _remote(host: "HabitatHost", agent: AgentEntry, task: TaskRow, say: Callable[[str], None]) -> "RemoteAgent":
    async def locate() -> tuple[str, str | None]:
        if (resolve := host.directory_service) is None:
            if (gaia := GaiaClient.of(host.directory.environ())) is None:
                what = "is a Bridge agent" if agent.is_bridge else "has no a2aUrl or a2aUrlSecret"
                raise ToolError(f"{agent.id} {what}, so it is reached through a Gaia; set GAIA_URL and GAIA_TOKEN")
            resolve = gaia.resolve
        wanted: dict[str, Any] = {"agent": agent.model_dump(by_alias=True, exclude_defaults=True)}
        wanted |= {"store": host.store.identity, "userId": task.user_id, "operator": task.is_operator}
        told = None
        while isinstance(found := await in_thread(lambda: resolve(wanted)), str):
            if told != (told := found):
                say(f"{agent.id} waits for {found}")
        return found.url, found.token

    # The A2A SDK is slow to import.
    client = await in_thread(lambda: importlib.import_module("umwelten.protocols.a2a_client"))
    remote: RemoteAgent = client.RemoteAgent(
        *(await locate() if agent.is_in_the_fleet else _address(host.directory, agent))
    )
    remote.locate = locate if agent.is_in_the_fleet else None
    return remote


def _address(directory: WorkDirectory, agent: AgentEntry) -> tuple[str, str | None]:
    def secret(name: str | None) -> str | None:
        if name and not (value := secrets_of(directory, agent).get(name) or directory.secret(name)):
            raise ToolError(f"{agent.id} is reached with the secret {name}, which is not set")
        return value if name else None

    if url := agent.a2a_url or secret(agent.a2a_url_secret):
        return url, secret(agent.a2a_token_secret)
    raise ToolError(f"{agent.id} has no a2aUrl or a2aUrlSecret; a sub-agent of this Habitat is asked with agent_ask")


class _Call:
    def __init__(self, context: ToolContext, remote: "RemoteAgent", chain: tuple[str, ...], thread: str) -> None:
        from umwelten.protocols.a2a_client import Listener

        self._context, self._remote, self._chain = context, remote, chain
        self._database = context._call.host.database
        self._thread = thread
        self._listener = Listener(on_task=self._note_task, on_outage=context.progress)
        self._task_id: str | None = None

    async def make(self, text: str) -> str | Park:
        try:
            reply = await self._converse(text)
        except asyncio.CancelledError:  # unless the Task was canceled, another worker takes the call up
            if self._task_id and (await self._database.read(TASKS.get, self._context.task_id)).cancel_requested:
                await self._remote.cancel(self._task_id)
            raise
        name = self._chain[-1]
        await self._database.write(self._note_asking, reply)
        if reply.approvals:
            return Park(self._question(reply), _is_further=True)
        files = "".join(f"\n{each['name']}: {each['url']}" for each in reply.files)
        if reply.state in PARKED:
            await self._database.write(records.put, _QUESTION, self._thread, reply.task_id, KEPT_SECONDS)
            return f"{name} needs more before it can go on; answer with another call.\n{reply.text}{files}"
        if reply.state != "completed":
            raise ToolError(f"The Task of {name} ended as {reply.state}. {reply.text}".strip())
        return reply.text + files

    async def _converse(self, text: str) -> "Reply":
        context, database = self._context, self._database
        self._task_id = await database.read(records.get, _OF_CALL, context.idempotency_key)
        if self._task_id is None:
            return await self._send({"text": text}, await database.write(records.take, _QUESTION, self._thread))
        reply = await self._remote.follow(self._task_id, self._listener)
        if reply.approvals and context.approved and context._call.claim.step.reason == self._question(reply):
            decision = {"approve": True, "ids": [each["id"] for each in reply.approvals]}
            return await self._send({"data": decision}, reply.task_id)
        return reply

    async def _send(self, part: dict[str, Any], task_id: str | None) -> "Reply":
        task = self._context._call.claim.task
        message = {"messageId": _digest(self._context.idempotency_key, part), "contextId": self._thread}
        metadata = {CHAIN: list(self._chain)} | ({"runId": task.run_id} if task.run_id else {})
        return await self._remote.send(
            message | {"taskId": task_id, "parts": [part], "metadata": metadata}, self._listener
        )

    async def _note_task(self, task_id: str) -> None:
        self._task_id = task_id
        await self._database.write(records.put, _OF_CALL, self._context.idempotency_key, task_id, KEPT_SECONDS)
        if self._remote.locate:
            self._context.progress(f"{self._chain[-1]} has it as Task {task_id}")

    def _note_asking(self, tx: Connection, reply: "Reply") -> None:
        task_id = tasks.lock(tx, self._context.task_id).id
        others = {key: each for key, each in (records.get(tx, _ASKING, task_id) or {}).items() if key != reply.task_id}
        own = {reply.task_id: self._chain[-1]} if reply.approvals else {}
        records.put(tx, _ASKING, task_id, others | own, KEPT_SECONDS)
        records.put(tx, _REACHED, self._remote.url, True, KEPT_SECONDS)

    def _question(self, reply: "Reply") -> str:
        calls = (
            f"{each.get('tool')} {json.dumps(each.get('arguments'), ensure_ascii=False, sort_keys=True)} ({each['id']})"
            for each in reply.approvals
        )
        return f"{self._chain[-1]} wants to run {' and '.join(calls)}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
