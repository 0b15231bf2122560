"""`umwelten habitat local`, which is also `here`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from umwelten.channels.terminal.turns import follow
from umwelten.cli import checks, common, flags
from umwelten.cli.habitat import Prompt, RuntimeName, SkipOnboard, message_from, open_habitat
from umwelten.cli.habitat_visit import Visit
from umwelten.core.errors import TaskFailed
from umwelten.habitat.agents.roster import session_of
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.routing import TERMINAL, Route
from umwelten.habitat.tools.agent_setup import register_directory
from umwelten.infra.errors import InputError
from umwelten.infra.processes import login_name

commands = common.command_group()


@commands.command("here")
@commands.command("local")
def local(
    prompt: Prompt = None,
    project: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The project's folder. [default: the one you are in]", show_default=False),
    ] = Path(),
    name: Annotated[str, typer.Option(metavar="TEXT", help="The new agent's name. [default: the folder's]")] = "",
    id: Annotated[str, typer.Option(metavar="NAME", help="Its id. [default: from its name]")] = "",
    skip_configure: Annotated[bool, typer.Option("--skip-configure", help="Do not survey a new project.")] = False,
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    session: flags.Session = None,
    runtime: RuntimeName = None,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
    all_tools: flags.AllTools = False,
    as_json: flags.AsJson = False,
) -> None:
    """Talk to the sub-agent of a project, in the conversation that `agent_ask` has with it.

    On first use the folder is added to the Habitat, and the agent finds out its commands and logs.
    """
    message = message_from(prompt, as_json)
    checks.check_folders(project)
    folder = project.expanduser().resolve()

    async def talk() -> bool:
        habitat = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard)
        known = habitat.get_agents()
        agent = register_directory(habitat._host.directory, folder, name, id, has_memory=True)
        if agent not in known:
            common.report(f"{folder} is now the agent {agent.id} of {habitat.work_dir}.")
            common.report(f"It keeps its notes in {folder / 'MEMORY.md'}.")
            if not (skip_configure or runtime):
                await _configure(habitat, agent)
        visit = Visit(habitat, session or session_of(agent, None, True), None, None, Route.to(agent.id, runtime))
        return await visit.talk(message, as_json)

    if not common.run_turns(talk()):
        raise typer.Exit(1)


async def _configure(habitat: Habitat, agent: AgentEntry) -> None:
    chat = await habitat._converse(None, login_name(), TERMINAL, Route, True)
    try:
        calling = chat.call_tool("agent_configure", {"agentId": agent.id}, f"Survey {agent.id}.", {})
        await follow(calling, Console(stderr=True), show_text=False)
    except (TaskFailed, InputError) as error:
        common.report(f"The project was not surveyed: {error}")
