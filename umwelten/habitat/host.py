"""A Habitat's Host: its store, with the folder's tools, secrets and transcripts."""

import logging
import re
import secrets
import weakref
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from umwelten.core.host import Host, shared_host
from umwelten.core.skills.loading import SKILL_TOOL, skill_tool
from umwelten.core.store.opening import Store, open_postgresql, open_sqlite
from umwelten.core.store.rows import TASKS
from umwelten.core.tools import AnyTool
from umwelten.habitat.composition import Composition, Offering
from umwelten.habitat.transcripts import copy_session
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import lock_file, read_config_text, write_atomically
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)


class HabitatHost(Host):
    def __init__(self, directory: WorkDirectory) -> None:
        super().__init__(_open_store(directory))
        self.directory = directory
        self.work_dir = directory.root
        self._composition = Composition(directory)
        self.openers: weakref.WeakSet[object] = weakref.WeakSet()
        """The Habitat objects that share this Host and have not been closed."""

    @classmethod
    async def open(cls, directory: WorkDirectory) -> "HabitatHost":
        host = await shared_host((directory.root, settings().database_url), cls, lambda: cls(directory))
        if host.directory != directory:
            raise ConfigError(f"{directory.root} is already open in this process, with other settings")
        return host

    def environ(self) -> Mapping[str, str]:
        return self.directory.environ()

    def own_tools(self) -> Mapping[str, AnyTool]:
        return self.offering().tools

    def spare_tools(self) -> Mapping[str, AnyTool]:
        return {**super().spare_tools(), SKILL_TOOL: skill_tool(self.offering().skills)}

    def offering(self) -> Offering:
        """The folder's tools, under its rules of approval, and its skills. This blocks."""
        found, rules = self._composition.current(), self.directory.config().approvals
        allowed = {name: tool for name, tool in found.tools.items() if rules.get(name) != "deny"}
        return replace(found, tools={name: _with_rule(tool, rules.get(name)) for name, tool in allowed.items()})

    async def close(self) -> None:
        await super().close()
        await in_thread(self._composition.close)

    def memory_folder(self) -> Path:
        return self.directory.memory_folder

    async def copy_out(self, task_id: str) -> None:
        session_id = (await self.database.read(TASKS.get, task_id)).session_id
        await in_thread(lambda: self.copy_session(session_id))

    def copy_session(self, session_id: str) -> None:
        try:
            copy_session(self.database, self.directory.sessions, session_id)
        except OSError as error:
            log.warning("The transcript was not updated (%s). The store has every message.", error)


def _with_rule(tool: AnyTool, rule: str | None) -> AnyTool:
    return tool if rule is None else replace(tool, needs_approval=rule == "ask")


def _open_store(directory: WorkDirectory) -> Store:
    folder, url = directory.store_folder, settings().database_url
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")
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
