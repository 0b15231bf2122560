"""Habitat: open a folder as an agent, and hold conversations with it."""

import copy
import os
import secrets
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Self

from umwelten.core.dialogue.dialogue import Dialogue, Participant
from umwelten.core.engine import default_engine
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Host
from umwelten.core.interaction import Interaction
from umwelten.core.models.choice import Choice, Wish, choose_model, settle
from umwelten.core.models.providers import EMBEDDED
from umwelten.core.models.resolve import Model, details_of
from umwelten.core.models.runner import ModelRunner
from umwelten.core.stimulus import Stimulus
from umwelten.core.store import jobs, reports
from umwelten.core.task import MAX_ID_CHARS, Task, checked_id
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.importing import import_session
from umwelten.habitat.persona import load_stimulus
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread


class Habitat:
    """Get one from `await Habitat.create(...)`."""

    def __init__(self, host: HabitatHost, provider: str | None, model: Model | None) -> None:
        self._host = host
        host.openers.add(self)
        self._flags = Wish("the command", provider, model if isinstance(model, str) else None)
        self._model: Model | None = None if isinstance(model, str) else model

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

    async def create_interaction(
        self, session_id: str | None = None, *, user_id: str | None = None, channel: str = "python"
    ) -> Interaction:
        """A conversation with this agent: a new one, or the one that `session_id` names."""
        checked_id("A channel", channel)
        if session_id is None:
            session_id = f"{channel}-{time.time_ns() // 10**6}-{secrets.token_hex(4)}"
        checked_id("A session id", session_id)
        await in_thread(lambda: self._stimulus(small=False))  # a broken file is reported before any download
        await in_thread(lambda: import_session(self._host.database, self._host.directory.sessions, session_id, channel))
        interaction = _HabitatInteraction(self, await self._settled_model(), session_id, user_id, channel)
        await interaction.refresh()
        return interaction

    def create_dialogue(self, topic: str, participants: Sequence[Participant], **options: Any) -> Dialogue:
        """A Dialogue that is kept, with its transcripts, in this folder. The options are those of Dialogue."""
        dialogue = Dialogue(topic, participants, **options)
        dialogue._place = self._host, self.name
        return dialogue

    async def resume(self) -> list[TaskHandle]:
        """Take over the Tasks that dead processes left, now and from now on. Gives those newly taken over."""
        host = self._host
        host.adopts_all = True
        if any(job.is_orphan for job in await host.database.read(jobs.open_jobs)):
            await (await default_engine()).reconcile(host)
        return [TaskHandle(host, host.adopted.popleft()) for _ in range(len(host.adopted))]

    async def tasks(self, *, session_id: str | None = None, limit: int | None = None) -> list[Task]:
        """This Habitat's Tasks, newest first."""
        return await self._host.database.read(reports.newest, limit, session_id)

    async def close(self) -> None:
        """Let running steps finish, and leave unfinished Tasks to the next process. Exit does this too."""
        self._host.openers.discard(self)
        if not self._host.openers:
            self._host.adopts_all = False
            await self._host.close()

    def _stimulus(self, *, small: bool) -> Stimulus:
        offering = self._host.offering()
        return load_stimulus(self._host.directory, list(offering.tools.values()), offering.skills, small=small)

    async def _settled_model(self) -> Model:
        if self._model is None:
            self._model = await in_thread(lambda: settle(model_choice(self._host.directory, self._flags)))
        return self._model


def model_choice(directory: WorkDirectory, flags: Wish) -> Choice:
    config, environ, prefix = directory.config(), directory.environ(), directory.env_prefix
    configured = Wish(directory.config_file.name, config.default_provider, config.default_model)
    in_environment = Wish("the environment", environ.get(f"{prefix}_PROVIDER"), environ.get(f"{prefix}_MODEL"))
    return choose_model([flags, configured, in_environment], environ)


class _HabitatInteraction(Interaction):
    """Its Stimulus follows the folder from turn to turn. Tools that the caller added to it stay."""

    def __init__(self, habitat: Habitat, model: Model, session_id: str, user_id: str | None, channel: str) -> None:
        super().__init__(model, id=session_id, user_id=user_id)
        self._habitat = habitat
        self._channel = channel
        self._loaded = Stimulus()
        self._config = HabitatConfig()
        self._name = habitat.name

    async def refresh(self) -> None:
        """Apply what has changed in the folder since the last look, and keep what the caller has changed."""
        small = not isinstance(self.model, ModelRunner) and details_of(self.model).provider == EMBEDDED
        fresh = await in_thread(lambda: self._habitat._stimulus(small=small))
        own = {name: tool for name, tool in self.stimulus.tools.items() if tool is not self._loaded.tools.get(name)}
        removed = self._loaded.tools.keys() - self.stimulus.tools.keys()
        for option, value in vars(fresh).items():
            if value != getattr(self._loaded, option):
                setattr(self.stimulus, option, copy.copy(value))
        self.stimulus.tools = {name: tool for name, tool in fresh.tools.items() if name not in removed} | own
        config = self._habitat._host.directory.config()
        if config.budget != self._config.budget:
            self.budget = config.budget
        if config.fallback_models != self._config.fallback_models:
            self.fallbacks = [each for each in config.fallback_models if details_of(each) != details_of(self.model)]
        self._loaded, self._config, self._name = fresh, config, self._habitat.name

    async def _host(self) -> Host:
        return self._habitat._host

    def _host_now(self) -> Host:
        return self._habitat._host

    async def _callers_tools(self) -> Collection[str]:
        await self.refresh()
        return [name for name, tool in self.stimulus.tools.items() if tool is not self._loaded.tools.get(name)]

    def _habitat_name(self) -> str | None:
        return self._name
