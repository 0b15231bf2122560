"""`umwelten habitat serve`, which is also `web`."""

from typing import Annotated

import typer

from umwelten.api.common.running import bind
from umwelten.api.habitat import app
from umwelten.cli import checks, common, flags
from umwelten.cli.habitat import SkipOnboard, open_habitat
from umwelten.habitat.provision import provision
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.processes import stop_signal
from umwelten.infra.threads import run_on_our_loop

PORTS = {"serve": 7430, "web": 7421}

commands = common.command_group()


@commands.command("web")
@commands.command()
def serve(
    context: typer.Context,
    host: flags.Host = "127.0.0.1",
    port: Annotated[int | None, flags.port_option("[default: 7430, or for web 7421]")] = None,
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave all turns to `umwelten worker`.")] = False,
    mcp_only: Annotated[bool, typer.Option("--mcp-only", help="Serve no A2A and no chat.")] = False,
    provisions: Annotated[
        bool, typer.Option("--provision", help="First clone the repositories of config.json, and install for them.")
    ] = False,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
    all_tools: flags.AllTools = False,
) -> None:
    """Serve a Habitat to browsers and over A2A, MCP, the Vercel chat stream and the OpenAI API, and fire its schedules.

    Any address but loopback needs authentication: see `umwelten token`. SIGTERM lets open requests finish first.
    """

    if provisions:
        directory = WorkDirectory.locate(work_dir, sessions_dir, env_prefix, checks.DEFAULT_WORK_DIR)
        directory.prepare(onboard=False)  # a first STIMULUS.md would hide that of the repository
        provision(directory, common.report)

    async def work() -> None:
        habitat = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard)
        habitat._host.runs_steps = not no_worker
        await app.serve(habitat, listener, "mcp" if mcp_only else "all", stop_signal(), common.report)

    with bind(host, PORTS[str(context.info_name).rpartition(" ")[2]] if port is None else port) as listener:
        run_on_our_loop(work())
