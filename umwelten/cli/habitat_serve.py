"""`umwelten habitat serve`."""

from typing import Annotated

import typer

from umwelten.api.common.running import bind
from umwelten.api.habitat import app
from umwelten.cli import common
from umwelten.cli.habitat import SkipOnboard, open_habitat
from umwelten.infra.processes import stop_signal
from umwelten.infra.threads import run_on_our_loop

commands = common.command_group()


@commands.command()
def serve(
    host: common.Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 7430,
    work_dir: common.WorkDir = None,
    provider: common.ProviderName = None,
    model: common.ModelName = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave all turns to `umwelten worker`.")] = False,
    mcp_only: Annotated[bool, typer.Option("--mcp-only", help="Serve no A2A and no chat.")] = False,
    sessions_dir: common.SessionsDir = None,
    env_prefix: common.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
    all_tools: common.AllTools = False,
) -> None:
    """Serve a Habitat over A2A, MCP, the Vercel chat stream and the OpenAI API, and fire its schedules.

    Any address but loopback needs authentication: see `umwelten token`. SIGTERM lets open requests finish first.
    """

    async def work() -> None:
        habitat = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard)
        habitat._host.runs_steps = not no_worker
        await app.serve(habitat, listener, "mcp" if mcp_only else "all", stop_signal(), common.report)

    with bind(host, port) as listener:
        run_on_our_loop(work())
