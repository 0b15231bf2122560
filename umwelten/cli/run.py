"""`umwelten run` and `umwelten chat`: a model without a Habitat."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import follow_to_json, reserve_stdout
from umwelten.channels.terminal.repl import Repl
from umwelten.channels.terminal.text import dollars
from umwelten.channels.terminal.turns import follow
from umwelten.channels.terminal.view import print_footer
from umwelten.cli import checks, common, flags
from umwelten.cli.option_groups import with_groups
from umwelten.core.attachments import MAX_BYTES, attachment
from umwelten.core.handle import TaskHandle
from umwelten.core.host import plain_host
from umwelten.core.interaction import Interaction
from umwelten.core.messages import Attachment
from umwelten.core.models.choice import model_for
from umwelten.core.response import ModelResponse
from umwelten.core.stimulus import Stimulus
from umwelten.core.tools import AnyTool, Tool
from umwelten.habitat.tools.arithmetic import calculator, random_number, statistics
from umwelten.habitat.tools.clock import current_time
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.json_files import read_json_object
from umwelten.infra.processes import login_name
from umwelten.infra.python_files import import_file
from umwelten.infra.threads import in_thread

PIPE_NOTICE_SECONDS = 3

commands = common.command_group()

_TOOLS = {tool.name: tool for tool in (calculator, statistics, random_number, current_time)}

Attach = Annotated[
    list[Path] | None,
    typer.Option("--attach", "--file", "-f", metavar="FILE", help="An image, a PDF or text. Repeatable."),
]
SystemPrompt = Annotated[
    str | None, typer.Option("--system-prompt", "--system", metavar="TEXT", help="What the model is to be and do.")
]
AsObject = Annotated[bool, typer.Option("--object", help="Answer with a JSON object.")]
Schema = Annotated[Path | None, typer.Option(metavar="FILE", help="Answer with JSON that fits this JSON Schema.")]
Tools = Annotated[
    str | None,
    typer.Option(metavar="LIST", help=f"With commas: {', '.join(_TOOLS)}, or a Python file of @tool functions."),
]
Fallback = Annotated[
    list[str] | None, typer.Option(metavar="MODEL", help="Turn to this if the model fails. Repeatable.")
]
Memory = Annotated[bool, typer.Option("--memory", help="Remember facts about you, and recall them.")]
Stats = Annotated[bool, typer.Option("--stats", help="Show the model, tokens, cost and time on stderr.")]
Debug = Annotated[bool, typer.Option("--debug", help="Log in detail.")]
DebugUsage = Annotated[bool, typer.Option("--debug-usage", help="Show the usage as JSON on stderr.")]


@dataclass(frozen=True)
class _Setup:
    provider: flags.ProviderName = None
    model: flags.ModelName = None
    attach: Attach = None
    system_prompt: SystemPrompt = None
    as_object: AsObject = False
    schema: Schema = None
    tools: Tools = None
    fallback: Fallback = None
    memory: Memory = False
    session: flags.Session = None
    user: flags.User = None
    budget_dollars: flags.BudgetDollars = None
    budget_tokens: flags.BudgetTokens = None
    budget_steps: flags.BudgetSteps = None
    stats: Stats = False
    debug: Debug = False
    debug_usage: DebugUsage = False

    def interaction(self) -> Interaction:
        if self.debug:
            common.debug()
        if self.schema and not self.schema.is_file():
            raise ConfigError(f"There is no file {self.schema}, which --schema names")
        output = read_json_object(self.schema) if self.schema else {"type": "object"} if self.as_object else None
        tools = [tool for name in checks.listed(self.tools or "") for tool in _tools_named(name)]
        stimulus = Stimulus(
            system_context=self.system_prompt, tools=tools, runner_type="memory" if self.memory else "base"
        )
        model = model_for(self.provider, self.model)
        opened = Interaction(
            model,
            stimulus,
            id=self.session,
            user_id=self.user or login_name(),
            fallbacks=self.fallback or (),
            budget=checks.budget_from(self.budget_dollars, self.budget_tokens, self.budget_steps),
        )
        opened._channel = "cli"
        opened.set_output_format(output)
        return opened


@commands.command()
@with_groups
def run(
    setup: _Setup,
    prompt: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="It follows anything piped in.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Take one turn, and print only the answer on stdout.

    With --session and no prompt, finishes that session's unfinished turn instead. --json prints the whole Task.
    """
    files = [attachment(path) for path in setup.attach or ()]

    async def ask() -> None:
        piped = await _piped()
        message = "\n\n".join(filter(None, [piped.text if piped and not piped.data else "", " ".join(prompt or ())]))
        files.extend([piped] if piped and piped.data else [])
        nothing_to_ask = InputError("There is nothing to ask; give a prompt, or pipe one in")
        if not (message.strip() or files or setup.session):
            raise nothing_to_ask
        answers, notes = Console(file=reserve_stdout()), Console(stderr=True)
        chat = await in_thread(setup.interaction)
        turns: Sequence[TaskHandle | Awaitable[TaskHandle]] = (
            [chat.send(message, attachments=files)] if message.strip() or files else await chat.resume()
        )
        if not turns:
            raise nothing_to_ask
        is_object = bool(setup.as_object or setup.schema)
        if as_json:
            response = await follow_to_json(turns[-1], answers, notes, with_object=is_object)
        elif answers.is_terminal and not is_object:
            response = await follow(turns[-1], answers, show_text=True)
        else:
            response = await follow(turns[-1], notes, show_text=False)
            if is_object:
                text = json.dumps(response.object, indent=2, ensure_ascii=answers.is_terminal)
                print(text, file=answers.file, flush=True)
            else:
                print_markdown(answers, response.content)
        print_footer(notes, response, with_spend=False)
        _report_use(response, setup.stats, setup.debug_usage)

    common.run_turns(ask())


