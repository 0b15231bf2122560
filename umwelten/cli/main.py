"""The entry point: finds the command, and turns an expected failure into one line."""

import gc
import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from umwelten.cli.leaving import leave

# A command's module, and its line in `umwelten --help`.
COMMANDS = {
    "habitat": ("habitat", "Talk to the agent in a folder: one turn, or a REPL."),
    "gaia": ("gaia", "Create, ask, start and stop the habitats of a fleet."),
    "run": ("run", "Ask a model one thing, perhaps about what is piped in."),
    "chat": ("run", "Talk to a model in a REPL, without a Habitat."),
    "converse": ("converse", "Have agents or personas hold a Dialogue."),
    "search": ("search", "Search the history of Claude Code, Codex, Cursor, pi and Habitats."),
    "browse": ("search", "Browse that history: read, digest, ask and promote."),
    "sessions": ("sessions", "List, read, export and digest those sessions."),
    "reflect": ("reflect", "Ask a question of some sessions, and get an answer that cites them."),
    "promote": ("promote", "Put a lesson into AGENTS.md, a skill or another of the project's files."),
    "eval": ("eval", "Run evaluation suites, and compare models and runs."),
    "mycel": ("mycel", "Run an exchange for model capacity, and keep its books."),
    "supplier": ("supplier", "Offer this machine's models to such an exchange."),
    "mcp": ("mcp", "Try an MCP server: list and call its tools, or chat with them."),
    "models": ("models", "List models, with their windows and prices."),
    "usage": ("usage", "Show spend by day, model, session and user."),
    "worker": ("worker", "Fire a Habitat's schedules and finish its Tasks, until stopped."),
    "token": ("token", "Issue a token with which a user reaches a Habitat's server."),
    "tasks": ("tasks", "List, show, wait for, approve, steer and cancel Tasks."),
    "review": ("review", "Take stock of a repository: packages, public names, examples and links."),
    "up": ("services", "Start the embedded Temporal server."),
    "down": ("services", "Stop the embedded services."),
    "status": ("services", "Show which embedded services are running."),
    "ui": ("services", "Open the Temporal UI."),
    "doctor": ("doctor", "Check this machine and a Habitat, and say what to mend."),
}


class LazyGroup(TyperGroup):
    """Lists its commands from the table above, and imports only the one that is called."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = {name: TyperCommand(name, short_help=line) for name, (_, line) in COMMANDS.items()}

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] in (["--install-completion"], ["--show-completion"]) and not ctx.resilient_parsing:
            from umwelten.cli.completion import set_up

            modules = {name: module for name, (module, _) in COMMANDS.items()}
            set_up(args[1:], modules, installs=args[0] == "--install-completion")
            raise typer.Exit
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name in COMMANDS and ctx.resilient_parsing:  # a shell asks what may follow
            from umwelten.cli.completion import Completer

            command = Completer(COMMANDS[name][0], name)
        elif name in COMMANDS:
            module = importlib.import_module(f"umwelten.cli.{COMMANDS[name][0]}")
            command = typer.main.get_group(module.commands).commands[name]
        return name, command, rest


app = typer.Typer(cls=LazyGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(context: typer.Context, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from importlib.metadata import version

        print(version("umwelten"))
        raise typer.Exit


@app.callback()
def umwelten(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A home for AI agents in which nothing is lost and nothing is done twice."""
    from umwelten.cli.common import prepare

    prepare()


def main() -> None:
    # By default, a sixth of a short command's time goes to searching what it has imported for garbage.
    gc.set_threshold(20_000)
    try:
        _run()
    except SystemExit as ending:
        leave(ending.code)


def _run() -> None:
    try:
        code = app(prog_name="umwelten", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):  # the latter at a question
        sys.exit(130)
    except typer.TyperException as error:
        print(_usage_line(error), file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception as error:
        from umwelten.cli.checks import UsageError
        from umwelten.cli.common import CANCELED, FAILED, PARKED, WRONG_USAGE, report, report_approvals
        from umwelten.core.errors import ApprovalRequired, TaskCanceled
        from umwelten.infra.errors import UmweltenError

        if not isinstance(error, UmweltenError) or os.environ.get("UMWELTEN_DEBUG"):
            raise
        report(str(error))
        if isinstance(error, ApprovalRequired):
            report_approvals(error.task, error.approvals)
            sys.exit(PARKED)
        if isinstance(error, TaskCanceled):
            sys.exit(CANCELED)
        sys.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    finally:
        _flush()
    sys.exit(code)


def _usage_line(error: typer.TyperException) -> str:
    message, context = error.format_message(), getattr(error, "ctx", None)
    if context is None or message.startswith("Usage:"):  # a group without a command gives its help
        return message
    return f"{' '.join(message.split())} (see `{context.command_path} --help`)"


def _flush() -> None:
    """Python would flush as it leaves, and complain of a reader that has gone, such as `head`."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
