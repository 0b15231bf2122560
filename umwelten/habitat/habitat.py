"""Habitat: open a folder as an agent, and hold conversations with it."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any, Self

from umwelten.core.dialogue.dialogue import Dialogue, Participant
from umwelten.core.engine import default_engine
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.models.choice import Wish, settle
from umwelten.core.models.resolve import Model
from umwelten.core.store import jobs, reports
from umwelten.core.store.visibility import OPERATOR
from umwelten.core.task import MAX_ID_CHARS, Task, checked_id
from umwelten.habitat.agents import roster
from umwelten.habitat.agents.habitat_agent import HabitatAgent
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.conversation import Conversation
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.importing import import_session
from umwelten.habitat.model_choice import model_choice
from umwelten.habitat.routing import Route
from umwelten.habitat.schedules import note_firer
from umwelten.habitat.vault import Vault
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.knowledge.knowledge import Knowledge


class Habitat:
    """Get one from `await Habitat.create(...)`."""

    def __init__(self, host: HabitatHost, provider: str | None, model: Model | None) -> None:
        self._host = host
        host.openers.add(self)
        self._flags = Wish("the command", provider, model if isinstance(model, str) else None)
        self._runner: Model | None = None if isinstance(model, str) else model
        self._settled: tuple[object, Model] | None = None
        self._agents: dict[str, HabitatAgent] = {}

    @classmethod
    async def create(
        cls,
        work_dir: str | os.PathLike[str] | None = None,
        *,
        model: Model | None = None,
        provider: str | None = None,
        sessions_dir: str | os.PathLike[str] | None = None,
        env_prefix: str = "HABITAT",
        skip_onboard: bool = False,
    ) -> Self:
        """Open a work directory, creating it on first use.

        Args:
            work_dir: By default HABITAT_WORK_DIR, else `~/.habitat`.
            model: By default, the one in config.json or the environment, or else one that can be found.
            skip_onboard: Do not add config.json and STIMULUS.md to a folder that lacks them.
        """
        directory = WorkDirectory.locate(work_dir, sessions_dir, env_prefix, "~/.habitat")
        directory.prepare(onboard=not skip_onboard)
        directory.config()
        return cls(await HabitatHost.open(directory), provider, model)

    @property
    def work_dir(self) -> Path:
        return self._host.directory.root

    @property
    def name(self) -> str:
        name = self._host.directory.config().name or self.work_dir.name or "habitat"
        return one_line("".join(sign if sign.isprintable() else " " for sign in name), MAX_ID_CHARS)

    @property
    def _identity(self) -> str:
        """What its Tasks are named after. In a fleet that is its id, so that Gaia can name them too."""
        return os.environ.get(f"{self._host.directory.env_prefix}_ID") or self.name

    @property
    def secrets(self) -> Vault:
        """secrets.json, with `names()`, `get(name)`, `set(name, value)` and `remove(name)`."""
        return self._host.directory.vault

    async def create_interaction(
        self,
        session_id: str | None = None,
        *,
        user_id: str | None = None,
        channel: str = "python",
        agent: str | None = None,
        runtime: str | None = None,
        is_operator: bool = True,
    ) -> Interaction:
        """A conversation with this agent: a new one, or the one that `session_id` names.

        Args:
            agent: The sub-agent that answers instead.
            runtime: Such as `claude-sdk` or `pi`, in place of the Habitat's own loop.
            is_operator: Whether the user gets the tools that manage the Habitat and run code.
        """
        return await self._converse(session_id, user_id, channel, lambda: Route.to(agent, runtime), is_operator)

    def get_agents(self) -> list[AgentEntry]:
        return [each.model_copy(deep=True) for each in self._host.directory.config().agents]

    def get_agent(self, agent_id: str) -> AgentEntry:
        """By id or by name."""
        return roster.find_agent(self._host.directory.config(), agent_id).model_copy(deep=True)

    async def add_agent(self, entry: AgentEntry | Mapping[str, Any] | None = None, /, **fields: Any) -> AgentEntry:
        """List a sub-agent in config.json. Its fields may be in snake_case or as that file has them."""
        given = entry.model_dump(exclude_unset=True, by_alias=True) if isinstance(entry, AgentEntry) else entry
        return await in_thread(lambda: roster.add_agent(self._host.directory, {**(given or {}), **fields}))

    async def update_agent(self, agent_id: str, **fields: Any) -> AgentEntry:
        return await in_thread(lambda: roster.update_agent(self._host.directory, agent_id, fields))

    async def remove_agent(self, agent_id: str) -> AgentEntry:
        """Its files and sessions stay."""
        return await in_thread(lambda: roster.remove_agent(self._host.directory, agent_id))

    async def get_or_create_habitat_agent(self, agent_id: str) -> HabitatAgent:
        entry = self.get_agent(agent_id)
        if entry.id not in self._agents:
            chat = await self.create_interaction(roster.session_of(entry, None, True), agent=entry.id)
            self._agents.setdefault(entry.id, HabitatAgent(entry.id, chat))
        return self._agents[entry.id]

    def create_dialogue(self, topic: str, participants: Sequence[Participant], **options: Any) -> Dialogue:
        """A Dialogue that is kept, with its transcripts, in this folder. The options are those of Dialogue."""
        dialogue = Dialogue(topic, participants, **options)
        dialogue._place = self._host, self.name
        return dialogue

    def knowledge(self, project: str | None = None) -> "Knowledge":
        """That of its own folder, a sub-agent's project or one of `historyProjects`, with this Habitat's model."""
        from umwelten.habitat.history import knowledge_for

        found = knowledge_for(self._host, OPERATOR, project)
        found._find_model = self._model_now  # the host forgets a Habitat, and its model, once nobody holds it
        return found

    async def resume(self) -> list[TaskHandle]:
        """Take over the Tasks that dead processes left, now and from now on. Gives those newly taken over."""
        host = self._host
        host.adopts_all = True
        if any(job.is_orphan for job in await host.database.read(jobs.open_jobs)):
            await (await default_engine()).reconcile(host)
        return [TaskHandle(host, host.adopted.popleft()) for _ in range(len(host.adopted))]

    async def serve(self) -> None:
        """Be a worker until `close`: fire the schedules, and take over the Tasks of processes that die."""
        await in_thread(self._host.own_tools)  # so that a broken one is reported now
        self._host.adopts_all, self._host.serving = True, self
        await (await default_engine()).serve(self._host)
        if self._host.runs_steps:
            await self._host.database.jot(note_firer, self._host.lease.token)

    async def tasks(self, *, session_id: str | None = None, limit: int | None = None) -> list[Task]:
        """This Habitat's Tasks, newest first."""
        return await self._host.database.read(reports.newest, limit, session_id)

    async def close(self) -> None:
        """Let running steps finish, and leave unfinished Tasks to the next process. Exit does this too."""
        self._host.openers.discard(self)
        if not self._host.openers:
            self._host.adopts_all = False
            await self._host.close()

    async def _converse(
        self, session_id: str | None, user_id: str | None, channel: str, route: Callable[[], Route], is_operator: bool
    ) -> Conversation:
        checked_id("A channel", channel)
        session_id = checked_id("A session id", new_session_id(channel) if session_id is None else session_id)
        await in_thread(lambda: import_session(self._host.database, self._host.directory.sessions, session_id, channel))
        conversation = Conversation(self, session_id, user_id, channel, route, is_operator)
        await conversation.refresh()
        return conversation

    def _model_now(self) -> Model:
        """It is chosen anew only when config.json names another. This may block for a download."""
        if self._runner:
            return self._runner
        config = self._host.directory.config()
        wishes = self._flags, config.default_provider, config.default_model
        if self._settled is None or self._settled[0] != wishes:
            self._settled = wishes, settle(model_choice(self._host.directory, self._flags))
        return self._settled[1]


def new_session_id(channel: str) -> str:
    return f"{channel}-{time.time_ns() // 10**6}-{token_hex(4)}"
