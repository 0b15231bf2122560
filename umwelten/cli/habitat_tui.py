"""`umwelten habitat tui`."""

import os
import sys

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli.habitat import AgentId, RuntimeName, SkipOnboard, open_habitat
from umwelten.cli.habitat_visit import Visit
from umwelten.infra.errors import InputError

commands = common.command_group()


@commands.command()
def tui(
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    session: flags.Session = None,
    user: flags.User = None,
    agent: AgentId = None,
    runtime: RuntimeName = None,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    budget_steps: flags.BudgetSteps = None,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    skip_onboard: SkipOnboard = False,
    all_tools: flags.AllTools = False,
) -> None:
    """Talk to the agent in a folder on the whole screen, with its sessions, tool calls and approvals.

    F1 lists the keys. Leaving cancels nothing: a turn that is running or waits for approval goes on when its
    session is opened again. A budget is for each turn.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("`umwelten habitat tui` needs a terminal; in a pipe or a script, use `umwelten habitat`")
    if os.environ.get("TERM") == "dumb":
        raise InputError("This terminal cannot show a full screen (TERM is dumb); use `umwelten habitat`")
    budget = checks.budget_from(budget_dollars, budget_tokens, budget_steps)

    async def talk() -> int:
        from umwelten.channels.tui.running import run_tui

        opened = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard)
        visit = Visit.to(opened, session, user, budget, agent, runtime)
        await visit.mention_schedules()
        return await run_tui(await visit.seat())

    raise typer.Exit(common.run_turns(talk()))