@commands.command()
@with_groups
def chat(setup: _Setup) -> None:
    """Talk to a model in a REPL. A budget is for each turn."""
    files = [attachment(path) for path in setup.attach or ()]

    async def open_chat() -> Interaction:
        opened = await in_thread(setup.interaction)
        for file in files:
            await opened.add_attachment_from_path(file)
        return opened

    async def adopted() -> list[TaskHandle]:
        host = await plain_host()
        return [TaskHandle(host, host.adopted.popleft()) for _ in range(len(host.adopted))]

    repl = Repl("chat", open_chat, adopted, lambda response: _report_use(response, setup.stats, setup.debug_usage))
    if not common.run_turns(repl.run()):
        raise typer.Exit(1)


def _tools_named(name: str) -> list[AnyTool]:
    if known := _TOOLS.get(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()):
        return [known]
    if not name.endswith(".py"):
        raise checks.UsageError(f'There is no tool "{name}"; --tools takes {", ".join(_TOOLS)}, or a Python file')
    found = [each for each in vars(import_file(Path(name).expanduser().absolute())).values() if isinstance(each, Tool)]
    if not found:
        raise ConfigError(f"{name} has no function that is marked @tool")
    return found


async def _piped() -> Attachment | None:
    """What is piped in, which may be an image or a PDF too."""
    if sys.stdin is None or sys.stdin.isatty():
        return None
    waiting = asyncio.get_running_loop().call_later(
        PIPE_NOTICE_SECONDS, common.report, "Waiting for the piped input to end. To give none, add < /dev/null."
    )

    def read() -> bytes:
        data = bytearray()
        while len(data) <= MAX_BYTES and (piece := os.read(sys.stdin.fileno(), 2**16)):
            data += piece
        return bytes(data)

    data = await in_thread(read)
    waiting.cancel()
    return attachment("The piped input", data) if data.strip() else None


def _report_use(response: ModelResponse, stats: bool, as_json: bool) -> None:
    about, usage = response.metadata, response.metadata.token_usage
    if stats:
        seconds = (about.end_time - about.start_time).total_seconds()
        common.report(
            f"Model   {about.provider}:{about.model}\n"
            f"Tokens  {usage.prompt_tokens:,} in ({usage.cached_tokens:,} cached), {usage.completion_tokens:,} out "
            f"({usage.reasoning_tokens:,} reasoning){', estimated' if usage.estimated else ''}\n"
            f"Cost    {dollars(about.cost)}\nTime    {seconds:.2f} s"
        )
    if as_json:
        common.report(about.model_dump_json(include={"token_usage", "cost"}))
