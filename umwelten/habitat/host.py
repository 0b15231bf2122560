"""A Habitat's Host: its store, with the folder's tools, secrets and transcripts."""

import contextlib
import logging
import re
import secrets
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from umwelten.core.host import Host, shared_host
from umwelten.core.models.choice import settle
from umwelten.core.models.resolve import Model
from umwelten.core.skills.loading import SKILL_TOOL, skill_tool
from umwelten.core.spec import TaskSpec
from umwelten.core.stimulus import Stimulus
from umwelten.core.store.opening import Store, open_postgresql, open_sqlite
from umwelten.core.store.rows import TASKS
from umwelten.core.task import READING
from umwelten.core.timetable import Timetable
from umwelten.core.tools import AnyTool
from umwelten.habitat.agents.briefing import agent_stimulus, project_skills
from umwelten.habitat.chats import PLATFORMS
from umwelten.habitat.composition import Composition, Offering
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.connectors import Provider
from umwelten.habitat.gaia_client import Address
from umwelten.habitat.model_choice import NO_FLAGS, model_choice
from umwelten.habitat.persona import cut_down, load_stimulus
from umwelten.habitat.runtimes.running import runtime_tool
from umwelten.habitat.schedules import Schedules
from umwelten.habitat.session_list import LONE_CALL
from umwelten.habitat.tools.remote_agents import withdraw_questions
from umwelten.habitat.tools.rules import under_rules, usable
from umwelten.habitat.transcripts import copy_session
from umwelten.habitat.vault import Vault, own_name
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import lock_file, read_config_text, write_atomically
from umwelten.infra.settings import settings
from umwelten.infra.threads import Turns, in_thread
from umwelten.sessions.places import remember_habitat

if TYPE_CHECKING:
    from umwelten.habitat.habitat import Habitat

log = logging.getLogger(__name__)


