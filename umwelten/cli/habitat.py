"""`umwelten habitat`."""

from typing import Annotated

import typer

from umwelten.channels.terminal.one_shot import one_shot
from umwelten.channels.terminal.repl import Repl
from umwelten.cli import common
from umwelten.core.interaction import Interaction
from umwelten.core.messages import checked_text
from umwelten.core.submission import merged
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.processes import login_name

commands = common.command_group()


@commands.command()
def habitat(
    prompt: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]", help="Leave it out for a REPL.")] = None,
    work_dir: common.WorkDir = None,
    provider: common.ProviderName = None,
    model: common.ModelName = None,
    session: common.Session = None,
    user: common.User = None,
    budget_dollars: common.BudgetDollars = None,
    budget_tokens: common.BudgetTokens = None,
    budget_steps: common.BudgetSteps = None,
    sessions_dir: common.SessionsDir = None,
    env_prefix: common.EnvPrefix = "HABITAT",
    skip_onboard: Annotated[bool, typer.Option("--skip-onboard", help="Add no config.json or STIMULUS.md.")] = False,
) -> None:
    """Talk to the agent in a folder, which is created on first use.

    With PROMPT, takes one turn and prints only the answer on stdout. Either way, Tasks that a crash left
    unfinished in the folder are named and finished. A budget is for each turn.
    """
    message = checked_text(" ".join(prompt)) if prompt else None
    root = WorkDirectory.locate(work_dir, sessions_dir, env_prefix, common.DEFAULT_WORK_DIR).root

    async def talk() -> bool:
        opened = await Habitat.create(
            root,
            model=model,
            provider=provider,
            sessions_dir=sessions_dir,
            env_prefix=env_prefix,
            skip_onboard=skip_onboard,
        )

        async def open_chat() -> Interaction:
            chat = await opened.create_interaction(session, user_id=user or login_name(), channel="cli")
            chat.budget = merged(chat.budget, common.budget_from(budget_dollars, budget_tokens, budget_steps))
            return chat

        if message is None:
            return await Repl(opened.name, open_chat, opened.resume).run()
        await one_shot(open_chat, opened.resume, message)
        return True

    if not common.run_turns(talk()):
        raise typer.Exit(1)
