"""`umwelten converse`."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.lines import input_lines
from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import reserve_stdout
from umwelten.channels.terminal.text import harmless, spend_line
from umwelten.cli import checks, common, flags
from umwelten.core.dialogue.dialogue import Dialogue, Moderator, Participant, Responder
from umwelten.core.dialogue.spec import DialogueEntry, DialogueResult
from umwelten.core.host import Host
from umwelten.core.models.choice import Wish, settle
from umwelten.core.models.providers import EMBEDDED
from umwelten.core.stimulus import Stimulus
from umwelten.core.store.opening import open_sqlite
from umwelten.habitat.agents.briefing import agent_stimulus
from umwelten.habitat.agents.roster import find_agent
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.model_choice import model_choice
from umwelten.habitat.tools.files import file_tools
from umwelten.habitat.tools.rules import under_rules
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.processes import login_name

commands = common.command_group()

_STOPS = {
    "max_turns": "it reached --max-turns",
    "max_duration": "it reached --max-duration",
    "all_done": "everybody had left",
    "policy": "the moderator ended it",
    "abort": "it was aborted",
}


@commands.command()
def converse(
    topic: Annotated[list[str], typer.Argument(metavar="TOPIC", help="What they talk about.")],
    agent: Annotated[
        list[str] | None,
        typer.Option("--agent", "-a", metavar="ID[:MODEL]", help="An agent of config.json. Repeatable."),
    ] = None,
    persona: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[:MODEL]=PROMPT", help="A participant that is only a prompt. Repeatable."),
    ] = None,
    human: Annotated[str | None, typer.Option(metavar="NAME", help="Take part yourself, last in each round.")] = None,
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    max_turns: Annotated[int, typer.Option(min=1, metavar="N", help="Stop after this many turns.")] = 8,
    max_duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")] = None,
    history_window: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Send each only its last N messages.")
    ] = None,
    moderator: Annotated[bool, typer.Option("--moderator", help="Have a model choose each speaker.")] = False,
    moderator_model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that chooses. Implies --moderator.")
    ] = None,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    budget_steps: flags.BudgetSteps = None,
    session_id: Annotated[
        str | None,
        typer.Option("--session", "--session-id", "-s", metavar="ID", help="Name it, or pick it up after a crash."),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Keep nothing of it afterwards.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Have two or more participants take turns on a topic. Agents speak first, then personas."""
    directory = WorkDirectory.locate(work_dir, None, "HABITAT", checks.DEFAULT_WORK_DIR)
    if len([*(agent or ()), *(persona or ()), *filter(None, [human])]) < 2:
        raise checks.UsageError("A Dialogue needs two or more participants; give -a, --persona or --human")
    roles = [*(_agent(directory, each) for each in agent or ()), *map(_persona, persona or ())]
    default = functools.cache(lambda: settle(model_choice(directory, Wish("the command", provider, model))))
    participants = [
        # The embedded model is too small to tell a tool for leaving from a request to use it.
        Participant(name, chosen := own or default(), stimulus, leaves_by_tool=not chosen.startswith(EMBEDDED))
        for name, own, stimulus in roles
    ]
    dialogue = Dialogue(
        " ".join(topic),
        participants + ([Participant(human, respond=_at_the_terminal(human))] if human else []),
        id=session_id,
        user_id=login_name(),
        policy=Moderator(moderator_model or default()) if moderator or moderator_model else "round-robin",
        max_turns=max_turns,
        max_duration=max_duration,
        history_window=history_window,
        budget=checks.budget_from(budget_dollars, budget_tokens, budget_steps),
    )
    out = Console(file=reserve_stdout())

    async def hold() -> DialogueResult:
        async with _scratch_host(directory) if no_save else _habitat_host(directory) as host:
            dialogue._place = host, directory.root.name or None
            await dialogue.describe()
            if not no_save:
                common.report(f"After a crash, the same command with --session {dialogue.id} goes on from there.")
            try:
                async for entry in dialogue.stream():
                    if not as_json or human:
                        _show(Console(stderr=True) if as_json else out, entry)
            except asyncio.CancelledError:  # Ctrl-C, which has aborted it
                await dialogue.run()
            return await dialogue.describe()

    result = common.run_turns(hold())
    if as_json:
        print(result.model_dump_json(indent=2), file=out.file, flush=True)
    why = result.error or _STOPS.get(str(result.stop_reason), result.stop_reason)
    common.report(f"Stopped after {result.turns} turns: {why} · {spend_line(result.token_usage, result.cost)}")
    raise typer.Exit(common.CANCELED if result.stop_reason == "abort" else 1 if result.error else 0)


def _agent(directory: WorkDirectory, given: str) -> tuple[str, str, Stimulus]:
    agent_id, _, model = given.partition(":")
    config = directory.config()
    has_files = config.enabled_tool_sets is None or "file-operations" in config.enabled_tool_sets
    tools = under_rules(file_tools(directory) if has_files else (), config, True).values()
    reading = [each for each in tools if each.effect == "read" and not each.needs_approval]
    stimulus = agent_stimulus(directory, find_agent(config, agent_id), reading)
    return str(stimulus.name), model.strip(), stimulus


def _persona(given: str) -> tuple[str, str, Stimulus]:
    head, _, prompt = given.partition("=")
    name, _, model = head.partition(":")
    if not (name.strip() and prompt.strip()):
        raise checks.UsageError(f'--persona is written Name=prompt or Name:provider/model=prompt, not "{given}"')
    return name.strip(), model.strip(), Stimulus(system_context=prompt.strip())


def _at_the_terminal(name: str) -> Responder:
    lines = input_lines(f"{harmless(name)}> ")

    async def respond(_: list[DialogueEntry]) -> str | None:
        return await anext(lines, None)

    return respond


def _show(console: Console, entry: DialogueEntry) -> None:
    if entry.speaker is None:
        console.print(Text(harmless(str(entry)), "dim"), soft_wrap=True)
    elif console.is_terminal:
        console.print(Text(harmless(entry.speaker), "bold cyan"))
        print_markdown(console, entry.text)
    else:
        print_markdown(console, str(entry))
    console.print()


@contextlib.asynccontextmanager
async def _habitat_host(directory: WorkDirectory) -> AsyncIterator[Host]:
    directory.prepare(onboard=False)
    yield await HabitatHost.open(directory)


@contextlib.asynccontextmanager
async def _scratch_host(directory: WorkDirectory) -> AsyncIterator[Host]:
    """A store that is deleted afterwards, with the folder's keys."""

    class Scratch(Host):
        def environ(self) -> dict[str, str]:
            return directory.environ()

    with tempfile.TemporaryDirectory(prefix="umwelten-") as folder:
        host = Scratch(open_sqlite(Path(folder)))
        try:
            yield host
        finally:
            await host.close()