class HabitatHost(Host):
    def __init__(self, directory: WorkDirectory, *, is_scratch: bool = False) -> None:
        """A scratch copy leaves nothing outside its folder: no schema in PostgreSQL, and no note for search."""
        super().__init__(_open_store(directory, None if is_scratch else settings().database_url))
        self.directory = directory
        self.work_dir = directory.root
        self._composition = Composition(directory)
        self.openers: weakref.WeakSet[Habitat] = weakref.WeakSet()
        """The Habitat objects that share this Host and have not been closed."""
        self.serving: Habitat | None = None
        self.fired: deque[str] = deque(maxlen=1000)
        """The Tasks that schedules have made here, for whoever wants to report on them."""
        self.bots: set[str] = set()
        """The platforms whose bot runs in this process."""
        self._schedules = Schedules(directory)
        self.firing = Turns()
        """Held while a schedule makes its Task, and while the Habitat decides whether to sleep."""
        self.is_asleep = False
        self.directory_service: Callable[[Mapping[str, Any]], Address | str] | None = None
        """In a Gaia, its own Directory."""
        self.learn_secrets()
        if not is_scratch:
            remember_habitat(directory.root, directory.sessions)

    @classmethod
    async def open(cls, directory: WorkDirectory) -> "HabitatHost":
        host = await shared_host((directory.root, settings().database_url), cls, lambda: cls(directory))
        if host.directory != directory:
            raise ConfigError(f"{directory.root} is already open in this process, with other settings")
        return host

    def environ(self) -> Mapping[str, str]:
        return self.directory.environ()

    def own_tools(self) -> Mapping[str, AnyTool]:
        self.learn_secrets()
        return self.offering().tools

    def secret(self, name: str, user_id: str | None) -> str | None:
        return (user_id and self.directory.vault.get(own_name(name, user_id))) or self.directory.secret(name)

    def credential(self, provider: str, user_id: str | None) -> str | None:
        if user_id is None:
            raise ConfigError(f"An account at {provider} belongs to a user, and this conversation has no user_id")
        return Provider(self.directory, self.database, provider).access_token(user_id)

    def spare_tools(self, spec: TaskSpec) -> Mapping[str, AnyTool]:
        agents = (each for each in self.directory.config().agents if each.id == spec.agent_id)
        skills = [
            *self.offering().skills,
            *(skill for each in agents for skill in project_skills(self.directory, each)),
        ]
        return {**super().spare_tools(spec), SKILL_TOOL: skill_tool(skills), runtime_tool.name: runtime_tool}

    def offering(self, *, is_operator: bool = True) -> Offering:
        """What the folder has for a caller, under its rules of approval. This blocks."""
        found = self._composition.current()
        return replace(found, tools=under_rules(found.tools.values(), self.directory.config(), is_operator))

    def stimulus(self, agent: AgentEntry | None, *, is_operator: bool = True, small: bool = False) -> Stimulus:
        """A sub-agent's or the Habitat's own, as the files are now. This blocks."""
        self.learn_secrets()
        offering = self.offering(is_operator=is_operator)
        tools = usable(offering.tools.values(), self.directory)
        if agent is None:
            stimulus = load_stimulus(self.directory, tools, offering.skills, small=small)
        else:
            stimulus = agent_stimulus(self.directory, agent, tools, offering.skills)
        return cut_down(stimulus) if small else stimulus

    def learn_secrets(self) -> None:
        """Reading them is what has them masked. A file that cannot be read is reported where it is needed."""
        for vault in map(Vault, self.directory.root.glob("agents/*/secrets.json")):
            with contextlib.suppress(ConfigError):
                vault.read()
        with contextlib.suppress(ConfigError):
            self.directory.environ()

    def default_model(self) -> Model:
        opener = self.serving or next(iter(self.openers), None)
        return opener._model_now() if opener else settle(model_choice(self.directory, NO_FLAGS))

    def schedules(self) -> Sequence[Timetable]:
        return self._schedules.timetables() if self.serving else ()

    async def fire(self, name: str, due: datetime) -> str | None:
        async with self.firing:
            if not self.serving or self.is_asleep:
                return None
            task_id = await self._schedules.fire(self.serving, name, due)
            await in_thread(lambda: self._schedules.note_fired(self.database, name))
        self.fired.extend(filter(None, [task_id]))
        return task_id

    def next_firing(self) -> float | None:
        """This blocks."""
        return min(self._schedules.next_slots(self.database).values(), default=None)

    async def fire_owed(self) -> None:
        """Temporal may not have caught up yet with a slot that came while this Habitat slept. It runs once."""
        for name, due in (await in_thread(lambda: self._schedules.next_slots(self.database))).items():
            if due <= time.time():
                await self.fire(name, datetime.fromtimestamp(due, UTC))

    def mount(self, name: str, tools: Sequence[AnyTool]) -> None:
        """Add built-in tools that need more than the folder, in place of the last ones of that name."""
        self._composition.mounted[name] = tuple(tools)

    def sends_to(self, platform: str) -> bool:
        if platform in self.bots:
            return True
        with contextlib.suppress(ConfigError):
            if self.is_served and self.runs_steps and (known := PLATFORMS.get(platform)):
                return bool(self.directory.secret(known.token_variable)) and known.is_installed()
        return False

    async def close(self) -> None:
        await super().close()
        self.serving = None
        await in_thread(self._composition.close)

    def memory_folder(self) -> Path:
        return self.directory.memory_folder

    async def copy_out(self, task_id: str) -> None:
        task = await self.database.read(TASKS.get, task_id)
        if task.channel not in (LONE_CALL, READING) or task.spec.origin:
            await in_thread(lambda: self.copy_session(task.session_id))
        if task.ended_at:
            await withdraw_questions(self, task_id)

    def copy_session(self, session_id: str) -> None:
        try:
            copy_session(self.database, self.directory.sessions, session_id)
        except OSError as error:
            log.warning("The transcript was not updated (%s). The store has every message.", error)


def _open_store(directory: WorkDirectory, url: str | None) -> Store:
    folder = directory.store_folder
    directory.make_store_folder()
    try:
        if url is None:
            return open_sqlite(folder)
        # Habitats that share a database each have a schema. Its name travels with the folder, not its path.
        with lock_file(folder / "schema.lock"):
            write_atomically(folder / "schema", f"umwelten_{secrets.token_hex(6)}\n", replace=False)
    except OSError as error:
        raise ConfigError(f"The store in {folder} cannot be created: {error.strerror}") from None
    schema = read_config_text(folder / "schema").strip()
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
        raise ConfigError(f"{folder / 'schema'} must hold the name of a PostgreSQL schema, in lower case")
    return open_postgresql(url, schema)
