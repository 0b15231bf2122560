"""`umwelten habitat`: talking to a Habitat, and the way to its other commands."""

import importlib
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from umwelten.cli import checks, common, flags
from umwelten.core.messages import checked_text
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.work_directory import WorkDirectory

# A subcommand's module, and its line in the help.
SUBCOMMANDS = {
    "serve": ("habitat_serve", "Serve it over A2A, MCP, chat and the OpenAI API."),
    "web": ("habitat_serve", "Serve it on port 7421, for the Shell in a browser."),
    "gaia": ("habitat_gaia", "Run Gaia, which keeps a fleet of Habitats in Docker."),
    "tui": ("habitat_tui", "Talk to it in a full-screen terminal."),
    "telegram": ("habitat_bots", "Answer as a Telegram bot."),
    "discord": ("habitat_bots", "Answer as a Discord bot."),
    "pairing": ("habitat_pairing", "Say who may talk to the bots."),
    "chat": ("habitat_chat", "Talk to a Habitat, or any A2A agent, at a URL."),
    "local": ("habitat_local", "Talk to the sub-agent of the current folder, adding it on first use."),
    "here": ("habitat_local", "The same."),
    "secrets": ("habitat_secrets", "List, set and remove secrets."),
    "schedules": ("habitat_schedules", "List the schedules, with their next and last runs."),
}

Prompt = Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="Leave it out for a REPL.")]
AgentId = Annotated[str | None, typer.Option("--agent", "-a", metavar="ID", help="Talk to this sub-agent.")]
RuntimeName = Annotated[str | None, typer.Option(metavar="NAME", help="Have claude-sdk, pi or another answer.")]
SkipOnboard = Annotated[bool, typer.Option("--skip-onboard", help="Add no config.json or STIMULUS.md.")]

commands = common.command_group()


class _WithSubcommands(TyperCommand):
    """The first word that is no option names a subcommand, or else begins the prompt."""

    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> Any:
        takes_value = {name for each in self.params if not getattr(each, "is_flag", True) for name in each.opts}
        position = 0
        while position < len(args) and args[position].startswith("-") and args[position] != "--":
            position += 2 if args[position] in takes_value else 1
        if position >= len(args) or (name := args[position]) not in SUBCOMMANDS:
            return super().make_context(info_name, args, parent, **extra)
        module = importlib.import_module(f"umwelten.cli.{SUBCOMMANDS[name][0]}")
        command: Any = typer.main.get_group(module.commands).commands[name]
        before, after = args[:position], args[position + 1 :]
        if after and after[0] in getattr(command, "commands", ()):  # a group's options belong to its commands
            before, after = [after[0], *before], after[1:]
        return command.make_context(f"{info_name} {name}", [*before, *after], parent, **extra)


@commands.command(
    cls=_WithSubcommands,
    epilog="\b\nCommands:\n" + "\n".join(f"  {name:<11}{line}" for name, (_, line) in SUBCOMMANDS.items()),
)
def habitat(
    prompt: Prompt = None,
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
    as_json: flags.AsJson = False,
) -> None:
    """Talk to the agent in a folder, which is created on first use.

    With PROMPT, takes one turn and prints only the answer on stdout, or with --json the whole Task. Either way,
    Tasks that a crash left unfinished in the folder are named and finished. A budget is for each turn. Put --
    before a prompt that begins with the name of a command.
    """
    from umwelten.cli.habitat_visit import Visit

    message = message_from(prompt, as_json)
    budget = checks.budget_from(budget_dollars, budget_tokens, budget_steps)

    async def talk() -> bool:
        opened = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, skip_onboard)
        return await Visit.to(opened, session, user, budget, agent, runtime).talk(message, as_json)

    if not common.run_turns(talk()):
        raise typer.Exit(1)


def message_from(prompt: list[str] | None, as_json: bool) -> str | None:
    if as_json and not prompt:
        raise checks.UsageError("--json needs a PROMPT; a REPL prints no JSON")
    return checked_text(" ".join(prompt)) if prompt else None


async def open_habitat(
    work_dir: Path | None,
    provider: str | None,
    model: str | None,
    sessions_dir: Path | None,
    env_prefix: str,
    skip_onboard: bool,
) -> Habitat:
    return await Habitat.create(
        WorkDirectory.locate(work_dir, sessions_dir, env_prefix, checks.DEFAULT_WORK_DIR).root,
        model=model,
        provider=provider,
        sessions_dir=sessions_dir,
        env_prefix=env_prefix,
        skip_onboard=skip_onboard,
    )
