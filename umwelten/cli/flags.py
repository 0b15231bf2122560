"""The options that several commands have, so that they are spelled and explained alike."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.cli.checks import one_of, wrong_usage
from umwelten.infra.times import span_of


def work_dir_option(more: str) -> Any:
    return typer.Option("--work-dir", "-w", metavar="DIR", help=f"The Habitat's folder. {more}")


def port_option(more: str = "", envvar: str | None = None) -> Any:
    help = f"The port to listen on; 0 takes any that is free. {more}".strip()
    return typer.Option(min=0, max=65535, metavar="N", envvar=envvar, help=help)


def choice_option(
    *names: str, of: Collection[str], help: str, metavar: str = "NAME", judge: Callable[[str], object] | None = None
) -> Any:
    """The values stand for {} in the help, and a shell completes them.

    Other spellings are for `judge`, or else the command, to refuse.
    """
    check = judged_by(judge) if judge else None
    return typer.Option(
        *names, metavar=metavar, help=help.format(one_of(of)), autocompletion=lambda: list(of), callback=check
    )


def when_option(help: str) -> Any:
    return typer.Option(metavar="WHEN", help=help, callback=judged_by(span_of))


def judged_by(judge: Callable[[str], object]) -> Callable[..., str | None]:
    """An option's callback, which has the library look at the value before the command does anything."""

    def check(parameter: typer.CallbackParam, given: str | None) -> str | None:
        if given:
            with wrong_usage(parameter.opts[0]):
                judge(given)
        return given

    return check


def _providers() -> list[str]:
    from umwelten.core.models.providers import PROVIDERS

    return list(PROVIDERS)


WorkDir = Annotated[Path | None, work_dir_option("[default: ~/habitats]")]
SessionsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of the Habitat's transcripts. [default: sessions in it]")
]
EnvPrefix = Annotated[str, typer.Option(metavar="NAME", help="Read NAME_WORK_DIR, NAME_MODEL and so on.")]
# Which tools a caller gets depends on who they are. Scripts that pass this keep working.
AllTools = Annotated[bool, typer.Option("--all-tools", hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProviderName = Annotated[
    str | None,
    typer.Option("--provider", "-p", metavar="NAME", help="The provider, such as ollama.", autocompletion=_providers),
]
ModelName = Annotated[str | None, typer.Option("--model", "-m", metavar="NAME", help="The model, or provider:model.")]
Session = Annotated[
    str | None, typer.Option("--session", "-s", metavar="ID", help="Continue or start this conversation.")
]
User = Annotated[str | None, typer.Option(metavar="ID", help="Who is speaking. [default: your login]")]
BudgetDollars = Annotated[float | None, typer.Option(min=0, metavar="N", help="Spend at most this many dollars.")]
BudgetTokens = Annotated[int | None, typer.Option(min=0, metavar="N", help="Use at most this many tokens.")]
BudgetSteps = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Make at most this many model and tool calls.")
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file. [default: stdout]")
]
Since = Annotated[
    str | None, when_option("From this time on: a day such as 2026-01-31, or a time ago such as 12h or 7d.")
]
Until = Annotated[str | None, when_option("Up to this time, written as for --since.")]
Cron = Annotated[str, typer.Option("--cron", metavar="CRON", help='When it fires, such as "0 3 * * *" or @weekly.')]
Timezone = Annotated[str, typer.Option(metavar="ZONE", help="The time zone of --cron, such as Europe/Oslo.")]
FollowedTask = Annotated[str | None, typer.Option(metavar="ID", help="Follow this Task, or answer its question.")]
