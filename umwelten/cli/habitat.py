"""`umwelten habitat`."""

import asyncio
import signal
import sys
from typing import Annotated

import typer

from umwelten.channels.terminal.one_shot import one_shot
from umwelten.channels.terminal.repl import Repl
from umwelten.cli.common import DEFAULT_WORK_DIR, EnvPrefix, SessionsDir, WorkDir, command_group
from umwelten.core.messages import checked_text
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.processes import login_name

commands = command_group()


@commands.command()
def habitat(
    prompt: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]", help="Leave it out for a REPL.")] = None,
    work_dir: WorkDir = None,
    provider: Annotated[str | None, typer.Option("--provider", "-p", metavar="NAME", help="Such as ollama.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", "-m", metavar="NAME", help="The model, or provider:model.")
    ] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Continue or start this conversation.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Who is speaking. [default: your login]")] = None,
    sessions_dir: SessionsDir = None,
    env_prefix: EnvPrefix = "HABITAT",
    skip_onboard: Annotated[bool, typer.Option("--skip-onboard", help="Add no config.json or STIMULUS.md.")] = False,
) -> None:
    """Talk to the agent in a folder, which is created on first use.

    With PROMPT, takes one turn and prints only the answer on stdout. Either way, Tasks that a crash left
    unfinished in the folder are named and finished.
    """
    message = checked_text(" ".join(prompt)) if prompt else None
    root = WorkDirectory.locate(work_dir, sessions_dir, env_prefix, DEFAULT_WORK_DIR).root
    speaker = user or login_name()

    async def talk() -> bool:
        opened = await Habitat.create(
            root,
            model=model,
            provider=provider,
            sessions_dir=sessions_dir,
            env_prefix=env_prefix,
            skip_onboard=skip_onboard,
        )
        if message is None:
            return await Repl(opened, session, speaker).run()
        await one_shot(opened, message, session, speaker)
        return True

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # running steps get their grace period
    if not asyncio.run(talk()):
        raise typer.Exit(1)
