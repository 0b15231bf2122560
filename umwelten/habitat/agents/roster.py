"""The agents that config.json lists, and where each keeps its things."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from umwelten.core.task import MAX_ID_CHARS
from umwelten.habitat.config import AgentEntry, HabitatConfig, editing_config
from umwelten.habitat.vault import Vault
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, list_problems, one_line
from umwelten.infra.files import file_name_for

MAIN = "main"
"""Stands for the Habitat's own agent wherever a sub-agent could be named."""
_ID = re.compile(r"\w[\w.-]{0,63}")


def find_agent(config: HabitatConfig, wanted: str) -> AgentEntry:
    """By id, or else by id or name in any case."""
    wanted = wanted.strip()
    exact = (each for each in config.agents if each.id == wanted)
    loose = (each for each in config.agents if wanted.casefold() in (each.id.casefold(), each.title.casefold()))
    if found := next(exact, None) or next(loose, None):
        return found
    known = ", ".join(each.id for each in config.agents)
    raise ConfigError(
        f'There is no agent "{one_line(wanted, 80)}" in config.json; it lists {one_line(known) or "none"}'
    )


def id_for(name: str) -> str:
    """`Twitter Feed` becomes `twitter-feed`."""
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", name).lower())[:64].strip("-")


def checked_agent_id(agent_id: str) -> str:
    if not _ID.fullmatch(agent_id) or agent_id.lower() == MAIN:
        raise InputError(
            f'An agent\'s id is 1 to 64 letters, digits, _, . or -, other than {MAIN}; not "{one_line(agent_id, 80)}"'
        )
    return agent_id


def add_agent(directory: WorkDirectory, fields: Mapping[str, Any]) -> AgentEntry:
    given = _as_written(fields)
    given = {"id": checked_agent_id(str(given.pop("id", "") or id_for(str(given.get("name", ""))))), **given}
    agent = _checked(given)
    with editing_config(directory.config_file) as config:
        if any(each.id.casefold() == agent.id.casefold() for each in directory.config().agents):
            raise InputError(f"There is already an agent {agent.id}; update it, or choose another id")
        config["agents"] = [*(config.get("agents") or ()), given]
    return agent


def update_agent(directory: WorkDirectory, agent_id: str, fields: Mapping[str, Any]) -> AgentEntry:
    """A field that is None stays as it is."""
    with editing_config(directory.config_file) as config:
        entry = config["agents"][_index_of(directory, agent_id)]
        entry |= {key: value for key, value in _as_written(fields).items() if key != "id"}
        return _checked(entry)


def remove_agent(directory: WorkDirectory, agent_id: str) -> AgentEntry:
    """Its files and sessions stay."""
    with editing_config(directory.config_file) as config:
        index = _index_of(directory, agent_id)
        return _checked(config["agents"].pop(index))


def home_of(directory: WorkDirectory, agent_id: str) -> Path:
    return directory.root / "agents" / file_name_for(agent_id)


def project_of(directory: WorkDirectory, agent: AgentEntry) -> Path:
    """Its `projectPath`. If that is gone, as in a Habitat from another machine, a clone in the folder stands in."""
    named = [directory.root / Path(agent.project_path).expanduser()] if agent.project_path else []
    places = [*named, home_of(directory, agent.id) / "repo", directory.root / "repos" / file_name_for(agent.id)]
    return next((place for place in places if place.is_dir()), places[0]).resolve()


def existing_project_of(directory: WorkDirectory, agent: AgentEntry) -> Path:
    if not (project := project_of(directory, agent)).is_dir():
        remedy = "clone it again with agent_clone" if agent.git_remote else "mend its projectPath"
        raise ConfigError(f"The project of {agent.id} is not at {project}; {remedy}")
    return project


def memory_of(directory: WorkDirectory, agent: AgentEntry) -> Path:
    named = directory.root / Path(agent.memory_path or home_of(directory, agent.id) / "MEMORY.md").expanduser()
    return named if named.parent.is_dir() else home_of(directory, agent.id) / "MEMORY.md"


def vault_of(directory: WorkDirectory, agent: AgentEntry) -> Vault:
    return Vault(home_of(directory, agent.id) / "secrets.json")


def secrets_of(directory: WorkDirectory, agent: AgentEntry) -> dict[str, str]:
    """All of its own vault, and those of the Habitat's that are named for it."""
    return directory.secrets(agent.secret_names) | vault_of(directory, agent).read()


def session_of(agent: AgentEntry, user_id: str | None, is_operator: bool) -> str:
    """Operators share one. Anybody else has their own, and learns nothing of what others asked."""
    session_id = f"habitat-agent-{agent.id}" + ("" if is_operator else f"@{user_id or ''}")
    if len(session_id) > MAX_ID_CHARS:
        return f"{session_id[:100]}-{hashlib.sha256(session_id.encode()).hexdigest()[:32]}"
    return session_id


def _index_of(directory: WorkDirectory, agent_id: str) -> int:
    config = directory.config()
    return config.agents.index(find_agent(config, agent_id))


def _as_written(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        to_camel(key) if "_" in key else key: str(value) if isinstance(value, Path) else value
        for key, value in fields.items()
        if value is not None
    }


def _checked(entry: Mapping[str, Any]) -> AgentEntry:
    try:
        return AgentEntry.model_validate(entry)
    except ValidationError as error:
        raise InputError(f"The agent is not valid: {list_problems(error)}") from None
