"""The agents that config.json lists, as participants in a Dialogue."""

from pathlib import Path

from umwelten.core.stimulus import Stimulus
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import read_config_text

CONTEXT_FILES = ("CLAUDE.md", "README.md", "MEMORY.md")
FILE_CHARS = 20_000


def agent_stimulus(directory: WorkDirectory, agent_id: str) -> Stimulus:
    """An agent that knows what its project's main documents say. It is found by id or by name."""
    agents = directory.config().agents
    agent = next((each for each in agents if agent_id in (each.id, each.name)), None)
    if agent is None:
        known = f"it lists {', '.join(each.id for each in agents)}" if agents else "it lists none"
        raise ConfigError(f'There is no agent "{agent_id}" in {directory.config_file}; {known}')
    project = directory.root / Path(agent.project_path or f"agents/{agent.id}").expanduser()
    files = [project / name for name in CONTEXT_FILES if (project / name).is_file()]
    return Stimulus(
        id=agent.id,
        name=agent.name or agent.id,
        role=f"the agent that looks after the project {agent.name or agent.id}",
        system_context="\n\n---\n\n".join(
            f"## {file.name}\n{read_config_text(file)[:FILE_CHARS].strip()}" for file in files
        ),
    )
